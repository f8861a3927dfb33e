//===- CpuFeatures.cpp - The instructions that this CPU has ---------------===//

#include "vmesh/Runtime/Library.h"

#include <algorithm>
#include <array>

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace vmesh::rt {

#ifdef __x86_64__

namespace {

enum class Register : uint8_t { Eax, Ebx, Ecx, Edx };
using enum Register;

/// The registers that the system must save for a feature, as bits of XCR0.
constexpr uint32_t kYmm = 0x6, kZmm = 0xe6, kTiles = 3 << 17, kApx = 1 << 19;
constexpr uint32_t kExtended = 0x80000001;

struct Feature {
  std::string_view name;
  uint32_t leaf, subleaf;
  Register answer;
  /// One of these is set if the CPU has it.
  uint32_t bits;
  uint32_t state = 0;
};

// Those that LLVM may select for arithmetic, and those that vmesh asks for by an intrinsic.
constexpr auto kFeatures = std::to_array<Feature>({
    {"sse3", 1, 0, Ecx, 1 << 0},
    {"ssse3", 1, 0, Ecx, 1 << 9},
    {"sse4.1", 1, 0, Ecx, 1 << 19},
    {"sse4.2", 1, 0, Ecx, 1 << 20},
    {"movbe", 1, 0, Ecx, 1 << 22},
    {"popcnt", 1, 0, Ecx, 1 << 23},
    {"fma", 1, 0, Ecx, 1 << 12, kYmm},
    {"avx", 1, 0, Ecx, 1 << 28, kYmm},
    {"f16c", 1, 0, Ecx, 1 << 29, kYmm},
    {"bmi", 7, 0, Ebx, 1 << 3},
    {"bmi2", 7, 0, Ebx, 1 << 8},
    {"gfni", 7, 0, Ecx, 1 << 8},
    {"avx2", 7, 0, Ebx, 1 << 5, kYmm},
    {"avxvnni", 7, 1, Eax, 1 << 4, kYmm},
    {"avxifma", 7, 1, Eax, 1 << 23, kYmm},
    {"avxvnniint8", 7, 1, Edx, 1 << 4, kYmm},
    {"avxneconvert", 7, 1, Edx, 1 << 5, kYmm},
    {"avx512f", 7, 0, Ebx, 1 << 16, kZmm},
    {"avx512dq", 7, 0, Ebx, 1 << 17, kZmm},
    {"avx512ifma", 7, 0, Ebx, 1 << 21, kZmm},
    {"avx512cd", 7, 0, Ebx, 1 << 28, kZmm},
    {"avx512bw", 7, 0, Ebx, 1 << 30, kZmm},
    {"avx512vl", 7, 0, Ebx, 1U << 31, kZmm},
    {"avx512vbmi", 7, 0, Ecx, 1 << 1, kZmm},
    {"avx512vbmi2", 7, 0, Ecx, 1 << 6, kZmm},
    {"avx512vnni", 7, 0, Ecx, 1 << 11, kZmm},
    {"avx512bitalg", 7, 0, Ecx, 1 << 12, kZmm},
    {"avx512vpopcntdq", 7, 0, Ecx, 1 << 14, kZmm},
    {"avx512fp16", 7, 0, Edx, 1 << 23, kZmm},
    {"avx512bf16", 7, 1, Eax, 1 << 5, kZmm},
    {"amx-bf16", 7, 0, Edx, 1 << 22, kTiles},
    {"avx10.2", 0x24, 0, Ebx, 0xfe, kZmm}, // The low byte is the version.
    {"egpr", 7, 1, Edx, 1 << 21, kApx},
    {"lzcnt", kExtended, 0, Ecx, 1 << 5},
    {"sse4a", kExtended, 0, Ecx, 1 << 6},
    {"tbm", kExtended, 0, Ecx, 1 << 21},
    {"xop", kExtended, 0, Ecx, 1 << 11, kYmm},
    {"fma4", kExtended, 0, Ecx, 1 << 16, kYmm},
});

} // namespace

static uint32_t askCpu(uint32_t leaf, uint32_t subleaf, Register answer) {
  std::array<uint32_t, 4> words{};
  __get_cpuid_count(leaf, subleaf, words.data(), &words[1], &words[2], &words[3]);
  return words[static_cast<size_t>(answer)];
}

static uint32_t getSavedState() {
  uint32_t low = 0, high = 0;
  if (askCpu(1, 0, Ecx) & bit_OSXSAVE)
    asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

/// Linux gives the tiles' registers only to a process that has asked for them.
static bool isGrantedTiles() {
  constexpr int kRequestPermission = 0x1023, kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}

std::vector<std::string_view> listCpuFeatures() {
  std::vector<std::string_view> names(kFeatures.size());
  std::ranges::transform(kFeatures, names.begin(), &Feature::name);
  return names;
}

bool hasCpuFeature(std::string_view name) {
  const auto *feature = std::ranges::find(kFeatures, name, &Feature::name);
  return feature != kFeatures.end() && (getSavedState() & feature->state) == feature->state &&
         (askCpu(feature->leaf, feature->subleaf, feature->answer) & feature->bits) != 0 &&
         (feature->state != kTiles || isGrantedTiles());
}

#else

std::vector<std::string_view> listCpuFeatures() { return {}; }
bool hasCpuFeature(std::string_view) { return false; }

#endif

} // namespace vmesh::rt
