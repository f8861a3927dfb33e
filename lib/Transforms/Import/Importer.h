//===- Importer.h - What the rules of --vmesh-import work with ------------===//
//
// A rule builds the vmesh ops for one upstream op. That op stays as it was written until its whole
// function is done, so a rule may use its typed accessors, and match its operands as constants.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/TensorExpr.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/StringMap.h"

#include <functional>

namespace vmesh::upstream {

class Importer;
using Exprs = SmallVector<Expr, 2>;
/// What stands for the results of an op, or a failure that has been reported.
using Imported = FailureOr<Exprs>;

class RuleTable {
public:
  using Rule = std::function<Imported(Importer &, Operation *, ArrayRef<Expr> operands)>;

  template <typename Op>
  void add(Imported (*rule)(Importer &, Op, ArrayRef<Expr>)) {
    rules[Op::getOperationName()] = [rule](Importer &importer, Operation *op, ArrayRef<Expr> x) {
      return rule(importer, cast<Op>(op), x);
    };
  }
  template <typename... Ops>
  void add(const Rule &rule) {
    ((rules[Ops::getOperationName()] = rule), ...);
  }
  /// The rule for every op of `dialect` that has none of its own.
  void addDefault(StringRef dialect, const Rule &rule) { rules[dialect] = rule; }

  /// Null for an op of a dialect that is not imported.
  const Rule *lookup(Operation *op) const;

private:
  llvm::StringMap<Rule> rules;
};

/// The rule for an op that cannot be imported. `advice` says what to write in its place.
RuleTable::Rule refuse(StringLiteral advice);

void addArithRules(RuleTable &rules);
void addMathRules(RuleTable &rules);
void addTensorRules(RuleTable &rules);
void addLinalgRules(RuleTable &rules);
void addScfRules(RuleTable &rules);

/// A scalar's type as a rank-0 tensor, and `index` as i64. Other types stay.
Type importType(Type type);
/// The element type that stands for that of `original`, a scalar or a tensor.
Type importElementType(Value original);

/// Imports one function.
class Importer {
public:
  Importer(const RuleTable &rules, MLIRContext *context)
      : rules(rules), builder(UnknownLoc::get(context), context) {}

  LogicalResult importFunction(func::FuncOp function);

  Builder &getBuilder() { return builder; }
  /// What stands for a value of the program as it was written.
  Expr get(Value original) { return {builder, imported.lookupOrDefault(original)}; }
  /// Runs the rule of `op`. An elementwise rule also takes whole tensors in place of scalars.
  Imported apply(Operation *op, ArrayRef<Expr> operands);
  /// Imports a copy of `block` where the builder stands. Gives its terminator's operands.
  Imported inlineCopy(Block &block, ValueRange arguments);

private:
  LogicalResult importOps(ArrayRef<Operation *> ops);
  LogicalResult importRegion(Region &region);
  LogicalResult replace(Operation *op);
  LogicalResult keep(Operation *op);
  LogicalResult leaveAlone(Operation *op);
  void retype(ValueRange values);

  const RuleTable &rules;
  Builder builder;
  IRMapping imported;
  SmallVector<Operation *> replaced;
  int64_t depth = 0;
};

/// Upstream's integers have no sign until an op gives them one. Both of these widen an i1, whose
/// arithmetic in vmesh is that of booleans.
Expr asSigned(Expr bits);
Expr asUnsigned(Expr bits);
/// The low bits of `integer`, as the type `element`.
Expr wrap(Expr integer, Type element);

/// A scalar constant of arith, in the form that vmesh.full and vmesh.pad take.
Attribute toNumber(Attribute constant);

/// Stops the run unless `condition` holds, with a message that starts with the name of `op`.
void emitCheck(Operation *op, Expr condition, Expr witness, const Twine &message);

/// The elements of `table` at `coordinates`, which broadcast and are checked on behalf of `op`.
Expr readAt(Operation *op, Expr table, ArrayRef<Expr> coordinates);
/// `size` elements of `dim`, `step` apart. They must lie within it.
Expr slice(Expr x, int64_t dim, int64_t start, int64_t size, int64_t step);

inline Expr zeros(Builder &b, ArrayRef<int64_t> shape, Type element) {
  return Expr::full(b, shape, element, b.getI64IntegerAttr(0));
}
inline Expr isNaN(Expr x) { return x.compare(Predicate::Ne, x); }

} // namespace vmesh::upstream
