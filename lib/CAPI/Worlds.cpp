//===- Worlds.cpp - A world for each target, on threads or on a wire ------===//

#include "vmesh-c/compiler.h"

#include "Objects.h"
#include "vmesh/Emulator/Emulator.h"
#include "vmesh/ExecutionEngine/InstalledGpus.h"
#include "vmesh/Runtime/CudaWorld.h"
#include "vmesh/Runtime/Handles.h"
#include "vmesh/Runtime/Wire.h"

#include "llvm/ADT/StringExtras.h"

using namespace vmesh;
using namespace vmesh::rt;

namespace {

class CallersWire : public Wire {
public:
  explicit CallersWire(const vmesh_wire &functions) : wire(functions) {}

  int64_t getRank() const override { return wire.rank; }
  int64_t getSize() const override { return wire.size; }
  int64_t countRanksOnMachine() const override { return wire.size_on_machine; }
  int64_t getMaxBytes() const override { return int64_t{1} << 30; }
  bool canPoll() const override { return false; }

  Result<std::unique_ptr<Transfer>> send(int64_t peer, const void *data, int64_t bytes) override {
    void *handle = nullptr;
    const char *problem = wire.send(wire.context, peer, data, bytes, &handle);
    return follow(problem, handle);
  }

  Result<std::unique_ptr<Transfer>> receive(int64_t peer, void *data, int64_t bytes) override {
    void *handle = nullptr;
    const char *problem = wire.receive(wire.context, peer, data, bytes, &handle);
    return follow(problem, handle);
  }

private:
  class Begun : public Transfer {
  public:
    Begun(const vmesh_wire &wire, void *handle) : wire(wire), handle(handle) {}
    ~Begun() override { wire.discard(wire.context, handle); }

    Status wait() override { return finish(wire.wait); }
    Status watch() override { return finish(wire.watch ? wire.watch : wire.wait); }

  private:
    Status finish(decltype(vmesh_wire::wait) function) {
      const char *problem = function(wire.context, handle);
      return problem ? Error{problem} : Status();
    }

    vmesh_wire wire;
    void *handle;
  };

  Result<std::unique_ptr<Transfer>> follow(const char *problem, void *handle) const {
    if (problem)
      return Error{problem};
    return std::unique_ptr<Transfer>(std::make_unique<Begun>(wire, handle));
  }

  vmesh_wire wire;
};

} // namespace

static Result<std::unique_ptr<Transport>> connect(const MeshShape &mesh, const vmesh_wire &wire) {
  if (!wire.send || !wire.receive || !wire.wait || !wire.discard)
    return Error{"a function of the wire is NULL"};
  if (wire.rank < 0 || wire.rank >= wire.size || wire.size_on_machine < 1)
    return Error{"the wire needs a rank below its size, and at least one process on this machine"};
  return createWireTransport(mesh, std::make_shared<CallersWire>(wire));
}

static CudaFramework adapt(const vmesh_framework &framework) {
  auto allocate = [framework](int device, int64_t bytes) {
    void *handle = nullptr;
    auto *start = static_cast<std::byte *>(framework.allocate(device, bytes, &handle));
    return start ? Memory(start, [=](std::byte *) { framework.release(handle); }) : nullptr;
  };
  return {allocate, framework.stream};
}

static Result<std::unique_ptr<World>> createWorld(CompileTarget target, const MeshShape &mesh,
                                                  const vmesh_wire *wire, CudaOptions cuda) {
  if (target == CompileTarget::CudaEmulated)
    cuda.platform = emu::getPlatform();
  if (!wire)
    return target == CompileTarget::Cpu ? createThreadWorld(mesh) : createCudaWorld(mesh, cuda);
  Result<std::unique_ptr<Transport>> transport = connect(mesh, *wire);
  if (!transport)
    return transport.getError();
  if (target == CompileTarget::Cpu)
    return createCpuWorld(std::move(*transport));
  cuda.devices = {wire->device};
  return createCudaWorld(std::move(*transport), cuda);
}

vmesh_error *vmesh_world_create_for(const char *target, vmesh_mesh mesh, const vmesh_wire *wire,
                                    vmesh_world **world) {
  return vmesh_world_create_in(target, mesh, wire, 0, nullptr, world);
}

vmesh_error *vmesh_world_create_in(const char *target, vmesh_mesh mesh, const vmesh_wire *wire,
                                   int32_t firstGpu, const vmesh_framework *framework,
                                   vmesh_world **world) {
  if (!world)
    return wrap(Error{"the place for the world is NULL"});
  if (framework && !(framework->allocate && framework->release && framework->stream))
    return wrap(Error{"a function of the framework is NULL"});
  Result<CompileTarget> parsed = capi::parseTarget(target);
  if (!parsed)
    return wrap(parsed.getError());
  Result<MeshShape> shape = unwrap(mesh);
  if (!shape)
    return wrap(shape.getError());
  Result<std::unique_ptr<World>> created = createWorld(
      *parsed, *shape, wire,
      {.firstDevice = firstGpu, .framework = framework ? adapt(*framework) : CudaFramework()});
  if (!created)
    return wrap(created.getError());
  *world = wrap(std::move(*created));
  return nullptr;
}

int32_t vmesh_world_gpu(const vmesh_world *world, int64_t rank) {
  return llvm::is_contained(unwrap(world).getLocalRanks(), rank) ? unwrap(world).getGpu(rank) : -1;
}

static const char *keep(std::string text) {
  static thread_local std::string kept;
  kept = std::move(text);
  return kept.c_str();
}

const char *vmesh_world_routine(const vmesh_world *world, const char *title) {
  return keep(unwrap(world).describeRoutine(title));
}

const char *vmesh_gpu_architectures() {
  return keep(llvm::join(listInstalledCudaArchitectures(), ","));
}

const char *vmesh_emulator_counters() { return keep(emu::getCounters().str()); }

const int64_t *vmesh_world_marks(const vmesh_world *world, int64_t member, int64_t *count) {
  bool isLocal = member >= 0 && member < std::ssize(unwrap(world).getLocalRanks());
  std::span<const Mark> marks = isLocal ? unwrap(world).getMarks(member) : std::span<const Mark>();
  *count = std::ssize(marks);
  return reinterpret_cast<const int64_t *>(marks.data());
}
