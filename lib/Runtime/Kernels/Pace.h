//===- Pace.h - A long kernel asks now and then whether to stop -----------===//

#pragma once

#include "vmesh/Runtime/Abi.h"

#include <algorithm>

namespace vmesh::rt {

/// For one thread of a launch. Work is counted in elements.
class Pace {
public:
  /// Counts some work. False once the run has stopped, and from then on.
  bool allows(int64_t work) {
    sinceAsked += work;
    if (isRunning && sinceAsked >= kWorkWorthAsking) {
      sinceAsked = 0;
      isRunning = !vmesh_rt_must_stop();
    }
    return isRunning;
  }

  bool hasStopped() const { return !isRunning; }

  /// Calls `step` for 0 to `count`, unless the run stops. Returns whether it has not.
  [[gnu::always_inline]] bool repeat(int64_t count, int64_t workOfStep, auto step) {
    constexpr int64_t kBlock = 1024;
    for (int64_t i = 0;;) {
      int64_t begin = i, end = std::min(count, i + kBlock);
      for (; i < end; ++i)
        step(i);
      if (!allows((end - begin) * workOfStep) || end == count)
        return isRunning;
    }
  }

private:
  static constexpr int64_t kWorkWorthAsking = 1 << 16;

  int64_t sinceAsked = 0;
  bool isRunning = true;
};

} // namespace vmesh::rt
