//===- Scheduler.cpp - Work that has been submitted and has not yet run ---===//

#include "Scheduler.h"

#include "llvm/ADT/DenseMap.h"

namespace vmesh::emu {

using Clock = std::chrono::steady_clock;

/// One depth-first walk from the goals, through what each task comes after or awaits.
struct Scheduler::Pass {
  enum class Mark { Unseen, OnPath, Left };

  /// The latest of `tasks` that is still to be visited.
  std::shared_ptr<Task> findNext(const Tasks &tasks) {
    std::shared_ptr<Task> next;
    for (const std::shared_ptr<Task> &task : tasks) {
      Mark mark = task->isDone ? Mark::Left : marks.lookup(task->number);
      if (mark == Mark::OnPath && cycle.empty())
        cycle.assign(llvm::find(path, task), path.end());
      if (mark == Mark::Unseen && (!next || task->number > next->number))
        next = task;
    }
    return next;
  }

  llvm::DenseMap<uint64_t, Mark> marks;
  Tasks path, stuck, cycle;
  bool hasMoved = false;
};

bool areDone(const Tasks &tasks) {
  return llvm::all_of(tasks, [](const auto &task) { return task->isDone; });
}

void Scheduler::submit(const std::shared_ptr<Task> &task) {
  task->number = ++numSubmitted;
  pending.emplace(task->number, task);
  lastActivity = Clock::now();
  task->onSubmit();
}

void Scheduler::wake() { changed.notify_all(); }
void Scheduler::pause() { changed.wait_for(mutex, std::chrono::milliseconds(5)); }

void Scheduler::finish(Task &task) {
  task.isDone = true;
  task.after.clear();
  pending.erase(task.number);
}

void Scheduler::runPass(const Tasks &goals, Pass &pass) {
  while (true) {
    std::shared_ptr<Task> task = pass.path.empty() ? nullptr : pass.path.back();
    std::shared_ptr<Task> next = pass.findNext(task ? task->after : goals);
    if (task && !next && areDone(task->after)) {
      Task::Step step = task->device->fault ? Task::Step::Done : task->advance();
      pass.hasMoved |= step != Task::Step::Stuck;
      if (step == Task::Step::Done)
        finish(*task);
      else
        next = pass.findNext(task->getAwaited());
      if (!next && !task->isDone)
        pass.stuck.push_back(task);
    }

    if (next) {
      pass.marks[next->number] = Pass::Mark::OnPath;
      pass.path.push_back(next);
    } else if (task) {
      pass.marks[task->number] = Pass::Mark::Left;
      pass.path.pop_back();
    } else {
      return;
    }
  }
}

static std::string describeAll(const Tasks &tasks) {
  std::string text;
  for (const std::shared_ptr<Task> &task : tasks)
    if (areDone(task->after))
      text += (text.empty() ? "" : "; ") + task->describe();
  return text;
}

Tasks Scheduler::drive(const Tasks &goals) {
  Pass pass;
  do {
    pass = Pass();
    runPass(goals, pass);
    if (pass.hasMoved)
      lastActivity = Clock::now();
  } while (pass.hasMoved);

  // A cycle that is seen while tasks still move may be one that has since come apart.
  bool isDeadlock = !pass.cycle.empty();
  if (isDeadlock || Clock::now() - lastActivity > patience) {
    const Tasks &hopeless = isDeadlock ? pass.cycle : pass.stuck;
    std::string reason = (isDeadlock ? "deadlock: " : "timed out: ") + describeAll(hopeless);
    for (const std::shared_ptr<Task> &task : hopeless)
      task->giveUp(reason);
  }
  return pass.stuck;
}

bool Scheduler::poll(const Tasks &goals) {
  drive(goals);
  return areDone(goals);
}

Fault Scheduler::wait(const Tasks &goals) {
  while (true) {
    Tasks stuck = drive(goals);
    if (areDone(goals))
      return {};
    for (const std::shared_ptr<Task> &task : stuck)
      if (std::string hang = task->getHang(); !hang.empty())
        return fail(CUDA_ERROR_LAUNCH_TIMEOUT, "a real device would hang here: {0}", hang);
    pause();
  }
}

Tasks Scheduler::getPending(const Device &device) const {
  Tasks tasks;
  for (const std::shared_ptr<Task> &task : llvm::make_second_range(pending))
    if (task->device == &device)
      tasks.push_back(task);
  return tasks;
}

void Scheduler::dropPending(const Device &device) {
  for (const std::shared_ptr<Task> &task : getPending(device))
    finish(*task);
}

} // namespace vmesh::emu
