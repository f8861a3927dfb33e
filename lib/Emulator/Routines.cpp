//===- Routines.cpp - The stand-in for cuDNN, cuFFT and cuSOLVER ----------===//

#include "Routines.h"

#include "Machine.h"
#include "RoutineValues.h"

namespace vmesh::emu {

/// Calls `visit` with each element of a buffer, and its index.
static void forEachElement(const ArrayType &type, std::byte *data, auto visit) {
  visitElementType(type.element, [&]<typename T>(T) {
    if constexpr (std::is_arithmetic_v<T> || kIsHalfWidthFloat<T>)
      for (int64_t i : llvm::seq(countElements(type.shape)))
        visit(reinterpret_cast<T *>(data)[i], i);
  });
}

template <typename T>
using Plain = std::conditional_t<kIsHalfWidthFloat<T>, float, T>;

static Fault runRoutine(Machine &m, const Device &device, const RoutineCall &call,
                        llvm::ArrayRef<uint64_t> addresses) {
  constexpr uint64_t kAlignment = 16;
  VMESH_RETURN_IF_FAILED(m.strike(device));
  std::vector<std::byte *> places;
  std::vector<Numbers> values;
  for (auto [index, type, address] : llvm::enumerate(call.tensors, addresses)) {
    Allocation *allocation = m.memory.findFrom(device.number, address, type.getByteSize());
    if (!allocation || address % kAlignment != 0)
      return fail(CUDA_ERROR_ILLEGAL_ADDRESS, "tensor {0} of {1}: {2}", index, call.name,
                  allocation ? "misaligned" : m.memory.describeMiss(address, type.getByteSize()));
    places.push_back(allocation->translate(address));
    Numbers &own = values.emplace_back(countElements(type.shape));
    if (index < call.numOperands)
      forEachElement(type, places.back(),
                     [&]<typename T>(T &x, int64_t i) { own[i] = static_cast<Plain<T>>(x); });
  }
  computeRoutine(call, values);
  for (size_t index : llvm::seq(call.numOperands, values.size()))
    forEachElement(call.tensors[index], places[index], [&]<typename T>(T &x, int64_t i) {
      x = T(static_cast<Plain<T>>(values[index][i]));
    });
  return {};
}

Result<rt::RoutinePlan> planRoutine(const RoutineCall &call, void *handle) {
  return rt::RoutinePlan{[=](void *const *buffers, void *) -> Status {
    std::vector<uint64_t> addresses(call.tensors.size());
    std::memcpy(addresses.data(), static_cast<const void *>(buffers), 8 * addresses.size());
    Machine &m = Machine::get();
    std::lock_guard lock(m.mutex);
    std::shared_ptr<Stream> stream;
    Fault fault = m.findStream(static_cast<CUstream>(handle), stream);
    if (!fault)
      fault = m.enqueue(*stream, makeWork([&m, device = stream->device, call, addresses] {
        return runRoutine(m, *device, call, addresses);
      }));
    return fault ? Error{fault.message} : Status();
  }};
}

} // namespace vmesh::emu
