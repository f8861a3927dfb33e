//===- GlobalCall.cpp - Calling a compiled function on global arrays ------===//

#include "vmesh/Runtime/GlobalCall.h"

namespace vmesh::rt {

Result<GlobalCall> GlobalCall::create(World &world, const Program &program) {
  const EntryType &type = program.type;
  if (Status fits = world.checkFits(type.getBytesPerRank()); !fits)
    return fits.getError();

  GlobalCall call(world, program);
  size_t numArguments = type.arguments.size();
  for (size_t i = 0; i < numArguments + type.results.size(); ++i) {
    bool isResult = i >= numArguments;
    if (isResult && type.donors[i - numArguments]) {
      call.tensors.push_back(call.tensors[*type.donors[i - numArguments]]);
      continue;
    }
    Result<ShardedArray> array = ShardedArray::allocate(
        world, isResult ? type.results[i - numArguments] : type.arguments[i]);
    if (!array)
      return array.getError();
    call.storage.push_back(std::make_unique<ShardedArray>(std::move(*array)));
    call.tensors.push_back(call.storage.back().get());
  }
  return call;
}

ShardedArray GlobalCall::getResult(size_t index) const {
  const EntryType &type = program->type;
  return tensors[type.arguments.size() + index]->withType(type.results[index]);
}

Result<std::vector<Array>> GlobalCall::getResults() const {
  std::vector<Array> results;
  for (size_t i = 0; i < program->type.results.size(); ++i) {
    Result<Array> result = getResult(i).assemble();
    if (!result)
      return result.getError();
    results.push_back(std::move(*result));
  }
  return results;
}

} // namespace vmesh::rt
