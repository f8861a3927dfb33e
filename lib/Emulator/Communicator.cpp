//===- Communicator.cpp - How the calls of NCCL's ranks meet --------------===//

#include "Communicator.h"

namespace vmesh::emu {

using Kind = Collective::Kind;

class GroupTask : public Task {
public:
  GroupTask(Machine &m, std::shared_ptr<Communicator> self, std::vector<Collective> calls)
      : m(m), self(std::move(self)), calls(std::move(calls)) {}

  void onSubmit() override;
  Step advance() override;
  Tasks getAwaited() const override;
  std::string describe() const override;
  void giveUp(const std::string &reason) override;
  std::string getHang() const override { return self->error.message; }

private:
  /// The ranks whose calls meet `call`, in the order that runCollective wants.
  std::vector<int> getRanks(const Collective &call) const;
  /// The call of `rank` that meets `call`, if it is running.
  Collective *findPartner(const Collective &call, int rank) const;
  /// The ranks for which an unfinished call waits.
  std::vector<int> getAbsentRanks() const;
  bool complete(Collective &call);
  Communicator &getMember(int rank) const { return *self->clique->members[rank]; }

  Machine &m;
  std::shared_ptr<Communicator> self;
  std::vector<Collective> calls;
  bool isRunning = false;
};

void Clique::failAll(const NcclFault &error) {
  for (const std::shared_ptr<Communicator> &member : members)
    if (member && !member->error)
      member->error = error;
}

/// The task that a communicator is running, or will run next.
static std::shared_ptr<GroupTask> getHead(Communicator &communicator) {
  while (!communicator.tasks.empty() && communicator.tasks.front()->isDone)
    communicator.tasks.pop_front();
  return communicator.tasks.empty() ? nullptr : communicator.tasks.front();
}

void GroupTask::onSubmit() {
  if (self->isAborted)
    return;
  if (getHead(*self))
    after.push_back(self->tasks.back());
  self->tasks.push_back(std::static_pointer_cast<GroupTask>(shared_from_this()));
  m.scheduler.wake();
}

std::vector<int> GroupTask::getRanks(const Collective &call) const {
  if (call.isPointToPoint())
    return call.kind == Kind::Send ? std::vector{self->rank, call.peer}
                                   : std::vector{call.peer, self->rank};
  std::vector<int> ranks(self->clique->members.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

Collective *GroupTask::findPartner(const Collective &call, int rank) const {
  Communicator &member = getMember(rank);
  std::shared_ptr<GroupTask> task = getHead(member);
  if (!task || !task->isRunning || member.isDead() || member.error)
    return nullptr;
  auto found = llvm::find_if(task->calls, [&](const Collective &other) {
    return !other.isDone && other.isPointToPoint() == call.isPointToPoint() &&
           (!call.isPointToPoint() || (other.kind != call.kind && other.peer == self->rank));
  });
  return found == task->calls.end() ? nullptr : &*found;
}

std::vector<int> GroupTask::getAbsentRanks() const {
  std::vector<int> absent;
  for (const Collective &call : calls)
    if (!call.isDone)
      for (int rank : call.isPointToPoint() ? std::vector{call.peer} : getRanks(call))
        if (!findPartner(call, rank))
          absent.push_back(rank);
  return absent;
}

bool GroupTask::complete(Collective &call) {
  std::vector<int> ranks = getRanks(call);
  std::vector<Collective *> meeting;
  for (auto [i, rank] : llvm::enumerate(ranks)) {
    bool isOwn = call.isPointToPoint() && (i == 0) == (call.kind == Kind::Send);
    meeting.push_back(isOwn ? &call : findPartner(call, rank));
  }
  for (auto [rank, other] : llvm::zip_equal(ranks, meeting))
    if (other && !call.matches(*other)) {
      self->clique->failAll(fail(ncclInvalidUsage, "mismatch: rank {0} calls {1}, and rank {2} {3}",
                                 self->rank, call.str(), rank, other->str()));
      return false;
    }
  if (llvm::is_contained(meeting, nullptr))
    return false;

  for (auto [rank, other] : llvm::zip_equal(ranks, meeting)) {
    Device &owner = *getMember(rank).device;
    if (std::string bad = other->findBadBuffer(m.memory, owner.number); !bad.empty()) {
      owner.fault = {CUDA_ERROR_ILLEGAL_ADDRESS, bad};
      return false;
    }
  }
  runCollective(meeting, m.memory);
  for (Collective *other : meeting) {
    other->isDone = true;
    ++m.counters.collectives;
    m.counters.collectiveBytes += other->outputBytes;
  }
  return true;
}

Task::Step GroupTask::advance() {
  auto isFinished = [](const Collective &call) { return call.isDone; };
  bool hasMoved = !std::exchange(isRunning, true);
  if (hasMoved)
    device->fault = m.strike(*device);
  for (Collective &call : calls) {
    // Collectives go in order, so only the first that is unfinished may look for its partners.
    if (!call.isDone && !self->isDead() && !self->error &&
        (call.isPointToPoint() || findPartner(call, self->rank) == &call))
      hasMoved |= complete(call);
  }
  if (self->isDead() || llvm::all_of(calls, isFinished))
    return Step::Done;
  if (!self->error)
    for (int rank : getAbsentRanks())
      if (getMember(rank).isDead())
        self->error = fail(ncclRemoteError, "{0}, and rank {1} has {2}", describe(), rank,
                           getMember(rank).isAborted ? "aborted" : "failed");
  return hasMoved ? Step::Moved : Step::Stuck;
}

Tasks GroupTask::getAwaited() const {
  Tasks awaited;
  if (!self->error)
    for (int rank : getAbsentRanks())
      if (std::shared_ptr<GroupTask> head = getHead(getMember(rank)))
        awaited.push_back(head);
  return awaited;
}

std::string GroupTask::describe() const {
  auto call = llvm::find_if(calls, [](const Collective &call) { return !call.isDone; });
  return llvm::formatv("rank {0} waits in {1}", self->rank, call->str());
}

void GroupTask::giveUp(const std::string &reason) {
  if (self->clique)
    self->clique->failAll({ncclInvalidUsage, reason});
}

Work makeGroupWork(Machine &m, std::shared_ptr<Communicator> communicator,
                   std::vector<Collective> calls) {
  return [&m, communicator = std::move(communicator), calls = std::move(calls)] {
    return std::make_shared<GroupTask>(m, communicator, calls);
  };
}

} // namespace vmesh::emu
