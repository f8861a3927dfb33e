//===- Routines.h - Structured ops by NVIDIA's libraries, where they will -===//

#pragma once

#include "../Matmuls.h"
#include "RoutineLibrary.h"

namespace vmesh::rt::cuda {

/// Reads a type as compiled code writes it, and moves past it.
inline ArrayType takeType(const int64_t *&words) {
  const int64_t *start = std::exchange(words, words + 2 + words[1]);
  return {static_cast<ElementType>(start[0]), {start + 2, words}};
}

/// One rank's. It opens each library when that is first needed, and plans each call once.
class Routines {
public:
  Routines(Streams &streams, Matmuls &matmuls, const CudaPlatform &platform);

  /// Whether a library has queued it.
  Result<bool> run(const char *name, const RoutineHeader &header, void *const *buffers);
  /// As World::describeRoutine. Any thread may call it.
  std::string describe(const std::string &title) const;
  /// The calls so far that a graph could not hold.
  int64_t countUnrecordable() const { return unrecordable; }

private:
  struct Planned {
    RoutineCall call;
    RoutinePlan plan;
    /// Graphs hold its address, so a plan keeps the one that it began with.
    Memory workspace;
    bool isRefused = false, hasBeenTried = false;
  };
  Status prepare(Planned &planned, Leeway leeway);
  Status reserveWorkspace(Planned &planned);
  Result<RoutinePlan> plan(const RoutineCall &call, std::string_view library, Leeway leeway);
  RoutinePlan planLinear(const RoutineCall &call, Leeway leeway);
  void note(Planned &planned, const Status &outcome);

  Streams &streams;
  Matmuls &matmuls;
  const CudaPlatform &platform;
  /// The libraries that are to count as missing, in lower case and between commas.
  std::string without;
  std::map<decltype(&openDnn), OpenedLibrary> libraries;
  std::map<std::pair<std::string, std::vector<int64_t>>, Planned> plans;
  Memory workspace;
  int64_t workspaceBytes = 0, unrecordable = 0;

  mutable std::mutex outcomesMutex;
  std::map<std::string, std::string> outcomes;
};

} // namespace vmesh::rt::cuda
