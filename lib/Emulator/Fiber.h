//===- Fiber.h - A stack that can be left and come back to ----------------===//

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#if !defined(__x86_64__) && !defined(VMESH_PORTABLE_FIBERS)
#define VMESH_PORTABLE_FIBERS
#endif
#ifdef VMESH_PORTABLE_FIBERS
#include <ucontext.h>
#endif

namespace vmesh::emu {

class Fiber {
public:
  /// Twice the local memory that a device gives a thread. Only the pages in use take memory.
  static constexpr size_t kStackBytes = 1 << 20;

  /// Null if there is no memory. Fibers with different numbers start on different cache lines.
  static std::unique_ptr<Fiber> create(unsigned number);
  ~Fiber();

  /// Abandons whatever the fiber was doing. `body` must end in `suspend`, and not return.
  void reset(void (*body)());
  /// Runs the fiber until it suspends.
  void resume();
  void suspend();

  bool holds(uint64_t address, uint64_t bytes) const {
    return bytes <= size && address - reinterpret_cast<uint64_t>(stack) <= size - bytes;
  }

private:
  Fiber(std::byte *stack, size_t size) : stack(stack), size(size) {}

  std::byte *stack;
  size_t size;
#ifdef VMESH_PORTABLE_FIBERS
  ucontext_t inside, outside;
#else
  void *inside = nullptr, *outside = nullptr;
#endif
};

} // namespace vmesh::emu
