//===- DriverStreams.cpp - The driver's streams, events and graphs --------===//

#include "StandIns.h"

namespace vmesh::emu {

Fault cuStreamCreateWithPriority(Machine &m, CUstream *stream, unsigned flags, int) {
  Device *device;
  VMESH_RETURN_IF_FAILED(m.getCurrentDevice(device));
  if (flags != CU_STREAM_NON_BLOCKING)
    return fail(CUDA_ERROR_NOT_SUPPORTED, "the emulator has only non-blocking streams");
  *stream = m.streams.add(Stream{device});
  return {};
}

/// Its work stays pending.
Fault cuStreamDestroy(Machine &m, CUstream stream) {
  return m.streams.remove(stream) ? Fault{} : failHandle("stream");
}

static Fault spoil(Capture &capture, CUresult code, const char *message) {
  capture.isInvalid = true;
  return {code, message};
}

static Fault findStreamToWaitFor(Machine &m, CUstream handle, std::shared_ptr<Stream> &stream) {
  VMESH_RETURN_IF_FAILED(m.findStream(handle, stream));
  if (stream->end.capture)
    return spoil(*stream->end.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                 "cannot wait for a stream that is being captured");
  return m.checkNoCapture("wait for a stream");
}

Fault cuStreamSynchronize(Machine &m, CUstream handle) {
  std::shared_ptr<Stream> stream;
  VMESH_RETURN_IF_FAILED(findStreamToWaitFor(m, handle, stream));
  Fault fault = m.synchronize(*stream->device, stream->end.tasks);
  if (areDone(stream->end.tasks))
    stream->end.tasks.clear();
  return fault;
}

Fault cuStreamQuery(Machine &m, CUstream handle) {
  std::shared_ptr<Stream> stream;
  VMESH_RETURN_IF_FAILED(findStreamToWaitFor(m, handle, stream));
  if (stream->end.tasks.empty())
    return {};
  if (m.scheduler.poll(stream->end.tasks) || stream->device->fault) {
    ++m.counters.synchronizations;
    stream->end.tasks.clear();
    return stream->device->fault;
  }
  // A thread that polls must not keep the lock from the threads that it waits for.
  m.scheduler.pause();
  return fail(CUDA_ERROR_NOT_READY, "the stream has unfinished work");
}

//===----------------------------------------------------------------------===//
// Events
//===----------------------------------------------------------------------===//

Fault cuEventCreate(Machine &m, CUevent *event, unsigned) {
  Device *device;
  VMESH_RETURN_IF_FAILED(m.getCurrentDevice(device));
  *event = m.events.add(Event{device});
  return {};
}

Fault cuEventDestroy(Machine &m, CUevent event) {
  return m.events.remove(event) ? Fault{} : failHandle("event");
}

Fault cuEventRecord(Machine &m, CUevent eventHandle, CUstream streamHandle) {
  std::shared_ptr<Stream> stream;
  VMESH_RETURN_IF_FAILED(m.findStream(streamHandle, stream));
  std::shared_ptr<Event> event = m.events.find(eventHandle);
  if (!event)
    return failHandle("event");
  if (event->device != stream->device)
    return fail(CUDA_ERROR_INVALID_HANDLE, "an event of device {0} is recorded on device {1}",
                event->device->number, stream->device->number);
  event->recorded = stream->end;
  event->isRecorded = true;
  return {};
}

template <typename T>
static void addMissing(std::vector<T> &set, const std::vector<T> &more) {
  for (const T &element : more)
    if (!llvm::is_contained(set, element))
      set.push_back(element);
}

/// A stream that waits for a captured event joins the capture.
static Fault waitInCapture(const std::shared_ptr<Stream> &stream, const Frontier &recorded) {
  Frontier &end = stream->end;
  if (!recorded.capture)
    return spoil(*end.capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
                 "a captured stream cannot wait for an event from outside the capture");
  if (recorded.capture->streams.empty())
    return fail(CUDA_ERROR_CAPTURED_EVENT, "the event was recorded in a capture that has ended");
  if (end.capture && end.capture != recorded.capture)
    return spoil(*end.capture, CUDA_ERROR_STREAM_CAPTURE_MERGE, "cannot merge two captures");
  end.capture = recorded.capture;
  addMissing(end.capture->streams, {stream});
  addMissing(end.nodes, recorded.nodes);
  return {};
}

Fault cuStreamWaitEvent(Machine &m, CUstream streamHandle, CUevent eventHandle, unsigned flags) {
  std::shared_ptr<Stream> stream;
  VMESH_RETURN_IF_FAILED(m.findStream(streamHandle, stream));
  std::shared_ptr<Event> event = m.events.find(eventHandle);
  if (!event)
    return failHandle("event");
  if (flags != CU_EVENT_WAIT_DEFAULT)
    return fail(CUDA_ERROR_NOT_SUPPORTED, "the emulator has no external events");
  if (!event->isRecorded)
    return {};
  if (stream->end.capture || event->recorded.capture)
    return waitInCapture(stream, event->recorded);
  addMissing(stream->end.tasks, event->recorded.tasks);
  return {};
}

//===----------------------------------------------------------------------===//
// Graphs
//===----------------------------------------------------------------------===//

Fault cuStreamBeginCapture(Machine &m, CUstream handle, CUstreamCaptureMode mode) {
  std::shared_ptr<Stream> stream;
  VMESH_RETURN_IF_FAILED(m.findStream(handle, stream));
  if (!m.streams.find(handle))
    return fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "cannot capture the null stream");
  if (stream->end.capture)
    return fail(CUDA_ERROR_ILLEGAL_STATE, "the stream is already being captured");
  stream->end.capture = m.captures.emplace_back(
      std::make_shared<Capture>(Capture{{}, mode, std::this_thread::get_id(), {stream}}));
  return {};
}

/// The nodes that no other comes after.
static std::vector<size_t> findLeaves(const Graph &graph) {
  std::vector<bool> isFollowed(graph.nodes.size());
  for (const Graph::Node &node : graph.nodes)
    for (size_t earlier : node.after)
      isFollowed[earlier] = true;
  std::vector<size_t> leaves;
  for (size_t i = 0; i < graph.nodes.size(); ++i)
    if (!isFollowed[i])
      leaves.push_back(i);
  return leaves;
}

Fault cuStreamEndCapture(Machine &m, CUstream handle, CUgraph *graph) {
  *graph = nullptr;
  std::shared_ptr<Stream> stream = m.streams.find(handle);
  if (!stream)
    return failHandle("stream");
  std::shared_ptr<Capture> capture = stream->end.capture;
  if (!capture)
    return fail(CUDA_ERROR_ILLEGAL_STATE, "the stream is not being captured");
  if (capture->streams.front() != stream)
    return spoil(*capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
                 "the capture began on another stream");
  if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
      capture->thread != std::this_thread::get_id())
    return fail(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread");

  bool isJoined = llvm::all_of(findLeaves(capture->graph), [&](size_t leaf) {
    return llvm::is_contained(stream->end.nodes, leaf);
  });
  for (const std::shared_ptr<Stream> &member : std::exchange(capture->streams, {}))
    member->end = {std::move(member->end.tasks)};
  std::erase(m.captures, capture);
  if (capture->isInvalid)
    return fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error spoiled the capture");
  if (!isJoined)
    return fail(CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
                "the capture's first stream has not waited for all the work of the others");
  *graph = m.graphs.add(std::move(capture->graph));
  return {};
}

Fault cuGraphInstantiateWithFlags(Machine &m, CUgraphExec *instance, CUgraph handle,
                                  unsigned long long) {
  Device *device;
  VMESH_RETURN_IF_FAILED(m.getCurrentDevice(device));
  std::shared_ptr<Graph> graph = m.graphs.find(handle);
  if (!graph)
    return failHandle("graph");
  *instance = m.instances.add(*graph);
  return {};
}

Fault cuGraphLaunch(Machine &m, CUgraphExec instance, CUstream handle) {
  std::shared_ptr<Stream> stream;
  VMESH_RETURN_IF_FAILED(m.findStream(handle, stream));
  std::shared_ptr<Graph> graph = m.instances.find(instance);
  if (!graph)
    return failHandle("graph instance");
  if (stream->end.capture)
    return spoil(*stream->end.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                 "cannot launch a graph into a capture");
  ++m.counters.graphLaunches;
  if (graph->nodes.empty())
    return {};

  addMissing(stream->end.tasks, graph->lastLaunch);
  Tasks tasks;
  for (const Graph::Node &node : graph->nodes) {
    std::shared_ptr<Task> task = node.work();
    task->device = node.device;
    if (node.after.empty())
      task->after = stream->end.tasks;
    for (size_t earlier : node.after)
      task->after.push_back(tasks[earlier]);
    m.scheduler.submit(tasks.emplace_back(std::move(task)));
  }
  graph->lastLaunch.clear();
  for (size_t leaf : findLeaves(*graph))
    graph->lastLaunch.push_back(tasks[leaf]);
  stream->end.tasks = graph->lastLaunch;
  return {};
}

Fault cuGraphDestroy(Machine &m, CUgraph graph) {
  return m.graphs.remove(graph) ? Fault{} : failHandle("graph");
}

Fault cuGraphExecDestroy(Machine &m, CUgraphExec instance) {
  return m.instances.remove(instance) ? Fault{} : failHandle("graph instance");
}

} // namespace vmesh::emu
