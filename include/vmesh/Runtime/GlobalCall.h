//===- GlobalCall.h - Calling a compiled function on global arrays --------===//

#pragma once

#include "vmesh/Runtime/Executor.h"

namespace vmesh::rt {

/// Owns an executor, and the shards of every argument and result.
class GlobalCall {
public:
  static Result<GlobalCall> create(EntryFn entry, const EntryType &type);

  /// The arrays must have the global types of the arguments.
  void setArguments(std::span<const Array> arguments);
  /// Puts back the arguments that a run may have overwritten.
  void restoreDonated(std::span<const Array> arguments);
  Status run(uint64_t seed) { return executor->run(tensors, seed); }
  Result<std::vector<Array>> getResults() const;

private:
  GlobalCall() = default;

  std::unique_ptr<Executor> executor;
  std::vector<std::unique_ptr<ShardedArray>> storage;
  /// The arguments, and then the results.
  std::vector<ShardedArray *> tensors;
  std::vector<bool> isDonated;
};

} // namespace vmesh::rt
