//===- Script.cpp - Programs whose entry function is written by hand ------===//

#include "Script.h"

#include "vmesh/Runtime/CudaAbi.h"

namespace vmesh::test {

using namespace rt;

alignas(8) constexpr unsigned char kSamples[] = {
#include "Samples.bc.inc"
};

namespace {

template <typename Header, typename Item>
struct Followed {
  Header header;
  std::array<Item, 4> items;
};

} // namespace

static uint64_t toWord(const void *pointer) { return reinterpret_cast<uint64_t>(pointer); }

int64_t Frame::getIndex() const { return vmesh_rt_index_in_group(rank, ~AxisSet{0}); }

void Frame::run(const Collective &c, int input, int output) const {
  Followed<CollectiveHeader, int64_t> call{{c.kind, c.axes, static_cast<int64_t>(c.element),
                                            static_cast<int64_t>(c.combiner), c.splitDim,
                                            c.concatDim, c.peer, std::ssize(c.inputShape)}};
  std::ranges::copy(c.inputShape, call.items.begin());
  vmesh_rt_collective(rank, &call.header, buffers[input], buffers[output], c.site);
}

void Frame::allReduce(int input, int output, const char *site, AxisSet axes) const {
  run({.axes = axes, .element = ElementType::I64, .inputShape = {&kLength, 1}, .site = site}, input,
      output);
}

static Followed<MessageHeader, int64_t> describeMessage(int64_t tag, int64_t length) {
  return {{1, tag, static_cast<int64_t>(ElementType::I64), 1}, {length}};
}

void Frame::send(int buffer, int64_t peer, int64_t tag, int64_t length) const {
  auto message = describeMessage(tag, length);
  vmesh_rt_send(rank, &message.header, buffers[buffer], peer, "send: error: ");
}

void Frame::receive(int buffer, int64_t peer, int64_t tag) const {
  auto message = describeMessage(tag, kLength);
  vmesh_rt_receive(rank, &message.header, buffers[buffer], peer, "recv: error: ");
}

void Frame::addSeed(int input, int output, int64_t threads) const {
  Followed<LaunchHeader, ParameterUse> launch{{1, 1, 1, threads, 1, 1, 0, 3},
                                              {{{kBytes, 0}, {kBytes, 1}}}};
  const uint64_t parameters[] = {toWord(buffers[input]), toWord(buffers[output]),
                                 toWord(vmesh_rt_cuda_status(rank))};
  vmesh_rt_cuda_launch(rank, kSamples, "addSeed", &launch.header, parameters, "add: error: ");
}

void Frame::checkBelow(int buffer, int64_t limit, const char *site) const {
  Followed<LaunchHeader, ParameterUse> launch{{1, 1, 1, kLength, 1, 1, 0, 4}, {{{kBytes, 0}}}};
  const uint64_t parameters[] = {
      toWord(buffers[buffer]), static_cast<uint64_t>(limit), toWord(vmesh_rt_cuda_status(rank)),
      static_cast<uint64_t>(vmesh_rt_cuda_check(rank, "index {} is out of range", site))};
  vmesh_rt_cuda_launch(rank, kSamples, "checkBelow", &launch.header, parameters, site);
}

/// The first buffer of a call is not memory, but the body.
static void enter(Rank *rank, void *const *buffers) {
  (*static_cast<const Script::Body *>(buffers[0]))({rank, buffers + 1});
}

Script::Script(World &world, int numBuffers, Body body, int64_t bytes)
    : program{.entry = enter, .type = {.mesh = world.getMesh()}, .device = world.getDevice()},
      world(world), body(std::move(body)), bytes(bytes) {
  for (int i = 0; i < numBuffers; ++i)
    arrays.push_back(allocate());
  for (int64_t rank : world.getLocalRanks())
    set(0, rank, getInitial(rank));
}

Numbers Script::getInitial(int64_t rank, int64_t plus) {
  int64_t first = 10 * rank + plus;
  return {first, first + 1, first + 2, first + 3};
}

ShardedArray Script::allocate() {
  const MeshShape &mesh = world.getMesh();
  return take(ShardedArray::allocate(
      world, {ElementType::U8, {mesh, Shape{bytes}, std::vector<Placement>(mesh.getNumAxes())}}));
}

ShardedArray Script::replaceBuffer(int buffer) { return std::exchange(arrays[buffer], allocate()); }

std::string Script::run(uint64_t seed) {
  Memory self(Memory(), reinterpret_cast<std::byte *>(&body));
  ShardedArray first(world, arrays[0].getType(), std::vector(world.getLocalRanks().size(), self));
  std::vector<ShardedArray *> tensors = {&first};
  for (ShardedArray &array : arrays)
    tensors.push_back(&array);
  return getMessage(world.run(program, tensors, seed, {}));
}

} // namespace vmesh::test
