//===- GlobalCall.cpp - Calling a compiled function on global arrays ------===//

#include "vmesh/Runtime/GlobalCall.h"

namespace vmesh::rt {

Result<GlobalCall> GlobalCall::create(EntryFn entry, const EntryType &type) {
  Result<std::unique_ptr<Executor>> executor = Executor::create(entry, type);
  if (!executor)
    return executor.getError();
  GlobalCall call;
  call.executor = std::move(*executor);
  call.isDonated = type.isDonated;

  size_t numArguments = type.arguments.size();
  for (size_t i = 0; i < numArguments + type.results.size(); ++i) {
    bool isResult = i >= numArguments;
    if (isResult && type.donors[i - numArguments]) {
      call.tensors.push_back(call.tensors[*type.donors[i - numArguments]]);
      continue;
    }
    Result<ShardedArray> array =
        ShardedArray::allocate(isResult ? type.results[i - numArguments] : type.arguments[i]);
    if (!array)
      return array.getError();
    call.storage.push_back(std::make_unique<ShardedArray>(std::move(*array)));
    call.tensors.push_back(call.storage.back().get());
  }
  return call;
}

void GlobalCall::setArguments(std::span<const Array> arguments) {
  for (size_t i = 0; i < arguments.size(); ++i)
    tensors[i]->distribute(arguments[i]);
}

void GlobalCall::restoreDonated(std::span<const Array> arguments) {
  for (size_t i = 0; i < arguments.size(); ++i)
    if (isDonated[i])
      tensors[i]->distribute(arguments[i]);
}

Result<std::vector<Array>> GlobalCall::getResults() const {
  std::vector<Array> results;
  for (const ShardedArray *tensor : std::span(tensors).subspan(isDonated.size())) {
    Result<Array> result = tensor->assemble();
    if (!result)
      return result.getError();
    results.push_back(std::move(*result));
  }
  return results;
}

} // namespace vmesh::rt
