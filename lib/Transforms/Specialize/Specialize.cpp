//===- Specialize.cpp - Give every `?` its size ---------------------------===//
//
// Before: any module that verifies.
// After:  the function, and the black boxes that it calls, have no `?`.
//
// 1. Inline calls, since each may have other sizes.
// 2. Note each op's signature while it still has its `?`s. A size of one would read as a broadcast.
// 3. Let sizes flow forwards, until nothing changes. Then let them flow both ways, so that a
//    factory gets its size from its users.
// 4. Verify, which finds the sizes that do not agree.
//
//===----------------------------------------------------------------------===//

#include "vmesh/Transforms/Specialize/Specialize.h"

#include "UpstreamSizes.h"
#include "vmesh/Dialect/VMesh/IR/MappingOps.h"
#include "vmesh/Passes.h"
#include "vmesh/Transforms/Inline/InlineCalls.h"

#include "mlir/IR/Verifier.h"

namespace vmesh {

#define GEN_PASS_DEF_SPECIALIZEPASS
#include "vmesh/Passes.h.inc"

namespace {

/// The copies of black boxes that have been made for some types of operands.
struct BlackBoxes {
  explicit BlackBoxes(ModuleOp module) : symbols(module) {}

  SymbolTable symbols;
  DenseMap<std::pair<Operation *, Type>, func::FuncOp> copies;
};

class Specializer : SizeInference {
public:
  Specializer(func::FuncOp function, BlackBoxes &boxes) : function(function), boxes(boxes) {}

  LogicalResult run(ArrayRef<Shape> argumentShapes) {
    function.getBody().walk([&](SignatureOpInterface op) {
      if (hasUnknownSize(op))
        signatures[op] = op.getSignature();
    });
    current = function;
    for (auto [argument, shape] : llvm::zip(function.getArguments(), argumentShapes))
      for (auto [dim, size] : llvm::enumerate(shape))
        give(argument, dim, size);
    for (bool mayGoBack : {false, true})
      for (isBackwards = mayGoBack, changed = true; !hasFailed && std::exchange(changed, false);)
        sweep();
    if (hasFailed)
      return failure();

    Block &body = function.front();
    SmallVector<Type> results(function.getResultTypes());
    for (auto [declared, given] : llvm::zip_equal(results, body.getTerminator()->getOperandTypes()))
      declared = hasUnknownSize(declared) && mayBeSameTensor(declared, given) ? given : declared;
    function.setType(FunctionType::get(function.getContext(), body.getArgumentTypes(), results));
    if (failed(verify(function)))
      return failure();
    if (Operation *unsized = findUnsized(function))
      return unsized->emitOpError() << "has a '?' whose size does not follow from those of the "
                                       "arguments; write the size";
    return success();
  }

private:
  static Operation *getOwner(Value value) {
    return isa<OpResult>(value) ? value.getDefiningOp() : value.getParentBlock()->getParentOp();
  }

  void give(Value tensor, int64_t dim, int64_t size) override {
    Operation *owner = getOwner(tensor);
    if (hasFailed || !isKnown(size) || isKnown(getShape(tensor)[dim]) ||
        (owner != current && (!isBackwards || hasSizesAsOperands(owner))))
      return;
    SmallVector<int64_t> shape(getShape(tensor));
    shape[dim] = size;
    hasFailed = failed(verifyTensorLimits([&] { return owner->emitOpError(); }, shape,
                                          IntegerType::get(owner->getContext(), 1)));
    if (hasFailed)
      return;
    Type sized = RankedTensorType::get(shape, getElementType(tensor));
    if (auto sharded = dyn_cast<ShardedTensorType>(tensor.getType()))
      sized = ShardedTensorType::get(sized, sharded.getMesh(), sharded.getPlacements());
    tensor.setType(sized);
    changed = true;
  }

  /// Visits an op before its regions and after them.
  void sweep() {
    function->walk([&](Operation *op, const WalkStage &stage) {
      if (stage.isBeforeAllRegions() || stage.isAfterAllRegions())
        infer(op);
    });
  }

  void infer(Operation *op) {
    current = op;
    if (auto signature = signatures.find(op); signature != signatures.end()) {
      inferFromFactors(op, signature->second);
      if (Attribute channel = signature->second.channel)
        inferFromChannel(op, channel);
    }
    if (auto sized = dyn_cast<SizeOpInterface>(op))
      sized.inferSizes(*this);
    if (auto control = dyn_cast<ControlOpInterface>(op))
      for (const Tie &tied : control.getTies())
        for (OpOperand *source : tied.sources)
          for (Value target : tied.targets)
            tie(source->get(), target);
    if (auto call = dyn_cast<CustomCallOp>(op))
      inferFromCallee(call);
    if (isa<func::ReturnOp>(op))
      giveShapes(op->getOperands(), function.getResultTypes());
    inferUpstreamSizes(op, *this);
  }

  /// A receive has the size of the last send on its channel.
  void inferFromChannel(Operation *op, Attribute channel) {
    if (op->getNumResults() == 0)
      lastSent[channel] = op->getOperand(0);
    else if (Value sent = lastSent.lookup(channel))
      tie(sent, op->getResult(0));
  }

  void giveShapes(ValueRange values, TypeRange types) {
    for (auto [value, type] : llvm::zip_equal(values, types))
      if (hasUnknownSize(value.getType()))
        for (auto [dim, size] : llvm::enumerate(cast<ShapedType>(type).getShape()))
          give(value, dim, size);
  }

  void inferFromFactors(Operation *op, const Signature &signature) {
    auto forEachDim = [&](function_ref<void(Value, int64_t dim, unsigned factor)> visit) {
      for (auto [value, dims] :
           llvm::zip_equal(llvm::concat<Value>(op->getOperands(), op->getResults()),
                           llvm::concat<const DimFactors>(signature.operands, signature.results)))
        for (auto [dim, factor] : llvm::enumerate(dims))
          if (!signature.factors[factor].variesInSize)
            visit(value, dim, factor);
    };
    // A one may be stretched to meet any other size.
    SmallVector<int64_t> sizes(signature.factors.size(), ShapedType::kDynamic);
    forEachDim([&](Value value, int64_t dim, unsigned factor) {
      if (int64_t size = getShape(value)[dim];
          isKnown(size) && (!isKnown(sizes[factor]) || sizes[factor] == 1))
        sizes[factor] = size;
    });
    forEachDim([&](Value value, int64_t dim, unsigned factor) { give(value, dim, sizes[factor]); });
  }

  /// A callee with no body keeps its `?`s, and is told the sizes when it is called.
  void inferFromCallee(CustomCallOp call) {
    auto callee = boxes.symbols.lookup<func::FuncOp>(call.getCallee());
    auto operands = llvm::map_to_vector(call.getOperandTypes(),
                                        [](Type type) -> Type { return dropPlacements(type); });
    if (!callee.isExternal() && !sizedCallees.contains(call) &&
        llvm::none_of(operands, [](Type type) { return hasUnknownSize(type); })) {
      sizedCallees.insert(call);
      if (findUnsized(callee))
        callee = getCopy(callee, operands);
      call.setCallee(callee.getSymName());
    }
    giveShapes(call.getResults(), callee.getResultTypes());
  }

  func::FuncOp getCopy(func::FuncOp callee, ArrayRef<Type> operands) {
    std::pair<Operation *, Type> key(callee, FunctionType::get(callee.getContext(), operands, {}));
    if (func::FuncOp known = boxes.copies.lookup(key))
      return known;
    func::FuncOp copy = boxes.copies[key] = callee.clone();
    copy.setPrivate();
    boxes.symbols.insert(copy);
    auto shapes = llvm::map_to_vector(
        operands, [](Type type) { return cast<ShapedType>(type).getShape().vec(); });
    hasFailed = hasFailed || failed(Specializer(copy, boxes).run(shapes));
    return copy;
  }

  func::FuncOp function;
  BlackBoxes &boxes;
  DenseMap<Operation *, Signature> signatures;
  DenseSet<Operation *> sizedCallees;
  DenseMap<Attribute, Value> lastSent;
  /// Going forwards, an op sizes only its own results and the arguments of its regions.
  Operation *current = nullptr;
  bool isBackwards = false, changed = false, hasFailed = false;
};

} // namespace

static LogicalResult checkShapes(func::FuncOp function, ArrayRef<Shape> shapes) {
  if (!shapes.empty() && shapes.size() != function.getNumArguments())
    return function.emitOpError() << "takes " << function.getNumArguments()
                                  << " argument(s), but got " << shapes.size() << " shape(s)";
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes())) {
    if (shapes.empty() && hasUnknownSize(type))
      return function.emitOpError()
             << "has a '?' in argument #" << index << ", so it needs the shapes of its arguments";
    auto tensor = dyn_cast<ShapedType>(type);
    ArrayRef<int64_t> declared =
        tensor && tensor.hasRank() ? tensor.getShape() : ArrayRef<int64_t>();
    if (!shapes.empty() && !llvm::equal(declared, shapes[index], mayBeEqual))
      return function.emitOpError() << "takes " << type << " as argument #" << index
                                    << ", but got the shape [" << ArrayRef(shapes[index]) << "]";
  }
  return success();
}

LogicalResult specialize(func::FuncOp function, ArrayRef<Shape> argumentShapes) {
  auto module = function->getParentOfType<ModuleOp>();
  if (!findUnsized(module))
    return success();
  function.setPublic();
  if (failed(checkShapes(function, argumentShapes)) || failed(inlineCalls(module)))
    return failure();
  if (!function.getBody().hasOneBlock())
    return function.emitOpError() << "has several blocks, and vmesh compiles only one";
  BlackBoxes boxes(module);
  // The second inlining drops the black boxes that have been copied.
  return failure(failed(Specializer(function, boxes).run(argumentShapes)) ||
                 failed(inlineCalls(module)));
}

FailureOr<std::vector<Shape>> parseShapes(ArrayRef<std::string> texts, Location loc) {
  std::vector<Shape> parsed;
  for (StringRef text : texts) {
    Shape &shape = parsed.emplace_back();
    for (StringRef size : llvm::split(text, 'x'))
      if (text != "scalar" && (size.getAsInteger(10, shape.emplace_back()) || shape.back() < 0))
        return emitError(loc) << "a shape is written as 4x8, or as 'scalar', and not as '" << text
                              << "'";
  }
  return parsed;
}

namespace {

struct SpecializePass : impl::SpecializePassBase<SpecializePass> {
  using Base::Base;

  LogicalResult run(ModuleOp module) {
    auto function = module.lookupSymbol<func::FuncOp>(entry);
    if (!function || function.isExternal())
      return emitError(module.getLoc()) << "the module defines no function @" << entry;
    FailureOr<std::vector<Shape>> parsed = parseShapes(shapes, module.getLoc());
    return failed(parsed) ? failure() : specialize(function, *parsed);
  }

  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }
};

} // namespace
} // namespace vmesh
