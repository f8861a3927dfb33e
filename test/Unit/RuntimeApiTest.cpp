//===- RuntimeApiTest.cpp - The runtime's C API, and stored types ---------===//

#include "vmesh/Runtime/Handles.h"
#include "vmesh/Runtime/Types.h"

#include <gtest/gtest.h>

#include <array>
#include <numeric>

namespace vmesh::rt {
namespace {

using namespace std::string_literals;
using Floats = std::vector<float>;

constexpr int64_t kFour = 4, kFive = 5;
constexpr vmesh_placement kRows = {VMESH_SHARD, 0}, kSum = {VMESH_PARTIAL, VMESH_SUM};
/// The shards hold 2, 2, 1 and 0 elements.
constexpr vmesh_type kVector = {&kFive, 1, VMESH_F32, {&kFour, 1}, &kRows};

std::string messageOf(vmesh_error *error) {
  std::string message = vmesh_error_message(error);
  vmesh_error_free(error);
  return message;
}

/// (a, donated b) -> (a - b, a + b in b's memory)
EntryType getEntryType() {
  ShardedArrayType vector = *unwrap(&kVector);
  return {vector.geometry.getMesh(), {vector, vector},
          {vector, vector},          {false, true},
          {std::nullopt, 1},         300};
}

void subtractAndAdd(Rank *, void *const *buffers) {
  auto at = [&](int buffer, int i) -> float & { return static_cast<float *>(buffers[buffer])[i]; };
  for (int i = 0; i < 2; ++i) {
    at(2, i) = at(0, i) - at(1, i);
    at(3, i) = at(0, i) + at(1, i);
  }
}

class RuntimeApi : public testing::Test {
protected:
  RuntimeApi() {
    EXPECT_EQ(
        messageOf(vmesh_world_create(kVector.mesh, VMESH_DEVICE_CPU, VMESH_RANKS_THREADS, &world)),
        "");
  }
  ~RuntimeApi() override {
    vmesh_world_free(world);
    vmesh_program_free(program);
    for (vmesh_array *array : arrays)
      vmesh_array_free(array);
  }

  vmesh_array *make(const Floats &values, const vmesh_type &type = kVector) {
    vmesh_array *&array = arrays.emplace_back();
    EXPECT_EQ(messageOf(vmesh_array_allocate(world, &type, &array)), "");
    EXPECT_EQ(messageOf(vmesh_array_distribute(array, values.data(), 20)), "");
    return array;
  }

  static Floats read(const vmesh_array *array) {
    Floats values(5);
    EXPECT_EQ(messageOf(vmesh_array_assemble(array, values.data(), 20)), "");
    return values;
  }

  std::string call(const std::vector<vmesh_array *> &arguments,
                   std::array<vmesh_array *, 2> results = {}) {
    return messageOf(
        vmesh_call(world, program, arguments.data(), std::ssize(arguments), results.data(), 2, 0));
  }

  vmesh_world *world = nullptr;
  vmesh_program *program = wrap(Program{subtractAndAdd, getEntryType()}, nullptr);
  std::vector<vmesh_array *> arrays;
};

} // namespace

TEST_F(RuntimeApi, CallsMakeResultsOrFillThem) {
  std::array arguments = {make({10, 20, 30, 40, 50}), make({1, 2, 3, 4, 5})};
  std::array<vmesh_array *, 2> results{};
  ASSERT_EQ(messageOf(vmesh_call(world, program, arguments.data(), 2, results.data(), 2, 0)), "");
  arrays.insert(arrays.end(), results.begin(), results.end());
  EXPECT_EQ(read(results[0]), (Floats{9, 18, 27, 36, 45}));
  EXPECT_EQ(read(results[1]), (Floats{11, 22, 33, 44, 55}));
  EXPECT_EQ(vmesh_program_donor(program, 1), 1);
  EXPECT_EQ(vmesh_array_shard(results[1], 2), vmesh_array_shard(arguments[1], 2));

  void *before = vmesh_array_shard(results[0], 0);
  ASSERT_EQ(call({arguments[0], results[1]}, results), "");
  EXPECT_EQ(vmesh_array_shard(results[0], 0), before);
  EXPECT_EQ(read(results[0]), (Floats{-1, -2, -3, -4, -5}));
  EXPECT_EQ(read(results[1]), (Floats{21, 42, 63, 84, 105}));
}

TEST_F(RuntimeApi, CallsAreChecked) {
  Floats values = {1, 2, 3, 4, 5};
  vmesh_type partial = kVector;
  partial.placements = &kSum;
  vmesh_array *a = make(values), *b = make(values);
  EXPECT_EQ(call({a}), "the program has 2 argument(s) and 2 result(s), but got 1 and 2");
  EXPECT_EQ(call({a, nullptr}), "argument #1 is NULL");
  EXPECT_EQ(call({make(values, partial), b}),
            "argument #0 is 5xf32 [shard(0)], but got 5xf32 [partial(sum)]");
  EXPECT_EQ(call({a, a}),
            "the call overwrites argument #1, which shares memory with argument #0; pass a copy");
  EXPECT_EQ(call({a, b}, {a, nullptr}),
            "the call overwrites result #0, which shares memory with argument #0; pass a copy");

  // The arrays keep the first world alive.
  vmesh_world_free(world);
  ASSERT_FALSE(vmesh_world_create(kVector.mesh, VMESH_DEVICE_CPU, VMESH_RANKS_THREADS, &world));
  EXPECT_EQ(call({a, b}), "argument #0 belongs to another world");
  EXPECT_EQ(read(a), values);
  vmesh_world_free(world);
  ASSERT_FALSE(vmesh_world_create({&kFive, 1}, VMESH_DEVICE_CPU, VMESH_RANKS_THREADS, &world));
  EXPECT_EQ(call({a, b}), "the program has a mesh of 4, but the world has one of 5");
}

TEST_F(RuntimeApi, AdoptedMemoryIsReleasedOnceNothingUsesIt) {
  Floats memory(8);
  std::iota(memory.begin(), memory.end(), 1);
  std::array<void *, 4> shards = {&memory[0], &memory[2], &memory[4], &memory[6]};
  int releases = 0;
  auto count = [](void *counter) { ++*static_cast<int *>(counter); };
  std::array<vmesh_array *, 2> arguments = {make(Floats(5, 100))}, results{};
  ASSERT_FALSE(vmesh_array_adopt(world, &kVector, shards.data(), count, &releases, &arguments[1]));
  ASSERT_FALSE(vmesh_call(world, program, arguments.data(), 2, results.data(), 2, 0));
  EXPECT_EQ(memory[4], 105);
  vmesh_array_free(arguments[1]);
  vmesh_array_free(results[0]);
  EXPECT_EQ(releases, 0);
  vmesh_array_free(results[1]);
  EXPECT_EQ(releases, 1);

  shards[1] = reinterpret_cast<char *>(memory.data()) + 1;
  EXPECT_EQ(messageOf(vmesh_array_adopt(world, &kVector, shards.data(), count, &releases,
                                        results.data())),
            "the shard of rank 1 is not aligned to 4 bytes");
  EXPECT_EQ(releases, 2);
}

TEST_F(RuntimeApi, ShardsAreDescribedAndCopied) {
  vmesh_array *array = make({1, 2, 3, 4, 5});
  int64_t offset = 0, size = 0, padded = 0;
  ASSERT_FALSE(vmesh_type_shard(vmesh_array_type(array), 2, &offset, &size, &padded));
  EXPECT_EQ((Shape{offset, size, padded}), (Shape{4, 1, 2}));
  Floats shard(2);
  ASSERT_FALSE(vmesh_array_read_shard(array, 1, shard.data(), 8));
  ASSERT_FALSE(vmesh_array_write_shard(array, 0, shard.data(), 8));
  EXPECT_EQ(read(array), (Floats{3, 4, 3, 4, 5}));
  EXPECT_EQ(messageOf(vmesh_array_read_shard(array, 4, shard.data(), 8)),
            "rank 4 does not live in this process");
  EXPECT_EQ(messageOf(vmesh_array_assemble(array, shard.data(), 8)),
            "a 5xf32 array takes 20 bytes, but got 8");
}

TEST_F(RuntimeApi, BadTypesAreRefused) {
  auto refusal = [&](auto change) {
    vmesh_type type = kVector;
    change(type);
    vmesh_array *array = nullptr;
    return messageOf(vmesh_array_allocate(world, &type, &array));
  };
  int64_t negative = -1, huge = int64_t{1} << 46;
  EXPECT_EQ(refusal([](vmesh_type &t) { t.element_type = 99; }), "there is no element type 99");
  EXPECT_EQ(refusal([](vmesh_type &t) { t.ndim = 0; }),
            "shard(0) names no dim of a tensor of rank 0");
  EXPECT_EQ(refusal([&](vmesh_type &t) { t.shape = &negative; }),
            "a dim cannot have a negative size");
  EXPECT_TRUE(refusal([&](vmesh_type &t) { t.shape = &huge; }).starts_with("out of memory"));
  EXPECT_EQ(refusal([](vmesh_type &t) { t.mesh.sizes = &kFive; }),
            "the type has a mesh of 5, but the world has one of 4");
}

TEST(StoredType, KeepsItsFormAndRefusesDamage) {
  const std::string tensor = "\x0b\x01\x05\x01\x00"s;
  const std::string stored = "\x01\x01\x04\xac\x02"s + "\x02" + tensor + '\0' + tensor + "\x01" +
                             "\x02" + tensor + '\0' + tensor + "\x02";
  EXPECT_EQ(serialize(getEntryType()), stored);
  Result<EntryType> read = deserializeEntryType(stored);
  ASSERT_TRUE(read);
  EXPECT_EQ(serialize(*read), stored);

  for (size_t length = 0; length < stored.size(); ++length)
    EXPECT_FALSE(deserializeEntryType(stored.substr(0, length))) << length;
  EXPECT_FALSE(deserializeEntryType(stored + '\0'));
  EXPECT_FALSE(deserializeEntryType(stored.substr(0, stored.size() - 1) + "\x03"));
  EXPECT_EQ(deserializeEntryType("\x02" + stored.substr(1)).getError().message,
            "the function's stored type has format version 2, and this runtime reads version 1");
}

} // namespace vmesh::rt
