//===- Grid.cpp - Runs the blocks and threads of one launch ---------------===//
//
// Blocks run one after another. A thread runs for as long as it can, so the lanes of a warp are as
// far from lock step as they can be. A fiber takes one new thread after another until one of them
// has to wait, and only then is another fiber started: a kernel that never waits is a plain loop.
//
//===----------------------------------------------------------------------===//

#include "Grid.h"

#include "SharedMemory.h"
#include "Warp.h"

#include <bit>

namespace vmesh::emu {
namespace {

/// So many polls of one address in a row are taken for a wait that can never end.
constexpr uint64_t kMaxPolls = 1 << 22;

struct Thread {
  enum class State { Running, AtBarrier, InExchange, Exited };
  State state;
  Dim3 index;
  Fiber *fiber;
  uint32_t site, predicate;
};

class Grid {
public:
  Grid(const Launch &launch, unsigned order, Processor &processor, Memory &memory,
       Counters &counters);
  Fault run();

  std::byte *access(uint64_t address, uint64_t bytes, uint32_t alignment, Access kind);
  uint32_t readRegister(Register which) const;
  uint32_t barrier(BarrierOp op, uint32_t site, uint32_t predicate);
  uint64_t exchange(const Exchange &operands);
  /// Ends the launch, with a fault of the current thread.
  [[noreturn]] void stop(const Fault &cause);

private:
  void runBlock();
  void startFiber();
  void runNewThreads();
  void releaseBarrier();
  void reportMissingLane();
  void setFault(uint32_t thread, const Fault &cause);

  std::byte *locate(uint64_t address, uint64_t bytes, Access kind, Fault &refusal);
  Allocation *findAllocation(uint64_t address, uint64_t bytes);
  void count(Traffic &traffic, std::vector<uint32_t> &marks, const Allocation &allocation,
             uint64_t address, uint64_t bytes) const;

  const Launch &launch;
  unsigned order;
  Processor &processor;
  Memory &memory;
  Counters &counters;
  uint32_t firstBlock;
  Fault fault;

  Dim3 blockIndex{};
  SharedMemory shared;
  std::vector<Thread> threads;
  std::vector<Exchange> exchanges;
  /// For each warp, the lanes that wait in an exchange.
  std::vector<uint32_t> exchanging;
  std::vector<uint32_t> ready;
  uint32_t current = 0, numStarted = 0, numExited = 0, numFibers = 0;
  /// How many threads the last barrier held, and how many of those gave true.
  uint32_t numAtBarrier = 0, numTrue = 0;

  llvm::SmallVector<Allocation *, 8> recent;
  uint64_t polledAddress = 0, numPolls = 0;
};

thread_local Grid *running = nullptr;

} // namespace

/// Descending; or the odd ones descending, and then the even ones ascending.
static uint64_t permute(uint64_t i, uint64_t count, unsigned order) {
  if (order % 2 == 0)
    return count - 1 - i;
  return i < count / 2 ? 2 * (count / 2 - i) - 1 : 2 * (i - count / 2);
}

static Dim3 unflatten(uint64_t i, const Dim3 &dims) {
  return {uint32_t(i % dims[0]), uint32_t(i / dims[0] % dims[1]), uint32_t(i / dims[0] / dims[1])};
}

Grid::Grid(const Launch &launch, unsigned order, Processor &processor, Memory &memory,
           Counters &counters)
    : launch(launch), order(order), processor(processor), memory(memory), counters(counters),
      firstBlock(processor.lastBlock + 1),
      shared(*launch.kernel, launch.dynamicSharedBytes, getVolume(launch.block)),
      threads(getVolume(launch.block)), exchanges(threads.size()),
      exchanging(llvm::divideCeil(threads.size(), kWarpSize)) {
  for (auto [i, thread] : llvm::enumerate(threads))
    thread.index = unflatten(i, launch.block);
}

//===----------------------------------------------------------------------===//
// Scheduling
//===----------------------------------------------------------------------===//

Fault Grid::run() {
  uint64_t numBlocks = getVolume(launch.grid);
  for (uint64_t i = 0; i < numBlocks && !fault; ++i) {
    blockIndex = unflatten(permute(i, numBlocks, order), launch.grid);
    runBlock();
  }
  return fault;
}

void Grid::runBlock() {
  ++processor.lastBlock;
  shared.beginBlock();
  numStarted = numExited = numFibers = 0;
  while (numExited < threads.size() && !fault) {
    if (!ready.empty()) {
      current = ready.back();
      ready.pop_back();
      threads[current].fiber->resume();
    } else if (numStarted < threads.size()) {
      startFiber();
    } else if (llvm::any_of(exchanging, [](uint32_t lanes) { return lanes != 0; })) {
      reportMissingLane();
    } else {
      releaseBarrier();
    }
  }
}

void Grid::startFiber() {
  if (numFibers == processor.fibers.size()) {
    std::unique_ptr<Fiber> created = Fiber::create(numFibers);
    if (!created) {
      fault = fail(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "the host has no memory for a thread");
      return;
    }
    processor.fibers.push_back(std::move(created));
  }
  Fiber &fiber = *processor.fibers[numFibers++];
  fiber.reset([] { running->runNewThreads(); });
  fiber.resume();
}

void Grid::runNewThreads() {
  Fiber *fiber = processor.fibers[numFibers - 1].get();
  while (numStarted < threads.size()) {
    current = permute(numStarted++, threads.size(), order);
    threads[current].state = Thread::State::Running;
    threads[current].fiber = fiber;
    launch.kernel->entry(launch.parameters.data());
    threads[current].state = Thread::State::Exited;
    ++numExited;
    numPolls = 0;
  }
  fiber->suspend();
}

void Grid::setFault(uint32_t thread, const Fault &cause) {
  fault = fail(cause.code, "kernel '{0}', block ({1}), thread {2} {3}", launch.kernel->name,
               llvm::make_range(blockIndex.begin(), blockIndex.end()), thread, cause.message);
}

void Grid::stop(const Fault &cause) {
  setFault(current, cause);
  threads[current].fiber->suspend();
  llvm_unreachable("no thread is resumed after a fault");
}

uint32_t Grid::readRegister(Register which) const {
  auto number = static_cast<uint32_t>(which);
  if (which < Register::Lane)
    return (*std::array{&threads[current].index, &launch.block, &blockIndex,
                        &launch.grid}[number / 3])[number % 3];
  if (which == Register::Lane)
    return current % kWarpSize;
  if (which == Register::Warp)
    return current / kWarpSize;
  return which == Register::WarpSize ? kWarpSize : launch.dynamicSharedBytes;
}

//===----------------------------------------------------------------------===//
// Barriers and shuffles
//===----------------------------------------------------------------------===//

uint32_t Grid::barrier(BarrierOp op, uint32_t site, uint32_t predicate) {
  Thread &thread = threads[current];
  thread.state = Thread::State::AtBarrier;
  thread.site = site;
  thread.predicate = predicate;
  thread.fiber->suspend();
  if (op == BarrierOp::Count)
    return numTrue;
  return op == BarrierOp::And ? numTrue == numAtBarrier : numTrue > 0;
}

/// Every thread waits at a barrier, or has exited. As on a device, the latter count as arrived.
void Grid::releaseBarrier() {
  numTrue = numPolls = 0;
  for (uint32_t i = threads.size(); i-- > 0;) {
    uint32_t number = permute(i, threads.size(), order);
    Thread &thread = threads[number];
    if (thread.state == Thread::State::Exited)
      continue;
    if (!ready.empty() && thread.site != threads[ready.front()].site)
      return setFault(number, fail(CUDA_ERROR_ILLEGAL_INSTRUCTION,
                                   "waits at a barrier that thread {0} never reaches: that one "
                                   "waits at another",
                                   ready.front()));
    numTrue += thread.predicate;
    thread.state = Thread::State::Running;
    ready.push_back(number);
  }
  numAtBarrier = ready.size();
  shared.passBarrier();
}

/// The lanes that `own` names, and that have not come with the same op and mask.
static uint32_t findMissingLanes(std::span<const Exchange> lanes, uint32_t waiting,
                                 const Exchange &own) {
  if (own.mask & ~waiting)
    return own.mask & ~waiting;
  uint32_t missing = 0;
  for (auto [lane, other] : llvm::enumerate(lanes.first(std::bit_width(own.mask))))
    missing |= uint32_t(other.op != own.op || other.mask != own.mask) << lane;
  return missing & own.mask;
}

uint64_t Grid::exchange(const Exchange &operands) {
  uint32_t self = current, warp = self / kWarpSize, lane = self % kWarpSize, mask = operands.mask;
  if (!(mask >> lane & 1))
    stop(fail(CUDA_ERROR_ILLEGAL_INSTRUCTION,
              "is not in the mask {0:x} of its own shuffle, vote or warp barrier", mask));
  exchanges[self] = operands;
  exchanging[warp] |= 1U << lane;
  std::span<Exchange> lanes = std::span(exchanges).subspan(warp * kWarpSize);
  if (findMissingLanes(lanes, exchanging[warp], operands)) {
    threads[self].state = Thread::State::InExchange;
    threads[self].fiber->suspend();
    threads[self].state = Thread::State::Running;
    return exchanges[self].result;
  }

  completeExchange(lanes, mask);
  exchanging[warp] &= ~mask;
  for (uint32_t rest = mask & ~(1U << lane); rest; rest &= rest - 1)
    ready.push_back(warp * kWarpSize + std::countr_zero(rest));
  // A shuffle or a vote makes the lanes wait, but does not order their memory accesses.
  if (operands.op == WarpOp::Sync)
    shared.passWarpBarrier(warp, mask);
  return exchanges[self].result;
}

void Grid::reportMissingLane() {
  auto isExchanging = [](const Thread &t) { return t.state == Thread::State::InExchange; };
  uint32_t waiter = llvm::find_if(threads, isExchanging) - threads.begin();
  uint32_t warp = waiter / kWarpSize;
  uint32_t lane = std::countr_zero(findMissingLanes(std::span(exchanges).subspan(warp * kWarpSize),
                                                    exchanging[warp], exchanges[waiter]));
  uint32_t missing = warp * kWarpSize + lane;
  const char *why = missing >= threads.size()                            ? "is not in the block"
                    : threads[missing].state == Thread::State::Exited    ? "has exited"
                    : threads[missing].state == Thread::State::AtBarrier ? "waits at a barrier"
                                                                         : "waits in another";
  setFault(waiter,
           fail(CUDA_ERROR_ILLEGAL_INSTRUCTION,
                "waits in a shuffle, vote or warp barrier for lane {0}, which {1}", lane, why));
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

Allocation *Grid::findAllocation(uint64_t address, uint64_t bytes) {
  for (Allocation *allocation : recent)
    if (allocation->holds(address, bytes))
      return allocation;
  Allocation *found = memory.findFrom(launch.device, address, bytes);
  if (found)
    recent.push_back(found);
  return found;
}

void Grid::count(Traffic &traffic, std::vector<uint32_t> &marks, const Allocation &allocation,
                 uint64_t address, uint64_t bytes) const {
  if (marks.empty())
    marks.resize(llvm::divideCeil(allocation.bytes, kSectorBytes));
  traffic.requested += bytes;
  uint64_t offset = address - allocation.address;
  for (uint64_t i = offset / kSectorBytes; i * kSectorBytes < offset + bytes; ++i) {
    traffic.byBlock += marks[i] != processor.lastBlock ? kSectorBytes : 0;
    traffic.byLaunch += marks[i] < firstBlock ? kSectorBytes : 0;
    marks[i] = processor.lastBlock;
  }
}

// NOLINTBEGIN(performance-no-int-to-ptr): a kernel's addresses are numbers until they are checked.
std::byte *Grid::locate(uint64_t address, uint64_t bytes, Access kind, Fault &refusal) {
  if (SharedMemory::isSharedAddress(address))
    return shared.access(current, address, bytes, kind, refusal);
  if (threads[current].fiber->holds(address, bytes))
    return reinterpret_cast<std::byte *>(address);
  if (Allocation *allocation = findAllocation(address, bytes)) {
    if (has(kind, Access::Read))
      count(counters.kernelReads, allocation->readBy, *allocation, address, bytes);
    if (has(kind, Access::Write))
      count(counters.kernelWrites, allocation->writtenBy, *allocation, address, bytes);
    return allocation->translate(address);
  }
  for (Span constant : launch.kernel->constants)
    if (!has(kind, Access::Write) && bytes <= constant.bytes &&
        address - constant.start <= constant.bytes - bytes)
      return reinterpret_cast<std::byte *>(address);
  refusal = {CUDA_ERROR_ILLEGAL_ADDRESS, memory.describeMiss(address, bytes)};
  return nullptr;
}
// NOLINTEND(performance-no-int-to-ptr)

std::byte *Grid::access(uint64_t address, uint64_t bytes, uint32_t alignment, Access kind) {
  if (bytes == 0)
    return nullptr;
  if (has(kind, Access::Polls)) {
    numPolls = std::exchange(polledAddress, address) == address ? numPolls + 1 : 0;
    if (numPolls > kMaxPolls)
      stop(fail(CUDA_ERROR_LAUNCH_TIMEOUT, "spins on memory, for a thread that may never run"));
  }
  Fault refusal;
  if (address & (alignment - 1))
    refusal = fail(CUDA_ERROR_MISALIGNED_ADDRESS, "not aligned to {0} bytes", alignment);
  else if (std::byte *place = locate(address, bytes, kind, refusal))
    return place;
  stop(fail(refusal.code, "{0} {1} bytes at {2:x}: {3}",
            has(kind, Access::Write) ? "writes" : "reads", bytes, address, refusal.message));
}

Fault runGrid(const Launch &launch, unsigned order, Processor &processor, Memory &memory,
              Counters &counters) {
  Grid grid(launch, order, processor, memory, counters);
  running = &grid;
  Fault fault = grid.run();
  running = nullptr;
  return fault;
}

//===----------------------------------------------------------------------===//
// Hooks
//===----------------------------------------------------------------------===//

uint64_t hooks::access(uint64_t address, uint64_t bytes, uint32_t alignment, Access kind) {
  return reinterpret_cast<uint64_t>(running->access(address, bytes, alignment, kind));
}

uint32_t hooks::readRegister(Register which) { return running->readRegister(which); }

uint32_t hooks::barrier(BarrierOp op, uint32_t site, uint32_t predicate) {
  return running->barrier(op, site, predicate);
}

uint64_t hooks::exchange(WarpOp op, uint32_t mask, uint32_t value, uint32_t lane, uint32_t clamp) {
  return running->exchange({op, mask, value, lane, clamp});
}

void hooks::trapIf(uint32_t condition, Trap reason) {
  static constexpr std::array kDeeds = {"traps", "reaches code that is marked unreachable",
                                        "divides an integer by zero, or overflows a division",
                                        "goes out of the bounds of a local array"};
  if (condition)
    running->stop(
        {reason == Trap::LocalBounds ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_ERROR_LAUNCH_FAILED,
         kDeeds[static_cast<size_t>(reason)]});
}

} // namespace vmesh::emu
