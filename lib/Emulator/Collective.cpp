//===- Collective.cpp - One rank's call of NCCL, and what the calls compute ===//

#include "Collective.h"

#include <cmath>

namespace vmesh::emu {

using enum Collective::Kind;
using Reduction = Collective::Reduction;

bool Collective::matches(const Collective &other) const {
  return count == other.count && type == other.type &&
         (isPointToPoint() ||
          (kind == other.kind && reduction == other.reduction && peer == other.peer));
}

std::string Collective::str() const {
  static constexpr std::array kKinds = {"AllReduce", "ReduceScatter", "AllGather",
                                        "Broadcast", "Send",          "Recv"};
  static constexpr std::array kReductions = {", sum", ", prod", ", max", ", min", ", avg"};
  std::string detail;
  if (kind == AllReduce || kind == ReduceScatter)
    detail = kReductions[static_cast<size_t>(reduction)];
  else if (kind != AllGather)
    detail = (kind == Send ? ", to rank " : ", from rank ") + std::to_string(peer);
  return llvm::formatv("nccl{0}({1} x {2}{3})", kKinds[static_cast<size_t>(kind)], count,
                       getName(type), detail);
}

std::string Collective::findBadBuffer(Memory &memory, int device) const {
  for (auto [name, address, bytes] :
       {std::tuple("input", input, inputBytes), {"output", output, outputBytes}}) {
    if (bytes > 0 && !memory.findFrom(device, address, bytes))
      return llvm::formatv("the {0} of {1}: {2}", name, str(), memory.describeMiss(address, bytes));
    if (bytes > 0 && address % getByteWidth(type) != 0)
      return llvm::formatv("the {0} of {1} is not aligned to its elements", name, str());
  }
  return {};
}

/// NCCL takes the maximum and the minimum with fmax and fmin, which drop a NaN.
template <typename T>
static T combine(Reduction reduction, T a, T b) {
  if constexpr (kIsHalfWidthFloat<T>) {
    return T(combine(reduction, static_cast<float>(a), static_cast<float>(b)));
  } else {
    // Unsigned arithmetic wraps, where signed overflow is undefined.
    using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
    if (reduction == Reduction::Max)
      return b > a || std::isnan(a) ? b : a;
    if (reduction == Reduction::Min)
      return b < a || std::isnan(a) ? b : a;
    return reduction == Reduction::Prod ? Wrapping(a) * Wrapping(b) : Wrapping(a) + Wrapping(b);
  }
}

/// As round a ring: each rank's share starts from another rank, and each step rounds to `T`. An
/// average scales floats before the sum, and divides integers after it.
template <typename T>
static void reduce(Reduction reduction, llvm::ArrayRef<std::byte *> inputs, std::span<T> totals) {
  size_t size = inputs.size();
  auto load = [&](size_t rank, size_t i) {
    T value = reinterpret_cast<const T *>(inputs[rank % size])[i];
    if constexpr (!std::is_integral_v<T>)
      if (reduction == Reduction::Avg)
        return combine(Reduction::Prod, value, T(1.0 / size));
    return value;
  };
  for (size_t i = 0; i < totals.size(); ++i) {
    size_t first = i * size / totals.size() + 1;
    totals[i] = load(first, i);
    for (size_t step = 1; step < size; ++step)
      totals[i] = combine(reduction, totals[i], load(first + step, i));
    if constexpr (std::is_integral_v<T>)
      if (reduction == Reduction::Avg)
        totals[i] = totals[i] / std::common_type_t<T, int>(size);
  }
}

void runCollective(std::span<Collective *const> calls, Memory &memory) {
  auto locate = [&](uint64_t address) { return memory.find(address, 1)->translate(address); };
  const Collective &first = *calls.front();
  std::vector<std::byte> whole;
  if (first.kind == AllReduce || first.kind == ReduceScatter) {
    whole.resize(first.inputBytes);
    auto inputs = llvm::map_to_vector(calls, [&](Collective *call) { return locate(call->input); });
    visitElementType(first.type, [&]<typename T>(T) {
      if constexpr (!std::is_same_v<T, bool>)
        reduce(first.reduction, inputs,
               std::span(reinterpret_cast<T *>(whole.data()), whole.size() / sizeof(T)));
    });
  } else {
    for (const Collective *call : calls)
      if (call->inputBytes > 0)
        whole.insert(whole.end(), locate(call->input), locate(call->input) + call->inputBytes);
  }
  for (auto [rank, call] : llvm::enumerate(calls))
    if (call->outputBytes > 0)
      std::copy_n(whole.data() + (call->kind == ReduceScatter ? rank * call->outputBytes : 0),
                  call->outputBytes, locate(call->output));
}

} // namespace vmesh::emu
