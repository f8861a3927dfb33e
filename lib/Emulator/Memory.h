//===- Memory.h - Device memory, and pinned host memory -------------------===//
//
// A device address is one that no process can map, so host code that follows it crashes. Addresses
// are never used twice, and allocations lie far apart, so a stale or stray pointer hits nothing.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Fault.h"
#include "vmesh/Base/Buffer.h"

#include <map>
#include <vector>

namespace vmesh::emu {

/// The owner of pinned memory, which every device can reach by its host address.
constexpr int kHost = -1;
constexpr uint64_t kSectorBytes = 32;

struct Allocation {
  bool holds(uint64_t start, uint64_t count) const {
    return count <= bytes && start - address <= bytes - count;
  }
  std::byte *translate(uint64_t start) const { return storage.data() + (start - address); }

  uint64_t address, bytes;
  /// A device, or kHost.
  int owner;
  Buffer storage;
  /// For each sector, the serial number of the last block to read it, and of the last to write it.
  std::vector<uint32_t> readBy, writtenBy;
};

class Memory {
public:
  /// The contents are NaN in every float type, and a huge number in every integer type.
  Fault allocate(int owner, uint64_t bytes, uint64_t &address);
  /// Whether `address` is the start of an allocation, which is now gone.
  bool release(uint64_t address);
  void releaseAll(int owner);
  uint64_t getBytesInUse(int owner) { return bytesInUse[owner]; }

  /// The allocation that holds all the bytes, if there is one.
  Allocation *find(uint64_t address, uint64_t bytes);
  /// The same, if `device` can reach it.
  Allocation *findFrom(int device, uint64_t address, uint64_t bytes);
  /// Why `findFrom` gives null: "a host pointer".
  std::string describeMiss(uint64_t address, uint64_t bytes);

  static bool isDeviceAddress(uint64_t address) { return address >> 48 == kFirstAddress >> 48; }

private:
  static constexpr uint64_t kFirstAddress = 0x00D0'0001'0000'0000;

  std::map<uint64_t, Allocation> allocations;
  std::map<int, uint64_t> bytesInUse;
  uint64_t nextAddress = kFirstAddress;
};

void poison(std::byte *data, uint64_t bytes);

} // namespace vmesh::emu
