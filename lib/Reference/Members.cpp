//===- Members.cpp - The members of a local_map, and their messages -------===//

#include "Members.h"

#include "vmesh/Base/Limits.h"

#include "llvm/Support/SaveAndRestore.h"
#include "llvm/Support/thread.h"

#include <deque>
#include <map>

namespace vmesh::reference {

/// As much as a main thread has, which the limit on the depth of calls counts on.
constexpr unsigned kStackBytes = 8 << 20;

namespace {
/// The members that have a group's axes among theirs, and differ only along the group's.
struct Group {
  AxisSet axesOfMembers, axes;
  int64_t firstRank;
  auto operator<=>(const Group &) const = default;
};

struct Meeting {
  /// Where the first to come is, and its number.
  GroupOpInterface op;
  int64_t host;
  Tensors inputs;
  int64_t numAbsent;
};

struct Channel {
  Group group;
  int64_t from, to, tag;
  auto operator<=>(const Channel &) const = default;
};

struct Message {
  GroupOpInterface sentBy;
  Tensor tensor;
};
} // namespace

struct World {
  MeshShape mesh;
  /// Those that have not finished, in the order in which they get their turns.
  SmallVector<Member *> members;
  std::map<Group, std::shared_ptr<Meeting>> meetings;
  std::map<Channel, std::deque<Message>> channels;
  bool stopped = false;
  /// Guards `running`.
  std::mutex mutex;
  Member *running = nullptr;

  Group getGroup(GroupOpInterface op, AxisSet axesOfMembers, int64_t rank) const {
    return {axesOfMembers, op.getAxisSet(), mesh.getGroup(rank, op.getAxisSet()).front()};
  }
};

//===----------------------------------------------------------------------===//
// Taking turns
//===----------------------------------------------------------------------===//

static LogicalResult checkAllReceived(const World &world) {
  for (const auto &[channel, messages] : world.channels)
    if (!messages.empty())
      return emitRunError(messages.front().sentBy)
             << "sends a message from member " << channel.from << " to member " << channel.to
             << " with tag " << channel.tag << ", which is never received";
  return success();
}

LogicalResult Member::runGroup(LocalMapOp map, Member *outer, Body body) {
  if (!outer) {
    World world{map.getMeshShape()};
    Member caller(world, /*axes=*/0, /*rank=*/0);
    world.members.push_back(&caller);
    return failed(runGroup(map, &caller, body)) ? failure() : checkAllReceived(world);
  }

  World &world = outer->world;
  if (outer->axes & map.getAxisSet())
    return emitRunError(map) << "names an axis that a 'vmesh.local_map' around it names too";
  AxisSet axes = outer->axes | map.getAxisSet();
  if (int64_t count = world.mesh.getGroupSize(axes); count > kMaxThreadRanks)
    return emitRunError(map) << "has " << count
                             << " members, and the reference interpreter runs at most "
                             << kMaxThreadRanks;

  std::vector<std::unique_ptr<Member>> group;
  std::vector<llvm::thread> threads;
  size_t numFinished = 0;
  for (int64_t rank : world.mesh.getGroup(outer->rank, map.getAxisSet())) {
    int64_t number = std::ssize(group);
    Member *member = group.emplace_back(new Member(world, axes, rank)).get();
    world.members.push_back(member);
    threads.emplace_back(std::optional(kStackBytes), [&, member, number] {
      member->awaitTurn();
      if (!world.stopped && failed(body(*member, number)))
        world.stopped = true;
      ++numFinished;
      llvm::erase(world.members, member);
      member->wakeNext();
    });
  }
  outer->sleepUntil([&] { return numFinished == group.size(); });
  for (llvm::thread &thread : threads)
    thread.join();
  return failure(world.stopped);
}

void Member::wakeNext() {
  auto findNext = [&] {
    return llvm::find_if(world.members,
                         [](Member *member) { return !member->canGoOn || member->canGoOn(); });
  };
  if (findNext() == world.members.end()) {
    reportDeadlock();
    world.stopped = true;
  }
  std::lock_guard lock(world.mutex);
  world.running = *findNext();
  world.running->turn.notify_one();
}

void Member::awaitTurn() {
  std::unique_lock lock(world.mutex);
  turn.wait(lock, [&] { return world.running == this; });
}

void Member::sleepUntil(function_ref<bool()> condition) {
  llvm::SaveAndRestore asleep(canGoOn, condition);
  wakeNext();
  awaitTurn();
}

LogicalResult Member::waitAt(GroupOpInterface op, function_ref<bool()> condition) {
  llvm::SaveAndRestore waiting(waitingAt, op);
  if (!condition())
    sleepUntil([&] { return world.stopped || condition(); });
  return failure(world.stopped);
}

void Member::reportDeadlock() const {
  std::optional<InFlightDiagnostic> diag;
  DenseSet<Operation *> named;
  for (const Member *member : world.members) {
    GroupOpInterface op = member->waitingAt;
    if (!op || !named.insert(op).second)
      continue;
    if (diag)
      diag->attachNote(op.getLoc()) << "member " << member->getNumber(op) << " waits here";
    else
      diag.emplace(emitRunError(op) << "is in a deadlock: member " << member->getNumber(op)
                                    << " waits here, and every other waits too or has finished");
  }
}

//===----------------------------------------------------------------------===//
// Messages
//===----------------------------------------------------------------------===//

int64_t Member::getNumber(GroupOpInterface op) const {
  return world.mesh.getIndexInGroup(rank, op.getAxisSet());
}

/// Members may meet at different ops, such as one in each branch of an `if`.
static bool doTheSame(Operation *a, Operation *b) {
  auto getParameters = [](Operation *op) {
    NamedAttrList parameters(op->getAttrDictionary());
    parameters.erase("reason");
    return parameters;
  };
  if (a == b)
    return true;
  if (a->getName() != b->getName() || getParameters(a) != getParameters(b))
    return false;
  return llvm::equal(a->getOperandTypes(), b->getOperandTypes(),
                     [](Type x, Type y) { return dropPlacements(x) == dropPlacements(y); });
}

FailureOr<Tensors> Member::meet(GroupOpInterface op, const Tensor &input) {
  Group group = world.getGroup(op, axes, rank);
  int64_t number = getNumber(op), size = op.getGroupSize();
  std::shared_ptr<Meeting> &open = world.meetings[group];
  if (!open)
    open = std::make_shared<Meeting>(Meeting{op, number, Tensors(size), size});
  std::shared_ptr<Meeting> meeting = open;

  if (!doTheSame(op, meeting->op)) {
    InFlightDiagnostic diag = emitRunError(op)
                              << "on member " << number << " does not match the '"
                              << meeting->op->getName() << "' on member " << meeting->host;
    diag.attachNote(meeting->op.getLoc())
        << "member " << meeting->host
        << " waits here; all members must run the same collectives, in the same order";
    return diag;
  }
  meeting->inputs[number] = input;
  if (--meeting->numAbsent == 0)
    world.meetings.erase(group);
  if (failed(waitAt(op, [&] { return meeting->numAbsent == 0; })))
    return failure();
  return meeting->inputs;
}

static LogicalResult checkPeer(GroupOpInterface op, int64_t peer) {
  if (peer >= 0 && peer < op.getGroupSize())
    return success();
  return emitRunError(op) << "peer " << peer << " is not a member of a group of "
                          << op.getGroupSize();
}

LogicalResult Member::send(GroupOpInterface op, int64_t peer, int64_t tag, const Tensor &message) {
  if (failed(checkPeer(op, peer)))
    return failure();
  world.channels[{world.getGroup(op, axes, rank), getNumber(op), peer, tag}].push_back(
      {op, message});
  return success();
}

FailureOr<Tensor> Member::receive(GroupOpInterface op, int64_t peer, int64_t tag,
                                  const ArrayType &type) {
  if (failed(checkPeer(op, peer)))
    return failure();
  std::deque<Message> &messages =
      world.channels[{world.getGroup(op, axes, rank), peer, getNumber(op), tag}];
  if (failed(waitAt(op, [&] { return !messages.empty(); })))
    return failure();
  Message message = std::move(messages.front());
  messages.pop_front();
  if (message.tensor.getType() == type)
    return message.tensor;

  InFlightDiagnostic diag =
      emitRunError(op) << "expects a tensor<" << type.str() << ">, but the message from member "
                       << peer << " is a tensor<" << message.tensor.getType().str() << ">";
  diag.attachNote(message.sentBy.getLoc()) << "it was sent here";
  return diag;
}

} // namespace vmesh::reference
