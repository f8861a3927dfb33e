//===- Explanation.h - What a compiled function holds and sends -----------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"
#include "vmesh/Runtime/Program.h"

namespace vmesh {

struct Explanation {
  struct Collective {
    std::string kind;
    std::vector<std::string> axes;
    /// One rank's input.
    ArrayType input;
    std::string location, reason;
  };
  /// A call of a black box.
  struct Fallback {
    std::string callee, location;
    /// The most examples that any rank runs. Outside a vmap, the whole tensors are the one example.
    int64_t examples = 1;
    bool isPerExample = false;
    /// Whether a loop repeats all that, as the one over a vmap's chunks does.
    bool isInLoop = false;

    std::string describeCalls() const;
  };

  std::string function;
  std::vector<std::string> axisNames;
  std::vector<Collective> collectives;
  std::vector<Fallback> fallbacks;
  rt::EntryType type;

  /// Fills in all but `type`, from one rank's program.
  void collect(Operation *perRankFunction);
  void printText(raw_ostream &out) const;
  void printHtml(raw_ostream &out) const;

private:
  std::string describeMesh() const;
  std::string describeMemory() const;
};

} // namespace vmesh
