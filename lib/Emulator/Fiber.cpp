//===- Fiber.cpp - A stack that can be left and come back to --------------===//

#include "Fiber.h"

#include "llvm/Support/Compiler.h"

#include <sys/mman.h>

#include <algorithm>

namespace vmesh::emu {

static constexpr size_t kGuardBytes = 1 << 16;

std::unique_ptr<Fiber> Fiber::create(unsigned number) {
  void *memory = mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (memory == MAP_FAILED)
    return nullptr;
  mprotect(memory, kGuardBytes, PROT_NONE);
  return std::unique_ptr<Fiber>(
      new Fiber(static_cast<std::byte *>(memory) + kGuardBytes, kStackBytes - number % 64 * 576));
}

Fiber::~Fiber() { munmap(stack - kGuardBytes, kGuardBytes + kStackBytes); }

/// The frames of an abandoned body never return, so they leave AddressSanitizer's marks behind.
static void forgetFrames([[maybe_unused]] std::byte *top) {
  [[maybe_unused]] constexpr size_t kDepth = 1 << 15;
  __asan_unpoison_memory_region(top - kDepth, kDepth);
}

#ifdef VMESH_PORTABLE_FIBERS

void Fiber::reset(void (*body)()) {
  forgetFrames(stack + size);
  getcontext(&inside);
  inside.uc_stack = {.ss_sp = stack, .ss_flags = 0, .ss_size = size};
  inside.uc_link = nullptr;
  makecontext(&inside, body, 0);
}

void Fiber::resume() { swapcontext(&outside, &inside); }
void Fiber::suspend() { swapcontext(&inside, &outside); }

#else

static constexpr int kSavedRegisters = 6;

/// swapcontext makes a system call for the signal mask, which costs more than a shuffle does.
[[gnu::naked, gnu::noinline]] static void switchStack(void **save, void *load) {
  asm("push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
      "mov %rsp, (%rdi)\n"
      "mov %rsi, %rsp\n"
      "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
      "ret");
}

void Fiber::reset(void (*body)()) {
  forgetFrames(stack + size);
  // What switchStack pops: the registers and `body`. Above them is a null return address.
  void **frame = reinterpret_cast<void **>(stack + size) - (kSavedRegisters + 2);
  std::fill_n(frame, kSavedRegisters + 2, nullptr);
  frame[kSavedRegisters] = reinterpret_cast<void *>(body);
  inside = static_cast<void *>(frame);
}

void Fiber::resume() { switchStack(&outside, inside); }
void Fiber::suspend() { switchStack(&inside, outside); }

#endif

} // namespace vmesh::emu
