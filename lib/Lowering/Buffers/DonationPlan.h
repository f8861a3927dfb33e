//===- DonationPlan.h - Which values lie in a donated argument's buffer ---===//
//
// A run can stop between any two kernels, and its caller then sees that buffer as it is. So it
// holds only the argument's *versions*: its result, and the values that the function writes to it
// on the way. Those are the results of `assign` if the argument names its result, and otherwise the
// tables of the scatters that make the result.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "vmesh/Lowering/Fusion/FusionPlan.h"

namespace vmesh {

class DonationPlan {
public:
  /// Erases each `assign` that makes no difference, so this comes before fusion is planned.
  explicit DonationPlan(func::FuncOp function);

  /// Fills in what the rest return.
  void choose(const FusionPlan &fusion);

  ArrayRef<int64_t> getDonated() const { return donated; }
  /// For each result, the argument whose buffer holds it, or -1.
  ArrayRef<int64_t> getDonors() const { return donors; }
  /// The values that are computed in an argument's buffer, and that argument.
  const DenseMap<Value, BlockArgument> &getHomes() const { return homes; }

private:
  /// The result that the argument's attribute names.
  std::optional<int64_t> getNamedResult(int64_t argument) const;
  void noteAssignments();
  std::optional<int64_t> findResult(BlockArgument argument, const FusionPlan &fusion) const;
  bool fits(BlockArgument argument, int64_t result) const;
  bool isVersion(Value value, BlockArgument argument, Operation *user) const;
  bool place(Value last, BlockArgument argument, const FusionPlan &fusion);

  func::FuncOp function;
  Block &body;
  FunctionType globalType;
  /// A value, and the number of an argument to which it is assigned.
  DenseSet<std::pair<Value, int64_t>> assigned;
  SmallVector<int64_t> donated, donors;
  DenseMap<Value, BlockArgument> homes;
};

} // namespace vmesh
