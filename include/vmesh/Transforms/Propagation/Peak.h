//===- Peak.h - What a global program holds at its fullest ----------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

namespace vmesh {

/// A guess from before fusion, with every tensor whole.
struct Peak {
  explicit Peak(func::FuncOp function);

  /// Whether it is live at the peak, or so large that it could make another.
  bool counts(Value value) const;

  double bytes = 0;

private:
  DenseSet<Value> live;
};

} // namespace vmesh
