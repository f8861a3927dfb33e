//===- Memory.cpp - Device memory, and pinned host memory -----------------===//

#include "Memory.h"

#include "llvm/Support/MathExtras.h"

namespace vmesh::emu {

/// All that the driver promises. An allocation here is aligned to this and to nothing larger.
static constexpr uint64_t kAlignment = 256;
static constexpr uint64_t kGap = 1 << 20;

void poison(std::byte *data, uint64_t bytes) {
  for (uint64_t i = 0; i < bytes; ++i)
    data[i] = std::byte(i % 2 ? 0x7F : 0xFF);
}

Fault Memory::allocate(int owner, uint64_t bytes, uint64_t &address) {
  if (Status fits = checkFitsInMemory(bytes); !fits)
    return {CUDA_ERROR_OUT_OF_MEMORY, fits.getError().message};
  Result<Buffer> storage = Buffer::allocate(bytes);
  if (!storage)
    return {CUDA_ERROR_OUT_OF_MEMORY, storage.getError().message};
  poison(storage->data(), bytes);
  if (owner == kHost) {
    address = reinterpret_cast<uint64_t>(storage->data());
  } else {
    address = nextAddress + kAlignment;
    nextAddress = llvm::alignTo(address + bytes, kGap) + kGap;
  }
  allocations.emplace(address, Allocation{address, bytes, owner, std::move(*storage)});
  bytesInUse[owner] += bytes;
  return {};
}

bool Memory::release(uint64_t address) {
  auto found = allocations.find(address);
  if (found == allocations.end())
    return false;
  bytesInUse[found->second.owner] -= found->second.bytes;
  allocations.erase(found);
  return true;
}

void Memory::releaseAll(int owner) {
  std::erase_if(allocations, [&](const auto &entry) { return entry.second.owner == owner; });
  bytesInUse[owner] = 0;
}

Allocation *Memory::find(uint64_t address, uint64_t bytes) {
  auto after = allocations.upper_bound(address);
  if (after == allocations.begin())
    return nullptr;
  Allocation &allocation = std::prev(after)->second;
  return allocation.holds(address, bytes) ? &allocation : nullptr;
}

Allocation *Memory::findFrom(int device, uint64_t address, uint64_t bytes) {
  Allocation *found = find(address, bytes);
  return found && (found->owner == device || found->owner == kHost) ? found : nullptr;
}

std::string Memory::describeMiss(uint64_t address, uint64_t bytes) {
  if (Allocation *whole = find(address, bytes))
    return llvm::formatv("memory of device {0}", whole->owner);
  auto after = allocations.upper_bound(address + kAlignment);
  if (after != allocations.begin()) {
    const Allocation &near = std::prev(after)->second;
    auto offset = static_cast<int64_t>(address - near.address);
    if (offset < static_cast<int64_t>(near.bytes + (near.owner == kHost ? 1 : kGap)))
      return llvm::formatv("out of bounds, at offset {0} of an allocation of {1} bytes", offset,
                           near.bytes);
  }
  if (isDeviceAddress(address))
    return "device memory that is freed or was never allocated";
  return address == 0 ? "a null pointer" : "a host pointer, or a wild one";
}

} // namespace vmesh::emu
