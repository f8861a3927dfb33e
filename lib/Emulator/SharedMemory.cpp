//===- SharedMemory.cpp - A block's shared memory, and the races on it ----===//

#include "SharedMemory.h"

namespace vmesh::emu {

SharedMemory::SharedMemory(const Kernel &kernel, uint64_t dynamicBytes, uint32_t numThreads) {
  for (const SharedVariable &variable : kernel.shared) {
    uint64_t bytes = slots.empty() ? dynamicBytes : variable.bytes;
    slots.push_back({&variable, std::vector<std::byte>(bytes), std::vector<History>(bytes)});
  }
  if (kernel.staticSharedBytes + dynamicBytes > 0)
    lastMeeting.resize(numThreads);
}

void SharedMemory::passWarpBarrier(uint32_t warp, uint32_t mask) {
  if (lastMeeting.empty())
    return;
  ++now;
  for (uint32_t a = 0; a < kWarpSize; ++a)
    for (uint32_t b = 0; b < kWarpSize; ++b)
      if (mask >> a & mask >> b & 1)
        lastMeeting[warp * kWarpSize + a][b] = now;
}

static bool shareWarp(uint32_t a, uint32_t b) { return a / kWarpSize == b / kWarpSize; }

bool SharedMemory::races(const Touch &earlier, const Touch &touch) const {
  if (earlier.time < lastBarrier || earlier.thread == touch.thread ||
      (earlier.isAtomic && touch.isAtomic))
    return false;
  return !shareWarp(earlier.thread, touch.thread) ||
         earlier.time >= lastMeeting[touch.thread][earlier.thread % kWarpSize];
}

const SharedMemory::Touch *SharedMemory::record(History &history, const Touch &touch,
                                                Access kind) const {
  if (races(history.write, touch) || (has(kind, Access::Read) && history.write.time < blockStart))
    return &history.write;
  if (has(kind, Access::Write)) {
    for (const Touch *read : {&history.read, &history.otherRead})
      if (races(*read, touch))
        return read;
    history.write = touch;
  }
  if (has(kind, Access::Read)) {
    // A reader in another warp is worth more, because no warp barrier can excuse it.
    bool keepsOther =
        history.otherRead.time >= lastBarrier && !shareWarp(history.otherRead.thread, touch.thread);
    if (history.read.thread != touch.thread && !keepsOther)
      history.otherRead = history.read;
    history.read = touch;
  }
  return nullptr;
}

std::byte *SharedMemory::access(uint32_t thread, uint64_t address, uint64_t bytes, Access kind,
                                Fault &fault) {
  uint64_t index = (address - SharedVariable::kWindow + SharedVariable::kSlotBytes / 2) /
                   SharedVariable::kSlotBytes;
  Slot &slot = slots[std::min<uint64_t>(index, slots.size() - 1)];
  const SharedVariable &variable = *slot.variable;
  uint64_t offset =
      address - SharedVariable::getSlotAddress(&slot - slots.data()) - variable.alignment;
  if (bytes > slot.data.size() || offset > slot.data.size() - bytes) {
    fault = fail(CUDA_ERROR_ILLEGAL_ADDRESS,
                 "out of bounds, at offset {0} of the {1} bytes of shared memory '{2}'",
                 static_cast<int64_t>(offset), slot.data.size(), variable.name);
    return nullptr;
  }

  Touch touch{now, thread, has(kind, Access::Atomic)};
  for (uint64_t i = offset; i < offset + bytes; ++i) {
    const Touch *earlier = record(slot.history[i], touch, kind);
    if (!earlier)
      continue;
    if (earlier->time < blockStart)
      fault = fail(CUDA_ERROR_LAUNCH_FAILED,
                   "uninitialised: no thread has written byte {0} of shared memory '{1}'. Is a "
                   "barrier missing?",
                   i, variable.name);
    else
      fault = fail(CUDA_ERROR_LAUNCH_FAILED,
                   "a race: thread {0} {1} byte {2} of shared memory '{3}', with no barrier since",
                   earlier->thread, earlier == &slot.history[i].write ? "wrote" : "read", i,
                   variable.name);
    return nullptr;
  }
  return slot.data.data() + offset;
}

} // namespace vmesh::emu
