//===- Choices.cpp - Random choices that can be replayed and shrunk -------===//

#include "Choices.h"

#include <algorithm>
#include <numeric>

namespace vmesh::test {

int64_t Choices::record(int64_t count, llvm::function_ref<int64_t(uint64_t)> draw) {
  int64_t scripted = taken.size() < script.size() ? script[taken.size()] : 0;
  return taken.emplace_back(random ? draw((*random)()) : std::min(scripted, count - 1));
}

int64_t Choices::below(int64_t count) {
  return record(count, [&](uint64_t bits) { return bits % count; });
}

bool Choices::chance(int percent) {
  return record(2, [&](uint64_t bits) { return static_cast<int>(bits % 100) < percent; });
}

std::vector<int64_t> Choices::permutation(int64_t size) {
  std::vector<int64_t> order(size);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t i = 0; i + 1 < size; ++i)
    std::swap(order[i], order[between(i, size - 1)]);
  return order;
}

void Choices::repeat(int least, int most, llvm::function_ref<void()> step) {
  for (int count = 0;; ++count) {
    size_t begin = taken.size();
    // The last answer is recorded too, so that dropping a step leaves what follows in its place.
    if (!chance(count < least ? 100 : count < most ? 65 : 0) || count == most)
      return;
    step();
    steps.emplace_back(begin, taken.size());
  }
}

void Choices::shrink(llvm::function_ref<bool(Choices &)> stillFails) {
  bool hasShrunk = true;
  auto attempt = [&](std::vector<int64_t> answers) {
    Choices candidate(std::move(answers));
    if (!stillFails(candidate) ||
        std::pair(candidate.taken.size(), candidate.taken) >= std::pair(taken.size(), taken))
      return false;
    *this = std::move(candidate);
    return hasShrunk = true;
  };
  while (std::exchange(hasShrunk, false)) {
    // Later and outer steps come first, since nothing refers to them.
    for (size_t i = steps.size(); i > 0; i = std::min(i - 1, steps.size())) {
      std::vector<int64_t> answers = taken;
      answers.erase(answers.begin() + steps[i - 1].first, answers.begin() + steps[i - 1].second);
      attempt(std::move(answers));
    }
    for (size_t i = 0; i < taken.size(); ++i)
      for (int64_t lower : {int64_t{0}, taken[i] / 2}) {
        std::vector<int64_t> answers = taken;
        if (std::exchange(answers[i], lower) == lower || attempt(std::move(answers)))
          break;
      }
  }
}

} // namespace vmesh::test
