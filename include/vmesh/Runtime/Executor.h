//===- Executor.h - Runs a compiled program on every rank of a mesh -------===//

#pragma once

#include "vmesh/Runtime/Abi.h"
#include "vmesh/Runtime/ShardedArray.h"

#include <memory>

namespace vmesh::rt {

class ThreadTeam;
class ThreadTransport;

/// How to call a compiled function.
struct EntryType {
  MeshShape mesh;
  std::vector<ShardedArrayType> arguments;
  std::vector<ShardedArrayType> results;
  /// For each argument, whether a call may overwrite it.
  std::vector<bool> isDonated;
  /// For each result, the donated argument in whose buffer it is computed.
  std::vector<std::optional<size_t>> donors;
  /// One rank's memory for values that are neither arguments nor results.
  int64_t arenaBytes = 0;

  /// What one rank holds during a call: its arguments, its results and its arena.
  double getBytesPerRank() const;
};

/// Owns the threads and the temporary memory, so that a repeated call allocates nothing.
class Executor {
public:
  static Result<std::unique_ptr<Executor>> create(EntryFn entry, const EntryType &type);
  ~Executor();

  /// `tensors` holds the arguments and then the results. A result with a donor is the same array
  /// as its donor. After a failure the executor is ready for another call.
  Status run(std::span<ShardedArray *const> tensors, uint64_t seed);

private:
  Executor() = default;

  EntryFn entry = nullptr;
  std::unique_ptr<ThreadTransport> transport;
  std::vector<std::unique_ptr<Rank>> ranks;
  std::unique_ptr<ThreadTeam> team;
};

} // namespace vmesh::rt
