//===- Call.cpp - The C API's checked call --------------------------------===//
//
// Compiled code trusts its buffers, so everything that it assumes of them is checked here.
//
//===----------------------------------------------------------------------===//

#include "Objects.h"

#include <map>
#include <tuple>

using namespace vmesh;
using namespace vmesh::rt;

namespace {

/// Arrays are numbered as the world takes them: the arguments, and then the results.
class Call {
public:
  Call(const vmesh_world &handle, const Program &program)
      : shared(handle.shared), world(*shared->world), program(program), type(program.type),
        numArguments(type.arguments.size()) {}

  Status prepare(vmesh_array *const *arguments, int64_t argumentCount, vmesh_array **results,
                 int64_t resultCount) {
    if (Status fits = checkWorld(); !fits)
      return fits;
    if (argumentCount != std::ssize(type.arguments) || resultCount != std::ssize(type.results))
      return Error{"the program has " + std::to_string(numArguments) + " argument(s) and " +
                   std::to_string(type.results.size()) + " result(s), but got " +
                   std::to_string(argumentCount) + " and " + std::to_string(resultCount)};
    if ((argumentCount > 0 && !arguments) || (resultCount > 0 && !results))
      return isNull("the list of arguments or of results");
    given.assign(arguments, arguments + argumentCount);
    given.insert(given.end(), results, results + resultCount);
    for (size_t i = 0; i < given.size(); ++i)
      if (Status checked = checkArray(i); !checked)
        return checked;
    if (Status apart = checkOverlap(); !apart)
      return apart;
    if (Status found = findMemory(); !found)
      return found;
    return backUp();
  }

  Status run(uint64_t seed, Interrupt interrupt) {
    Status ran = world.run(program, tensors, seed, interrupt);
    if (!ran)
      mendDonors();
    return ran;
  }

  void deliver(vmesh_array **results) {
    // An array may be both a donor and another result, so all are read before any is changed.
    std::vector<ShardedArray> values;
    values.reserve(type.results.size());
    for (size_t i = 0; i < type.results.size(); ++i)
      values.push_back(tensors[numArguments + i]->withType(type.results[i]));
    for (size_t i = 0; i < type.results.size(); ++i) {
      if (results[i])
        results[i]->array = std::move(values[i]);
      else
        results[i] = new vmesh_array(shared, std::move(values[i]));
    }
  }

private:
  bool isArgument(size_t i) const { return i < numArguments; }

  std::optional<size_t> getDonor(size_t i) const {
    return isArgument(i) ? std::nullopt : type.donors[i - numArguments];
  }

  const ShardedArrayType &getType(size_t i) const {
    return isArgument(i) ? type.arguments[i] : type.results[i - numArguments];
  }

  std::string getName(size_t i) const {
    return isArgument(i) ? "argument #" + std::to_string(i)
                         : "result #" + std::to_string(i - numArguments);
  }

  Status checkWorld() const {
    auto nameOf = [](DeviceKind device) { return device == DeviceKind::Cpu ? "the CPU" : "CUDA"; };
    if (program.device != world.getDevice())
      return Error{std::string("the program is compiled for ") + nameOf(program.device) +
                   ", but the world is on " + nameOf(world.getDevice())};
    if (!isSame(type.mesh, world.getMesh()))
      return Error{"the program has a mesh of " + describe(type.mesh) +
                   ", but the world has one of " + describe(world.getMesh())};
    return {};
  }

  Status checkArray(size_t i) const {
    if (!given[i])
      return isArgument(i) ? isNull(getName(i)) : Status();
    if (given[i]->owner != shared)
      return Error{getName(i) + " belongs to another world"};
    if (const ShardedArrayType &actual = given[i]->array.getType(); !isSame(actual, getType(i)))
      return Error{getName(i) + " is " + describe(getType(i)) + ", but got " + describe(actual)};
    return {};
  }

  struct Extent {
    uintptr_t begin, end;
    size_t array;
    bool isWritten;
  };

  std::vector<Extent> listExtents() const {
    std::vector<Extent> extents;
    for (size_t i = 0; i < given.size(); ++i) {
      if (!given[i] || getDonor(i))
        continue;
      int64_t bytes = getType(i).getLocalType().getByteSize();
      for (int64_t rank : world.getLocalRanks())
        if (auto begin = reinterpret_cast<uintptr_t>(given[i]->array.getShard(rank)); bytes > 0)
          extents.push_back({begin, begin + bytes, i, !isArgument(i) || type.isDonated[i]});
    }
    std::ranges::sort(extents, {}, [](const Extent &e) { return std::pair(e.begin, e.array); });
    return extents;
  }

  /// A shard that the call writes may share memory with no other.
  Status checkOverlap() const {
    std::vector<Extent> extents = listExtents();
    const Extent *furthest = nullptr;
    for (const Extent &extent : extents) {
      if (furthest && extent.begin < furthest->end && (extent.isWritten || furthest->isWritten)) {
        auto [written, other] = extent.isWritten ? std::pair(extent.array, furthest->array)
                                                 : std::pair(furthest->array, extent.array);
        return Error{"the call overwrites " + getName(written) + ", which shares memory with " +
                     (written == other ? "another rank's shard of itself" : getName(other)) +
                     "; pass a copy"};
      }
      if (!furthest || extent.end > furthest->end)
        furthest = &extent;
    }
    return {};
  }

  Status findMemory() {
    if (Status fits = world.checkFits(type.getBytesPerRank()); !fits)
      return fits;
    fresh.reserve(type.results.size());
    for (size_t i = 0; i < given.size(); ++i) {
      if (vmesh_array *array = given[getDonor(i).value_or(i)]) {
        tensors.push_back(&array->array);
        continue;
      }
      Result<ShardedArray> allocated = ShardedArray::allocate(world, getType(i));
      if (!allocated)
        return allocated.getError();
      tensors.push_back(&fresh.emplace_back(std::move(*allocated)));
    }
    return {};
  }

  Status backUp() {
    for (size_t result = 0; result < type.results.size(); ++result) {
      if (!type.needsBackup(result))
        continue;
      Result<ShardedArray> backup = ShardedArray::allocate(world, type.results[result]);
      if (!backup)
        return backup.getError();
      if (Status copied = backup->copyFrom(*tensors[numArguments + result]); !copied)
        return copied;
      backups.emplace(result, std::move(*backup));
    }
    return {};
  }

  /// Ranks stop at different places, and every later call trusts replicas to be equal. This fails
  /// only where a rank or a device is lost, which the run's own error says better.
  void mendDonors() {
    for (size_t result = 0; result < type.results.size(); ++result) {
      ShardedArray &array = *tensors[numArguments + result];
      if (type.donors[result])
        std::ignore =
            type.needsBackup(result) ? array.copyFrom(backups.at(result)) : array.restoreReplicas();
    }
  }

  const std::shared_ptr<SharedWorld> &shared;
  World &world;
  const Program &program;
  const EntryType &type;
  size_t numArguments;
  std::vector<vmesh_array *> given;
  std::vector<ShardedArray> fresh;
  std::vector<ShardedArray *> tensors;
  /// By result.
  std::map<size_t, ShardedArray> backups;
};

} // namespace

vmesh_error *vmesh_call(vmesh_world *world, const vmesh_program *program,
                        vmesh_array *const *arguments, int64_t numArguments, vmesh_array **results,
                        int64_t numResults, uint64_t seed) {
  return vmesh_call_interruptible(world, program, arguments, numArguments, results, numResults,
                                  seed, nullptr, nullptr);
}

vmesh_error *vmesh_call_interruptible(vmesh_world *world, const vmesh_program *program,
                                      vmesh_array *const *arguments, int64_t numArguments,
                                      vmesh_array **results, int64_t numResults, uint64_t seed,
                                      int32_t (*mustStop)(void *), void *context) {
  if (!world || !program)
    return wrap(isNull(world ? "the program" : "the world"));
  std::lock_guard lock(world->shared->turn);
  Call call(*world, program->program);
  Status own = call.prepare(arguments, numArguments, results, numResults);
  if (Status ready = agree(unwrap(world).getPeers(), own); !ready)
    return wrap(ready);
  if (Status ran = call.run(seed, {mustStop, context}); !ran)
    return wrap(ran);
  call.deliver(results);
  return nullptr;
}

vmesh_error *vmesh_world_refuse(vmesh_world *world, const char *message) {
  if (!world)
    return wrap(isNull("the world"));
  std::lock_guard lock(world->shared->turn);
  return wrap(agree(unwrap(world).getPeers(), Error{message && *message ? message : "refused"}));
}
