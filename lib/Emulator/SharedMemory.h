//===- SharedMemory.h - A block's shared memory, and the races on it ------===//
//
// Each byte remembers who wrote it and who has read it, and when. Time moves on at each barrier.
// Two accesses race if one writes and no barrier between them included both threads. That does not
// depend on the order in which the threads ran, so a missing barrier is caught every time.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Fault.h"
#include "Hooks.h"
#include "Kernel.h"

namespace vmesh::emu {

constexpr uint32_t kWarpSize = 32;

class SharedMemory {
public:
  SharedMemory(const Kernel &kernel, uint64_t dynamicBytes, uint32_t numThreads);

  static bool isSharedAddress(uint64_t address) {
    return address >> 48 == SharedVariable::kWindow >> 48;
  }

  void beginBlock() { blockStart = lastBarrier = ++now; }
  void passBarrier() { lastBarrier = ++now; }
  void passWarpBarrier(uint32_t warp, uint32_t mask);

  /// Gives null, and sets `fault`, if the access is refused.
  std::byte *access(uint32_t thread, uint64_t address, uint64_t bytes, Access kind, Fault &fault);

private:
  struct Touch {
    uint64_t time = 0;
    uint32_t thread = 0;
    bool isAtomic = false;
  };
  struct History {
    Touch write;
    /// The latest read, and one by another thread: one of the two is not a later writer's own.
    Touch read, otherRead;
  };
  struct Slot {
    const SharedVariable *variable;
    std::vector<std::byte> data;
    std::vector<History> history;
  };

  bool races(const Touch &earlier, const Touch &touch) const;
  /// Gives null, or the earlier touch that forbids this one.
  const Touch *record(History &history, const Touch &touch, Access kind) const;

  std::vector<Slot> slots;
  uint64_t now = 0, blockStart = 0, lastBarrier = 0;
  /// For a thread and a lane of its warp, the time of the last warp barrier that held both.
  std::vector<std::array<uint64_t, kWarpSize>> lastMeeting;
};

} // namespace vmesh::emu
