//===- ThreadTeam.cpp - Threads that are kept between calls ---------------===//

#include "vmesh/Runtime/Threads/ThreadTeam.h"

#include <chrono>
#include <sched.h>
#include <system_error>

namespace vmesh::rt {

int64_t countCores() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
    return CPU_COUNT(&allowed);
#endif
  return std::max(1U, std::thread::hardware_concurrency());
}

bool spinUntil(const std::function<bool()> &isReady) {
  using Clock = std::chrono::steady_clock;
  constexpr auto kPatience = std::chrono::microseconds(500);
  constexpr int kPollsPerYield = 256;
  for (auto deadline = Clock::now() + kPatience; Clock::now() < deadline;) {
    for (int poll = 0; poll < kPollsPerYield; ++poll)
      if (isReady())
        return true;
    // The thread that we wait for may have been scheduled on this core.
    std::this_thread::yield();
  }
  return false;
}

Result<std::unique_ptr<ThreadTeam>> ThreadTeam::create(int64_t size, bool spin) {
  std::unique_ptr<ThreadTeam> team(new ThreadTeam(spin));
  try {
    for (int64_t member = 1; member < size; ++member)
      team->threads.emplace_back(&ThreadTeam::serve, team.get(), member);
  } catch (const std::system_error &error) {
    return Error{"cannot start " + std::to_string(size) + " threads: " + error.what()};
  }
  return team;
}

ThreadTeam::~ThreadTeam() {
  currentJob = nullptr;
  ++round;
  wake(started);
  for (std::thread &thread : threads)
    thread.join();
}

void ThreadTeam::await(std::condition_variable &signal, const std::function<bool()> &isReady) {
  if (spin && spinUntil(isReady))
    return;
  std::unique_lock lock(mutex);
  signal.wait(lock, isReady);
}

void ThreadTeam::wake(std::condition_variable &signal) {
  // Taking the lock waits out a thread that has tested its condition but is not asleep yet.
  std::lock_guard lock(mutex);
  signal.notify_all();
}

void ThreadTeam::serve(int64_t member) {
  for (uint64_t served = 0;; ++served) {
    await(started, [&] { return round != served; });
    if (!currentJob)
      return;
    (*currentJob)(member);
    if (--busy == 0)
      wake(finished);
  }
}

void ThreadTeam::run(const std::function<void(int64_t)> &job) {
  currentJob = &job;
  busy = std::ssize(threads);
  ++round;
  wake(started);
  job(0);
  await(finished, [&] { return busy == 0; });
}

} // namespace vmesh::rt
