//===- Choices.h - Random choices that can be replayed and shrunk ---------===//
//
// A generator takes every decision from a Choices, and is written so that 0 is the simplest answer.
// Any list of numbers then gives a valid program, and a shorter or lower list a simpler one. So
// shrinking edits the list, and knows nothing of ops.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "llvm/ADT/STLFunctionalExtras.h"

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <random>
#include <vector>

namespace vmesh::test {

class Choices {
public:
  explicit Choices(uint64_t seed) : random(seed) {}
  /// Gives these answers, and 0 after them.
  explicit Choices(std::vector<int64_t> answers) : script(std::move(answers)) {}

  /// From 0 to `count` - 1.
  int64_t below(int64_t count);
  int64_t between(int64_t low, int64_t high) { return low + below(high - low + 1); }
  bool chance(int percent);
  std::vector<int64_t> permutation(int64_t size);

  template <typename T>
  T oneOf(const std::vector<T> &options) {
    return options[below(std::ssize(options))];
  }
  template <typename T>
  T oneOf(std::initializer_list<T> options) {
    return options.begin()[below(std::ssize(options))];
  }

  /// Calls `step` from `least` to `most` times. Shrinking can drop any call, even below `least`.
  void repeat(int least, int most, llvm::function_ref<void()> step);

  /// Makes these choices simpler for as long as `stillFails`, which must draw from its argument.
  void shrink(llvm::function_ref<bool(Choices &)> stillFails);

private:
  int64_t record(int64_t count, llvm::function_ref<int64_t(uint64_t bits)> draw);

  /// The standard fixes this engine's output, unlike that of its distributions.
  std::optional<std::mt19937_64> random;
  std::vector<int64_t> script, taken;
  /// Where in `taken` each step of a repeat begins and ends.
  std::vector<std::pair<size_t, size_t>> steps;
};

} // namespace vmesh::test
