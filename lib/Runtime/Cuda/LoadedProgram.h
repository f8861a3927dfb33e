//===- LoadedProgram.h - What a rank keeps on its device for one program --===//

#pragma once

#include "Module.h"

#include <list>

namespace vmesh::rt::cuda {

/// How a call is run. All ranks take the least that any of them can.
enum class RunMode : uint8_t { Direct, Record, Replay };

/// A graph holds addresses, so there is one for each set of buffers. A set is recorded only when it
/// comes back: a caller whose buffers are always new pays for no graph.
class GraphCache {
public:
  /// Makes these the current buffers, and returns the most that can be done with them.
  RunMode select(const std::vector<void *> &buffers);
  /// The graph of the current buffers, or null.
  Owned<CUgraphExec> &getCurrent() { return entries.front().graph; }
  void clear() { entries.clear(); }

private:
  struct Entry {
    std::vector<void *> buffers;
    Owned<CUgraphExec> graph;
  };
  /// The most recently used first.
  std::list<Entry> entries;
};

class LoadedProgram {
public:
  struct Check {
    const char *message, *site;
    auto operator<=>(const Check &) const = default;
  };

  explicit LoadedProgram(Device &device) : device(device) {}

  Result<Module *> getModule(const void *image);
  Result<const void *> getConstant(const void *host, int64_t bytes);
  int64_t numberCheck(const Check &check);
  /// Null if no check has that number.
  const Check *findCheck(int64_t number) const;

private:
  Device &device;
  std::map<const void *, Module> modules;
  std::map<std::pair<const void *, int64_t>, Memory> constants;
  std::map<Check, int64_t> checkNumbers;

public:
  /// Whether a whole run has gone by in which nothing depended on the host or waited for it. Every
  /// run then queues the same work.
  bool isRecordable = false;
  bool hasFailedToRecord = false;
  /// Last, so that graphs go before the modules that they use.
  GraphCache graphs;
};

} // namespace vmesh::rt::cuda
