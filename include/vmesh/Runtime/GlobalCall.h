//===- GlobalCall.h - Calling a compiled function on global arrays --------===//

#pragma once

#include "vmesh/Runtime/ShardedArray.h"

namespace vmesh::rt {

/// Owns the shards of every argument and result. The world and the program must outlive it.
class GlobalCall {
public:
  static Result<GlobalCall> create(World &world, const Program &program);

  Status run(uint64_t seed) { return world->run(*program, tensors, seed, {}); }
  Result<std::vector<Array>> getResults() const;

  ShardedArray &getArgument(size_t index) const { return *tensors[index]; }
  ShardedArray getResult(size_t index) const;

private:
  GlobalCall(World &world, const Program &program) : world(&world), program(&program) {}

  World *world;
  const Program *program;
  std::vector<std::unique_ptr<ShardedArray>> storage;
  /// The arguments, and then the results.
  std::vector<ShardedArray *> tensors;
};

} // namespace vmesh::rt
