//===- Accuracy.h - Where a sum that is taken from its factors may be wrong ===//

#pragma once

#include "Evaluation.h"

namespace vmesh::algebra {

/// Whether the terms are the very products that the program adds, in another order.
bool onlyReorders(const Polynomial &polynomial);

struct Verdict {
  /// Booleans, with some of the result's indices: true where it must be computed as it is written.
  SmallVector<Atom> doubts;
  /// Booleans in the result's shape: true where other sums of the same products must be so too.
  Value cancelled;
};

/// Builds the checks of what `evaluate` has given.
Verdict judge(Builder &b, const Polynomial &polynomial, const Evaluation &evaluation);

} // namespace vmesh::algebra
