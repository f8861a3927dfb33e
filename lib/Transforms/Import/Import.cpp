//===- Import.cpp - Upstream's ops as vmesh ops ---------------------------===//
//
// Before: any module that verifies.
// After:  no op of arith, math, tensor, linalg or scf is left outside the kernels. A scalar is a
//         rank-0 tensor, and `index` is i64.
//
// 1. Find the functions that have such an op or such a type. The others are not touched.
// 2. In program order, build each upstream op's replacement by its rule, and point the ops that
//    stay at the new values.
// 3. Erase the upstream ops.
//
// This is not a dialect conversion, which would fold: the checks that come next must see the
// user's vmesh ops as they were written.
//
//===----------------------------------------------------------------------===//

#include "vmesh/Transforms/Import/Import.h"

#include "Importer.h"
#include "vmesh/Base/Limits.h"
#include "vmesh/Dialect/Kernel/IR/KernelOps.h"
#include "vmesh/Passes.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/SaveAndRestore.h"

namespace vmesh {

#define GEN_PASS_DEF_IMPORTPASS
#include "vmesh/Passes.h.inc"

namespace upstream {

const RuleTable::Rule *RuleTable::lookup(Operation *op) const {
  auto found = rules.find(op->getName().getStringRef());
  if (found == rules.end())
    found = rules.find(op->getName().getDialectNamespace());
  return found == rules.end() ? nullptr : &found->second;
}

RuleTable::Rule refuse(StringLiteral advice) {
  return [advice](Importer &, Operation *op, ArrayRef<Expr>) -> Imported {
    return op->emitOpError() << "cannot be imported; " << advice;
  };
}

static const RuleTable &getRules() {
  static const RuleTable table = [] {
    RuleTable rules;
    for (auto add : {addArithRules, addMathRules, addTensorRules, addLinalgRules, addScfRules})
      add(rules);
    return rules;
  }();
  return table;
}

//===----------------------------------------------------------------------===//
// Types
//===----------------------------------------------------------------------===//

Type importType(Type type) {
  if (type.isIntOrIndexOrFloat())
    type = RankedTensorType::get({}, type);
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (tensor && tensor.getElementType().isIndex())
    return tensor.clone(IntegerType::get(type.getContext(), 64));
  return type;
}

Type importElementType(Value original) {
  return getElementTypeOrSelf(importType(original.getType()));
}

static bool changes(TypeRange types) {
  return llvm::any_of(types, [](Type type) { return importType(type) != type; });
}

static void importSignature(func::FuncOp function) {
  function.setType(FunctionType::get(function.getContext(),
                                     llvm::map_to_vector(function.getArgumentTypes(), importType),
                                     llvm::map_to_vector(function.getResultTypes(), importType)));
}

static LogicalResult verifyImportable(Operation *op, TypeRange types) {
  for (Type type : types) {
    auto tensor = dyn_cast<ShapedType>(importType(type));
    if (!isa_and_present<RankedTensorType, ShardedTensorType>(tensor))
      return op->emitOpError() << "cannot be imported with the type " << type
                               << "; use a scalar or a ranked tensor";
    if (failed(verifyTensorLimits([&] { return op->emitOpError(); }, tensor.getShape(),
                                  tensor.getElementType())))
      return failure();
  }
  return success();
}

//===----------------------------------------------------------------------===//
// The walk
//===----------------------------------------------------------------------===//

LogicalResult Importer::importFunction(func::FuncOp function) {
  importSignature(function);
  if (failed(importRegion(function.getBody())))
    return failure();
  for (Operation *op : replaced)
    op->dropAllReferences();
  for (Operation *op : replaced)
    op->erase();
  return success();
}

LogicalResult Importer::importRegion(Region &region) {
  if (region.empty())
    return success();
  if (!region.hasOneBlock())
    return region.getParentOp()->emitOpError()
           << "has several blocks, and vmesh compiles only one; use scf.if and scf.while";
  auto ops = llvm::to_vector(llvm::make_pointer_range(region.front()));
  builder.setInsertionPointToStart(&region.front());
  retype(region.getArguments());
  return importOps(ops);
}

LogicalResult Importer::importOps(ArrayRef<Operation *> ops) {
  llvm::SaveAndRestore nested(depth, depth + 1);
  for (Operation *op : ops) {
    if (op->getNumRegions() > 0 && depth > kMaxRegionDepth)
      return op->emitOpError() << "nests regions more than " << kMaxRegionDepth << " deep";
    bool isKnown =
        isa<SignatureOpInterface>(op) ||
        llvm::is_contained({"vmesh", "comm", "func"}, op->getName().getDialectNamespace());
    if (failed(isKnown ? keep(op) : rules.lookup(op) ? replace(op) : leaveAlone(op)))
      return failure();
  }
  return success();
}

Imported Importer::apply(Operation *op, ArrayRef<Expr> operands) {
  if (failed(verifyImportable(op, op->getOperandTypes())) ||
      failed(verifyImportable(op, op->getResultTypes())))
    return failure();
  return (*rules.lookup(op))(*this, op, operands);
}

LogicalResult Importer::replace(Operation *op) {
  builder.setInsertionPoint(op);
  builder.setLoc(op->getLoc());
  Imported results =
      apply(op, llvm::map_to_vector<2>(op->getOperands(), [&](Value value) { return get(value); }));
  if (failed(results))
    return failure();
  for (auto [original, result] : llvm::zip_equal(op->getResults(), *results))
    imported.map(original, result.withType(importType(original.getType())));
  replaced.push_back(op);
  return success();
}

LogicalResult Importer::keep(Operation *op) {
  for (OpOperand &operand : op->getOpOperands())
    if (Value value = imported.lookupOrNull(operand.get()))
      operand.set(value);
  builder.setInsertionPointAfter(op);
  retype(op->getResults());
  // A declaration changes only for a caller here: those that kernels call take real scalars.
  if (auto call = dyn_cast<func::CallOp>(op)) {
    auto callee = SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(op, call.getCalleeAttr());
    if (callee && callee.isExternal())
      importSignature(callee);
  }
  return success(llvm::all_of(op->getRegions(),
                              [&](Region &region) { return succeeded(importRegion(region)); }));
}

/// An unknown op is for a later check to refuse, unless it would no longer verify by then.
LogicalResult Importer::leaveAlone(Operation *op) {
  bool usesScalars = changes(op->getResultTypes());
  op->walk([&](Operation *user) {
    for (OpOperand &operand : user->getOpOperands()) {
      Value value = imported.lookupOrDefault(operand.get());
      if (value.getType() == operand.get().getType())
        operand.set(value);
      else
        usesScalars = true;
    }
  });
  if (usesScalars)
    return op->emitOpError() << "has no signature, so vmesh cannot batch or shard it";
  return success();
}

/// Changes the types in place. The users get a stand-in of the old type, until their turn comes.
void Importer::retype(ValueRange values) {
  for (Value value : values) {
    Type type = value.getType();
    if (!changes(type))
      continue;
    auto standIn = UnrealizedConversionCastOp::create(builder, value.getLoc(), type, value);
    value.replaceAllUsesExcept(standIn.getResult(0), standIn);
    value.setType(importType(type));
    imported.map(standIn.getResult(0), value);
    replaced.push_back(standIn);
  }
}

Imported Importer::inlineCopy(Block &block, ValueRange arguments) {
  imported.map(block.getArguments(), arguments);
  IRMapping copied;
  SmallVector<Operation *> copies;
  for (Operation &op : block.without_terminator())
    copies.push_back(builder.clone(op, copied));

  OpBuilder::InsertionGuard guard(builder);
  Location loc = builder.getLoc();
  if (failed(importOps(copies)))
    return failure();
  builder.setLoc(loc);
  return llvm::map_to_vector<2>(block.getTerminator()->getOperands(),
                                [&](Value value) { return get(copied.lookupOrDefault(value)); });
}

static bool needsImport(func::FuncOp function) {
  if (function.isExternal() || isLowered(function))
    return false;
  if (changes(function.getArgumentTypes()))
    return true;
  WalkResult walked = function.walk([](Operation *op) {
    bool isDone = isa_and_present<VMeshDialect>(op->getDialect()) ||
                  (!changes(op->getResultTypes()) && !getRules().lookup(op));
    return isDone ? WalkResult::advance() : WalkResult::interrupt();
  });
  return walked.wasInterrupted();
}

} // namespace upstream

LogicalResult importUpstreamOps(ModuleOp module) {
  bool anyFailed = false;
  for (func::FuncOp function : module.getOps<func::FuncOp>()) {
    if (failed(verifySizesAreKnown(function))) {
      anyFailed = true;
      continue;
    }
    if (!upstream::needsImport(function))
      continue;
    module.getContext()->loadDialect<VMeshDialect>();
    upstream::Importer importer(upstream::getRules(), module.getContext());
    anyFailed |= failed(importer.importFunction(function));
  }
  return failure(anyFailed);
}

namespace {

struct ImportPass : impl::ImportPassBase<ImportPass> {
  void runOnOperation() override {
    if (failed(importUpstreamOps(getOperation())))
      signalPassFailure();
  }
};

} // namespace
} // namespace vmesh
