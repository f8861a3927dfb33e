//===- Program.h - A compiled function, and how to call it ----------------===//

#pragma once

#include "vmesh/Base/Array.h"
#include "vmesh/Runtime/Abi.h"

#include <memory>
#include <optional>

namespace vmesh::rt {

enum class DeviceKind : uint8_t { Cpu, Cuda };

/// The global type of an argument or a result, with its placements.
struct ShardedArrayType {
  ElementType element;
  ShardGeometry geometry;

  ArrayType getGlobalType() const { return {element, geometry.getGlobalShape()}; }
  ArrayType getLocalType() const { return {element, geometry.getPaddedShape()}; }
};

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

  /// Whether a call keeps a copy of the result's donor, to put back if it fails. If only some ranks
  /// had written their parts of a partial value, that would be neither the old one nor the new.
  bool needsBackup(size_t result) const;
  /// What one rank holds during a call: its arguments, its results, its backups and its arena.
  double getBytesPerRank() const;
};

struct Program {
  EntryFn entry = nullptr;
  EntryType type;
  /// Where `entry` expects its buffers to be.
  DeviceKind device = DeviceKind::Cpu;
  /// Shared by copies. A world keeps what it has loaded for the program only while this lives,
  /// because new code may come to lie at the addresses of code that was freed.
  std::shared_ptr<const void> identity = std::make_shared<char>();
};

} // namespace vmesh::rt
