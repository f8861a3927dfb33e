//===- Scheduler.h - Work that has been submitted and has not yet run -----===//
//
// Nothing runs until the host waits for it, and then only what the wait needs. Of two tasks that
// nothing orders, the one submitted later runs first. So a program that leaves out a wait gets the
// wrong values every time, where a real device would give them now and then.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Fault.h"

#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <vector>

namespace vmesh::emu {

struct Device {
  int number;
  /// How often its primary context is retained.
  int retains = 0;
  /// After a fault the device runs nothing, until its context is released.
  Fault fault;
};

class Task;
using Tasks = std::vector<std::shared_ptr<Task>>;

class Task : public std::enable_shared_from_this<Task> {
public:
  enum class Step { Stuck, Moved, Done };

  virtual ~Task() = default;
  virtual void onSubmit() {}
  /// Called when all of `after` is done, and again until the task is.
  virtual Step advance() = 0;

  /// The rest is for a task that can be stuck. These must finish, or start, for it to go on.
  virtual Tasks getAwaited() const { return {}; }
  virtual std::string describe() const { return {}; }
  /// Tells the task that its wait will never end.
  virtual void giveUp(const std::string &reason) {}
  /// Why the task will never finish by itself, or nothing.
  virtual std::string getHang() const { return {}; }

  Device *device = nullptr;
  Tasks after;
  uint64_t number = 0;
  bool isDone = false;
};

class Scheduler {
public:
  /// Every call must hold `mutex`. A wait lets go of it.
  explicit Scheduler(std::mutex &mutex) : mutex(mutex) {}

  void submit(const std::shared_ptr<Task> &task);
  /// Says that a stuck task may be able to go on.
  void wake();

  /// Runs what `goals` need, as far as that can go. True if they are then done.
  bool poll(const Tasks &goals);
  /// Fails, and does not hang, if the goals can never be done.
  Fault wait(const Tasks &goals);
  /// Returns when `wake` is called, and in any case soon.
  void pause();

  Tasks getPending(const Device &device) const;
  void dropPending(const Device &device);

  std::chrono::milliseconds patience{};

private:
  struct Pass;
  /// Gives the tasks that are stuck.
  Tasks drive(const Tasks &goals);
  void runPass(const Tasks &goals, Pass &pass);
  void finish(Task &task);

  std::mutex &mutex;
  std::condition_variable_any changed;
  std::map<uint64_t, std::shared_ptr<Task>> pending;
  uint64_t numSubmitted = 0;
  std::chrono::steady_clock::time_point lastActivity;
};

bool areDone(const Tasks &tasks);

} // namespace vmesh::emu
