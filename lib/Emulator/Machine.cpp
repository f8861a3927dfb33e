//===- Machine.cpp - The state that the three stand-in libraries share ----===//

#include "Machine.h"

namespace vmesh::emu {
namespace {

class ActionTask : public Task {
public:
  explicit ActionTask(std::function<Fault()> action) : action(std::move(action)) {}

  Step advance() override {
    device->fault = std::exchange(action, nullptr)();
    return Step::Done;
  }

private:
  std::function<Fault()> action;
};

} // namespace

Work makeWork(std::function<Fault()> action) {
  return [action = std::move(action)] { return std::make_shared<ActionTask>(action); };
}

/// Never destroyed, since the destructors of other globals may still free device memory.
Machine &Machine::get() {
  static Machine &machine = *new Machine;
  return machine;
}

std::vector<CUcontext> &getContextStack() {
  // The main thread's own variables are destroyed before the globals that may need them.
  static auto &stacks = *new std::map<std::thread::id, std::vector<CUcontext>>;
  return stacks[std::this_thread::get_id()];
}

Fault Machine::getCurrentDevice(Device *&device) {
  if (getContextStack().empty())
    return fail(CUDA_ERROR_INVALID_CONTEXT, "no context is current on this thread");
  std::shared_ptr<Device *> context = contexts.find(getContextStack().back());
  if (!context)
    return fail(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the current context has been released");
  device = *context;
  return device->fault;
}

Fault Machine::findStream(CUstream handle, std::shared_ptr<Stream> &stream) {
  if (!handle || handle == CU_STREAM_LEGACY) {
    Device *device;
    VMESH_RETURN_IF_FAILED(getCurrentDevice(device));
    stream = nullStreams[device->number];
    return {};
  }
  stream = streams.find(handle);
  return stream ? stream->device->fault : failHandle("stream");
}

Fault Machine::synchronize(const Device &device, const Tasks &goals) {
  counters.synchronizations += !goals.empty();
  // Another thread may change a stream while this one waits.
  Fault hang = scheduler.wait(Tasks(goals));
  return device.fault ? device.fault : hang;
}

Fault Machine::enqueue(Stream &stream, Work work) {
  if (Capture *capture = stream.end.capture.get()) {
    if (capture->isInvalid)
      return fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error spoiled the capture");
    capture->graph.nodes.push_back({std::move(work), stream.device, stream.end.nodes});
    stream.end.nodes = {capture->graph.nodes.size() - 1};
    return {};
  }
  std::shared_ptr<Task> task = work();
  task->device = stream.device;
  task->after = std::exchange(stream.end.tasks, {task});
  scheduler.submit(task);
  return {};
}

Fault Machine::checkNoCapture(const char *deed) {
  for (const std::shared_ptr<Capture> &capture : captures)
    if (capture->thread == std::this_thread::get_id()
            ? capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED
            : capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL) {
      capture->isInvalid = true;
      return fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "cannot {0} during a capture", deed);
    }
  return {};
}

Fault Machine::strike(const Device &device) {
  if (options->failingDevice != device.number)
    return {};
  options->failingDevice.reset();
  return fail(CUDA_ERROR_ECC_UNCORRECTABLE, "device {0} has failed, as the emulator was told",
              device.number);
}

} // namespace vmesh::emu
