//===- Machine.h - The state that the three stand-in libraries share ------===//

#pragma once

#include "Grid.h"
#include "Handles.h"
#include "Image.h"
#include "Scheduler.h"
#include "vmesh/Emulator/Options.h"

#include <set>
#include <thread>

namespace vmesh::emu {

/// Makes a task. A graph calls it again for each launch.
using Work = std::function<std::shared_ptr<Task>()>;
/// Work that runs from start to end. A fault breaks its device.
Work makeWork(std::function<Fault()> action);

struct Graph {
  struct Node {
    Work work;
    Device *device;
    std::vector<size_t> after;
  };
  /// Each comes after earlier ones only.
  std::vector<Node> nodes;
  /// For an instance: the end of its last launch, which the next one waits for.
  Tasks lastLaunch;
};

struct Stream;

struct Capture {
  Graph graph;
  CUstreamCaptureMode mode;
  std::thread::id thread;
  /// The first is the one on which the capture began. Empty once it has ended.
  std::vector<std::shared_ptr<Stream>> streams;
  bool isInvalid = false;
};

/// A point in the order of work: what the next task must come after.
struct Frontier {
  Tasks tasks;
  /// During a capture, `nodes` of its graph count, and `tasks` do not.
  std::shared_ptr<Capture> capture;
  std::vector<size_t> nodes;
};

struct Stream {
  Device *device;
  Frontier end;
};

struct Event {
  Device *device;
  Frontier recorded;
  bool isRecorded = false;
};

struct Module {
  Device *device;
  std::shared_ptr<Image> image;
  llvm::StringMap<CUfunction> functions;
};

struct Function {
  Module *module;
  Kernel *kernel;
  uint64_t maxDynamicSharedBytes;
  /// Picks the order of the blocks, so that two runs of a program do not have the same one.
  unsigned numRuns = 0;
};

/// Everything here is guarded by `mutex`, which a stand-in holds for the whole of its call.
struct Machine {
  static Machine &get();

  /// These three fail if the device has faulted.
  Fault getCurrentDevice(Device *&device);
  Fault findStream(CUstream handle, std::shared_ptr<Stream> &stream);
  Fault synchronize(const Device &device, const Tasks &goals);

  /// Submits the work, or adds it to the stream's capture.
  Fault enqueue(Stream &stream, Work work);
  /// Fails, and spoils the capture, if one forbids this thread to wait or to allocate.
  Fault checkNoCapture(const char *deed);
  /// The fault, if the options say that the device breaks now.
  Fault strike(const Device &device);

  std::mutex mutex;
  /// Read from the environment by cuInit, unless `configure` came first.
  std::optional<Options> options;
  bool isInitialized = false;
  Counters counters;

  std::map<int, Device> devices;
  /// A device, and one whose memory it may read.
  std::set<std::pair<int, int>> peers;
  Memory memory;
  Processor processor;
  Scheduler scheduler{mutex};
  std::vector<std::shared_ptr<Capture>> captures;

  Handles<CUcontext, Device *> contexts;
  std::map<int, CUcontext> primaryContexts;
  Handles<CUstream, Stream> streams;
  Handles<CUevent, Event> events;
  Handles<CUgraph, Graph> graphs;
  Handles<CUgraphExec, Graph> instances;
  Handles<CUmodule, Module> modules;
  Handles<CUfunction, Function> functions;
  std::map<int, std::shared_ptr<Stream>> nullStreams;
};

/// The contexts that the calling thread has pushed.
std::vector<CUcontext> &getContextStack();

inline Fault failHandle(const char *kind) {
  return fail(CUDA_ERROR_INVALID_HANDLE, "the {0} is destroyed or was never created", kind);
}

} // namespace vmesh::emu
