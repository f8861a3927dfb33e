//===- Evaluator.h - The state of a run, and the table of ops -------------===//
//
// To add an op, write `evaluate(Evaluator &, TheOp)` in the file of its family, and add it to the
// table at the end of that file. The function finds the op's results allocated and zeroed, and
// fills them. It returns void, or LogicalResult if it can fail.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Tensor.h"

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"
#include "vmesh/Reference/Interpreter.h"

namespace vmesh::reference {

using Tensors = SmallVector<Tensor, 4>;

class Member;

class Evaluator {
public:
  explicit Evaluator(const Options &options) : options(options) {}
  /// For one member of a local_map, which sees the values of `outer`.
  Evaluator(const Evaluator &outer, Member &member);

  Tensor get(Value value) const { return values.lookup(value); }
  Tensors getAll(ValueRange range) const;
  void bind(ValueRange range, ArrayRef<Tensor> tensors);

  /// These give zeros, and report a failure at `op`.
  FailureOr<Tensor> allocate(Operation *op, ArrayType type);
  FailureOr<Tensor> allocate(Operation *op, Type type);
  LogicalResult allocateResults(Operation *op);

  /// Runs the one block of `region`, which sees the values around it, and gives what it yields.
  FailureOr<Tensors> runRegion(Region &region, ArrayRef<Tensor> arguments);
  FailureOr<Tensors> runFunction(func::FuncOp function, ArrayRef<Tensor> arguments);

  const Options &options;
  SymbolTableCollection symbols;
  /// The current example of each enclosing vmap with `randomness = different`, outermost first.
  SmallVector<int64_t> randomExamples;
  /// Null outside a local_map.
  Member *const member = nullptr;

private:
  LogicalResult runOp(Operation *op);
  void findLastUses(Block &block);

  /// For the whole run. Tensors subtract from it as they are destroyed.
  std::shared_ptr<int64_t> liveBytes = std::make_shared<int64_t>(0);
  DenseMap<Value, Tensor> values;
  /// The values of an op's block that nothing needs once the op has run.
  DenseMap<Operation *, SmallVector<Value, 2>> lastUses;
  DenseSet<Block *> analysedBlocks;
  int64_t depth = 0;
};

class OpTable {
public:
  using Handler = std::function<LogicalResult(Evaluator &, Operation *)>;

  template <typename OpTy, typename Fn>
  void add(Fn evaluate) {
    addUnallocated<OpTy>([evaluate](Evaluator &eval, OpTy op) {
      return failed(eval.allocateResults(op)) ? failure() : invoke(evaluate, eval, op);
    });
  }
  /// Picks the overload for `OpTy`.
  template <typename OpTy, typename Outcome>
  void add(Outcome (*evaluate)(Evaluator &, OpTy)) {
    add<OpTy>([evaluate](Evaluator &eval, OpTy op) { return evaluate(eval, op); });
  }

  /// For an op that binds its results itself, to tensors made elsewhere.
  template <typename OpTy, typename Fn>
  void addUnallocated(Fn evaluate) {
    handlers[OpTy::getOperationName()] = [evaluate](Evaluator &eval, Operation *op) {
      return invoke(evaluate, eval, cast<OpTy>(op));
    };
  }

  /// Null for an unknown op.
  const Handler *find(Operation *op) const {
    auto entry = handlers.find(op->getName().getStringRef());
    return entry == handlers.end() ? nullptr : &entry->second;
  }

private:
  template <typename Fn, typename OpTy>
  static LogicalResult invoke(const Fn &evaluate, Evaluator &eval, OpTy op) {
    if constexpr (std::is_void_v<decltype(evaluate(eval, op))>) {
      evaluate(eval, op);
      return success();
    } else {
      return evaluate(eval, op);
    }
  }

  llvm::StringMap<Handler> handlers;
};

/// Starts an error with the op's name: `'vmesh.embedding' `.
inline InFlightDiagnostic emitRunError(Operation *op) {
  return op->emitError() << "'" << op->getName() << "' ";
}

/// Of several bad indices this names the greatest, as `vmesh.check` does.
LogicalResult checkInRange(Operation *op, const Tensor &indices, int64_t size);

void addAttentionOps(OpTable &table);
void addControlOps(OpTable &table);
void addConvolutionOps(OpTable &table);
void addElementwiseOps(OpTable &table);
void addFactoryOps(OpTable &table);
void addFourierOps(OpTable &table);
void addIndexingOps(OpTable &table);
void addLocalOps(OpTable &table);
void addMappingOps(OpTable &table);
void addMatrixOps(OpTable &table);
void addNormalizationOps(OpTable &table);
void addOrderingOps(OpTable &table);
void addPoolingOps(OpTable &table);
void addRaggedOps(OpTable &table);
void addRandomOps(OpTable &table);
void addReductionOps(OpTable &table);
void addShapeOps(OpTable &table);
void addWindowOps(OpTable &table);

} // namespace vmesh::reference
