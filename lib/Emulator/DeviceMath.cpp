//===- DeviceMath.cpp - The host's functions that stand in for libdevice's ===//

#include "DeviceMath.h"

#include "vmesh/Base/ElementType.h"

#include "llvm/ADT/APInt.h"

#include <dlfcn.h>

#include <bit>
#include <cmath>

namespace vmesh::emu {

template <typename Lambda>
static void *toAddress(Lambda lambda) {
  return reinterpret_cast<void *>(+lambda);
}

/// Adds the functions that libm lacks, for one float type.
template <typename T>
static void addMissingFunctions(llvm::StringMap<void *> &table, const std::string &suffix) {
  std::string classified = suffix.empty() ? "d" : "f";
  table["rsqrt" + suffix] = toAddress([](T x) -> T { return 1 / std::sqrt(x); });
  table["rcp" + suffix] = toAddress([](T x) -> T { return 1 / x; });
  table["powi" + suffix] = toAddress([](T x, int32_t n) -> T { return std::pow(x, n); });
  table["isnan" + classified] = toAddress([](T x) -> int32_t { return std::isnan(x); });
  table["isinf" + classified] = toAddress([](T x) -> int32_t { return std::isinf(x); });
  table["signbit" + classified] = toAddress([](T x) -> int32_t { return std::signbit(x); });
  table[suffix.empty() ? "isfinited" : "finitef"] =
      toAddress([](T x) -> int32_t { return std::isfinite(x); });
}

static llvm::StringMap<void *> makeTable() {
  llvm::StringMap<void *> table;
  addMissingFunctions<float>(table, "f");
  addMissingFunctions<double>(table, "");
  table["fdividef"] = toAddress([](float a, float b) { return a / b; });
  table["umulhi"] =
      toAddress([](uint32_t a, uint32_t b) -> uint32_t { return uint64_t(a) * b >> 32; });
  table["umul64hi"] = toAddress([](uint64_t a, uint64_t b) {
    return llvm::APIntOps::mulhu(llvm::APInt(64, a), llvm::APInt(64, b)).getZExtValue();
  });
  return table;
}

/// The function that computes exactly what an instruction approximates.
static llvm::StringRef getExactFunction(llvm::StringRef instruction) {
  static const llvm::StringMap<llvm::StringRef> kFunctions = {
      {"ex2.approx.f32", "exp2f"},  {"ex2.approx.ftz.f32", "exp2f"},
      {"lg2.approx.f", "log2f"},    {"lg2.approx.ftz.f", "log2f"},
      {"rsqrt.approx.f", "rsqrtf"}, {"rsqrt.approx.ftz.f", "rsqrtf"},
      {"rcp.approx.ftz.f", "rcpf"}, {"div.approx.f", "fdividef"},
      {"div.full", "fdividef"},     {"mulhi.ui", "umulhi"},
      {"mulhi.ull", "umul64hi"}};
  return kFunctions.lookup(instruction);
}

void *findDeviceMath(llvm::StringRef name) {
  static const llvm::StringMap<void *> kTable = makeTable();
  static void *libm = dlopen("libm.so.6", RTLD_LAZY);
  if (name.consume_front("llvm.nvvm."))
    name = getExactFunction(name);
  else if (name.consume_front("__nv_"))
    name.consume_front("fast_");
  else
    return nullptr;
  if (void *function = kTable.lookup(name))
    return function;
  return name.empty() ? nullptr : dlsym(libm, name.str().c_str());
}

/// Rounds to odd, so that rounding the result again to a narrower type is as good as rounding once.
static float narrow(double value) {
  auto rounded = static_cast<float>(value);
  if (rounded == value || std::isnan(value))
    return rounded;
  uint32_t towardZero = std::bit_cast<uint32_t>(rounded) - (std::abs(rounded) > std::abs(value));
  return std::bit_cast<float>(towardZero | 1);
}

/// A 16-bit float is passed in the low half of the register that would hold an f32.
template <typename Narrow>
static float truncate(float value) {
  return std::bit_cast<float>(uint32_t(Narrow(value).bits));
}

llvm::StringMap<void *> getConversionRoutines() {
  return {
      {"__truncsfhf2", toAddress([](float x) { return truncate<Half>(x); })},
      {"__truncsfbf2", toAddress([](float x) { return truncate<BFloat16>(x); })},
      {"__truncdfhf2", toAddress([](double x) { return truncate<Half>(narrow(x)); })},
      {"__truncdfbf2", toAddress([](double x) { return truncate<BFloat16>(narrow(x)); })},
      {"__extendhfsf2", toAddress([](float x) {
         return static_cast<float>(std::bit_cast<Half>(uint16_t(std::bit_cast<uint32_t>(x))));
       })},
  };
}

} // namespace vmesh::emu
