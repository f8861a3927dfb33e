//===- ThreadTeam.h - Threads that are kept between calls -----------------===//

#pragma once

#include "vmesh/Base/Result.h"

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace vmesh::rt {

/// The cores that this process may run on.
int64_t countCores();

/// Polls `isReady` for a moment, which is far quicker than sleeping when the wait is short.
bool spinUntil(const std::function<bool()> &isReady);

class ThreadTeam {
public:
  /// `spin` says that every thread has a core of its own, so that it may poll before it sleeps.
  static Result<std::unique_ptr<ThreadTeam>> create(int64_t size, bool spin);
  ~ThreadTeam();

  int64_t size() const { return std::ssize(threads) + 1; }

  /// Calls `job` once for each member, and returns when all are done. The caller is member 0.
  void run(const std::function<void(int64_t member)> &job);

private:
  explicit ThreadTeam(bool spin) : spin(spin) {}
  void serve(int64_t member);
  void await(std::condition_variable &signal, const std::function<bool()> &isReady);
  void wake(std::condition_variable &signal);

  bool spin;
  std::vector<std::thread> threads;
  std::mutex mutex;
  std::condition_variable started, finished;
  /// Null tells the threads to exit.
  const std::function<void(int64_t)> *currentJob = nullptr;
  std::atomic<uint64_t> round = 0;
  std::atomic<int64_t> busy = 0;
};

} // namespace vmesh::rt
