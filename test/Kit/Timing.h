//===- Timing.h - One way to time vmesh and its yardsticks ----------------===//

#pragma once

#include "vmesh/Base/Result.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

namespace vmesh::kit {

/// The median seconds of `call`, by the host's clock, over 31 calls or half a second. The first
/// calls load code and record graphs, and are left out.
inline Result<double> timeCalls(const std::function<Status()> &call) {
  using Clock = std::chrono::steady_clock;
  constexpr int kWarmUps = 3, kMostCalls = 31;
  std::vector<double> times;
  double total = 0;
  for (int count = -kWarmUps; count < kMostCalls && total < 0.5; ++count) {
    Clock::time_point start = Clock::now();
    if (Status status = call(); !status)
      return status.getError();
    if (count >= 0)
      total += times.emplace_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

} // namespace vmesh::kit
