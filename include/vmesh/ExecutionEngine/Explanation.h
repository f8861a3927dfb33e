//===- Explanation.h - What a compiled function holds and sends -----------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"
#include "vmesh/Runtime/Program.h"
#include "vmesh/Transforms/Placement/Hardware.h"

namespace vmesh {

struct Explanation {
  struct Collective {
    std::string kind;
    std::vector<std::string> axes;
    /// One rank's input.
    ArrayType input;
    std::string location, reason;
    /// How often a call runs it. A loop whose turns depend on data counts as one turn.
    double count = 1;
    /// By one rank, each time, in a ring.
    double sentBytes = 0, seconds = 0;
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

  /// The calls of a GPU's library that have one title.
  struct Routine {
    std::string title, op, library, location;
    double count = 0;

    /// What a report says until a run has shown more.
    std::string describePlan() const { return library + " if it will, or else generated code"; }
  };

  /// A kernel or a call of the runtime.
  struct Step {
    std::string name, location;
    double count, seconds;
    /// Of the temporaries that are live.
    int64_t bytes;
    /// A position in `collectives`, or -1.
    int64_t collective = -1;
  };

  std::string function;
  std::vector<std::string> axisNames, argumentNames;
  std::vector<Collective> collectives;
  std::vector<Fallback> fallbacks;
  std::vector<Routine> routines;
  std::vector<Step> steps;
  /// What is live at the peak, the largest first.
  std::vector<std::string> holdings;
  std::string peakLocation;
  double flops = 0, flopsAgain = 0, seconds = 0;
  rt::EntryType type;

  void collectFallbacks(Operation *perRankFunction);
  /// Fills in the rest but `type`, once the arena is planned. With `marks` it also puts a
  /// kernel.mark before each step, and one with no step at the end.
  void collect(func::FuncOp function, const Machine &machine, bool marks);
  /// In at most 120 lines.
  void printText(raw_ostream &out) const;
  void printHtml(raw_ostream &out) const;

private:
  /// Arguments or results that differ only in the numbers in their names.
  struct Tensors {
    std::string name;
    const rt::ShardedArrayType *type;
    int64_t count = 1;

    std::string getTitle() const {
      return count > 1 ? name + " (" + std::to_string(count) + " of them)" : name;
    }
  };
  /// Each stands alone if there are few. Otherwise a result that lies in an argument is left out.
  std::vector<Tensors> groupTensors() const;
  /// With their counts added up, and those that send the most first if there are many.
  std::vector<Collective> groupCollectives() const;
  std::vector<std::string> describeAxes() const;
  std::string describeMesh() const;
  std::string describeMemory() const;
  std::string describeWork() const;
};

} // namespace vmesh
