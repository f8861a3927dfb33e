//===- Members.h - The members of a local_map, and their messages ---------===//
//
// Each member has a thread, to keep its place while it waits. Only one runs at a time, until it
// must wait, and then the first that can go on does. So a run is the same every time, only the turn
// needs a lock, and when no member can go on, that is a deadlock.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Evaluator.h"
#include "vmesh/Dialect/VMesh/IR/LocalOps.h"

#include <condition_variable>

namespace vmesh::reference {

/// What the members of a local_map and of the maps inside it share.
struct World;

/// One run of a local_map's region. It stands for all ranks that have its coordinates on the axes
/// of the maps around it.
class Member {
public:
  using Body = function_ref<LogicalResult(Member &, int64_t number)>;

  /// Runs `body` for each member of the group of `map`. `outer` is null unless the map is nested.
  /// Once one fails, the calls of the others fail too, with no second error.
  static LogicalResult runGroup(LocalMapOp map, Member *outer, Body body);

  AxisSet getAxes() const { return axes; }
  /// This member's number in the group of `op`.
  int64_t getNumber(GroupOpInterface op) const;

  /// Waits until the whole group has come to an op like `op`, and gives the input of each member.
  FailureOr<Tensors> meet(GroupOpInterface op, const Tensor &input);
  LogicalResult send(GroupOpInterface op, int64_t peer, int64_t tag, const Tensor &message);
  FailureOr<Tensor> receive(GroupOpInterface op, int64_t peer, int64_t tag, const ArrayType &type);

private:
  Member(World &world, AxisSet axes, int64_t rank) : world(world), axes(axes), rank(rank) {}

  /// Lets the others run until `condition` holds or one of them fails.
  LogicalResult waitAt(GroupOpInterface op, function_ref<bool()> condition);
  void sleepUntil(function_ref<bool()> condition);
  void wakeNext();
  void awaitTurn();
  void reportDeadlock() const;

  World &world;
  AxisSet axes;
  /// The first of the ranks that this member stands for.
  int64_t rank;

  std::condition_variable turn;
  /// Null if the member has not waited yet.
  function_ref<bool()> canGoOn;
  /// Null unless the member waits at a comm op.
  GroupOpInterface waitingAt;
};

} // namespace vmesh::reference
