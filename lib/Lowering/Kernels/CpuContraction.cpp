//===- CpuContraction.cpp - A contraction, with the ops that feed and follow it ===//
//
// The kernel packs its operands a block at a time, and stores each sum once. So it can read through
// views, such as a transpose or a convolution's windows, do elementwise ops as it packs, and do
// others as it stores. Each of the three becomes a region of a kernel.contract.
//
//===----------------------------------------------------------------------===//

#include "MatmulLayout.h"
#include "OnBuffers.h"
#include "vmesh/Dialect/VMesh/IR/FactoryOps.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"
#include "vmesh/Lowering/Fusion/FusionPlan.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace vmesh {
namespace {

/// Elementwise ops on views, all of one shape.
struct Term {
  Type element;
  /// At most one of these is set. With none, it is the contraction's sum.
  std::optional<View> view;
  Attribute number;
  ElementwiseOpInterface op;
  std::vector<Term> operands;

  static Term of(const View &view) { return {getElementType(view.base), view}; }

  /// In the order in which `emit` reads them.
  SmallVector<View *> listViews() {
    SmallVector<View *> views;
    if (view)
      views.push_back(&*view);
    for (Term &operand : operands)
      views.append(operand.listViews());
    return views;
  }

  /// Whether they are the same function of their views.
  bool isAlike(const Term &other) const {
    return element == other.element && number == other.number && op == other.op &&
           view.has_value() == other.view.has_value() &&
           llvm::equal(operands, other.operands, std::mem_fn(&Term::isAlike));
  }

  /// Adds an argument to the region that is being built for each view.
  Value emit(Builder &b, Value sum) {
    if (view)
      return scalar::fromStorage(
          b, b.getInsertionBlock()->addArgument(scalar::getStorageType(element), b.getLoc()),
          element);
    if (!op)
      return number ? scalar::constant(b, element, number) : sum;
    auto values =
        llvm::map_to_vector(operands, [&](Term &operand) { return operand.emit(b, sum); });
    return scalar::round(b, op.computeScalar(b, values), element);
  }
};

class Fuser {
public:
  Fuser(ContractOp op, function_ref<bool(Value)> isStoredAnyway)
      : layout(MatmulLayout::arrange(op)), product(op), isStoredAnyway(isStoredAnyway) {}

  void build() {
    Value result = product;
    std::array<Term, 3> terms = {describeOperand(0), describeOperand(1)};
    bool isHalved = repaysMirroring(terms[0], terms[1]);
    terms[2] = describeResult(result, /*mayReadOthers=*/!isHalved);
    std::array<std::string, 3> letters = {layout.letters[0], layout.letters[1],
                                          product.getEinsum().result};
    Builder b(product.getLoc(), result.getDefiningOp());
    SmallVector<Value> inputs;
    SmallVector<Layout> layouts;
    for (auto [term, own] : llvm::zip_equal(terms, letters)) {
      for (View *view : term.listViews()) {
        inputs.push_back(view->base);
        layouts.push_back(view->forLoops(layout.getLoops(), own));
      }
    }
    layouts.push_back(View::of(result).forLoops(layout.getLoops(), letters[2]));

    result.replaceAllUsesWith(
        runOnBuffers(b, inputs, result.getType(), [&](ValueRange buffers) {
          size_t left = terms[0].listViews().size(), right = terms[1].listViews().size();
          auto op = kernel::ContractOp::create(
              b, buffers.take_front(left), buffers.slice(left, right),
              buffers.drop_front(left + right).drop_back(), buffers.back(), /*starts=*/nullptr,
              layout.sizes, layout.getCounts(), kernel::toAttribute(b.getContext(), layouts),
              /*accumulates=*/false, int64_t{0},
              getElementType(product).isF32() && llvm::all_of(layout.operands, holdsBf16),
              isHalved);
          for (auto [region, term] : llvm::zip_equal(op->getRegions(), terms)) {
            Block *body = b.createBlock(&region);
            bool isLast = &term == &terms.back();
            Value value = term.emit(
                b, isLast ? body->addArgument(getElementType(product), b.getLoc()) : Value());
            kernel::YieldOp::create(b, isLast ? scalar::toStorage(b, value, term.element) : value);
          }
          if (isHalved) {
            b.setInsertionPointAfter(op);
            mirror(b, buffers.back(), countIn(layout.rows));
          }
        }).front());
  }

private:
  static constexpr int kMostOps = 8;

  int64_t countIn(StringRef group) const {
    int64_t count = 1;
    for (char letter : group)
      count *= layout.sizes[layout.getLoops().find(letter)];
    return count;
  }

  /// Whether it is `x x^T`, and so large that half of it costs more than a transposed copy.
  bool repaysMirroring(Term &left, Term &right) const {
    constexpr int64_t kLeastSide = 32, kLeastDepth = 256;
    if (!left.isAlike(right) || countIn(layout.rows) < kLeastSide ||
        countIn(layout.depth) < kLeastDepth)
      return false;
    auto getSizes = [&](StringRef group) {
      return llvm::map_to_vector(group, [&](char letter) { return countIn({&letter, 1}); });
    };
    return getSizes(layout.rows) == getSizes(layout.columns) &&
           llvm::equal(left.listViews(), right.listViews(), [&](View *x, View *y) {
             return x->base == y->base &&
                    x->forLoops(layout.batch + layout.rows + layout.depth, layout.letters[0]) ==
                        y->forLoops(layout.batch + layout.columns + layout.depth,
                                    layout.letters[1]);
           });
  }

  /// Fills in what lies below the diagonals of square matrices.
  static void mirror(Builder &b, Value buffer, int64_t side) {
    std::array sizes = {getNumElements(buffer) / side / side, side, side};
    buildLoops(b, sizes, buffer, [&](ValueRange at, ValueRange own) {
      auto load = [&](Value position) {
        return kernel::LoadOp::create(b, getElementType(buffer), own[0], position);
      };
      Value here = scalar::linearize(b, at, sizes);
      Value above = load(scalar::linearize(b, {at[0], at[2], at[1]}, sizes)), old = load(here);
      Value isBelow = arith::CmpIOp::create(b, arith::CmpIPredicate::sgt, at[1], at[2]);
      kernel::StoreOp::create(b, /*combiner=*/nullptr,
                              arith::SelectOp::create(b, isBelow, above, old), own[0], here,
                              /*condition=*/nullptr);
    });
  }

  /// Whether reading `view` for each element of `whole` moves much less than that.
  static bool isSmall(const View &view, Value whole) {
    return 4 * getNumElements(view.base) <= getNumElements(whole);
  }

  static ElementwiseOpInterface getElementwise(Operation *op) {
    auto elementwise = dyn_cast_if_present<ElementwiseOpInterface>(op);
    auto isPlain = [](Value value) { return !isComplex(value); };
    return elementwise && isMemoryEffectFree(op) && llvm::all_of(op->getOperands(), isPlain) &&
                   isPlain(op->getResult(0))
               ? elementwise
               : nullptr;
  }

  /// Whether the last of the loops `group` has the stride `step`, in a tensor whose dims are
  /// `letters`.
  static bool hasStep(const View &view, StringRef group, StringRef letters, int64_t step) {
    return !group.empty() && view.forLoops(group.take_back(), letters).strides[0] == step;
  }

  Term describeView(Value value) {
    if (Attribute number = getSplat(value))
      return {getElementType(value), std::nullopt, number};
    return Term::of(View::find(value, isStoredAnyway));
  }

  /// An operand is packed more than once, so only cheap ops are done there, and only if that leaves
  /// nothing of their size to store.
  Term describeProducer(Value value, int &budget) {
    Operation *op = value.getDefiningOp();
    if (auto view = dyn_cast_if_present<ViewOpInterface>(op);
        view && getNumElements(value) == getNumElements(op->getOperand(0))) {
      Term inner = describeProducer(op->getOperand(0), budget);
      bool isStrided = inner.op && llvm::all_of(inner.listViews(), [&](View *each) {
                         std::optional<Layout> through = view.getLayout(each->layout);
                         each->layout = through.value_or(Layout());
                         return through.has_value();
                       });
      return isStrided ? inner : describeView(value);
    }
    ElementwiseOpInterface elementwise = getElementwise(op);
    if (!elementwise || cast<ElementalOpInterface>(op).getElementCost() != ElementCost::Cheap ||
        --budget < 0)
      return describeView(value);
    int64_t bytes = getByteWidth(getElementType(value));
    bool widens =
        op->getNumOperands() == 1 && getByteWidth(getElementType(op->getOperand(0))) < bytes;
    Term term{getElementType(value), std::nullopt, nullptr, elementwise};
    for (Value operand : op->getOperands())
      term.operands.push_back(describeProducer(operand, budget));
    auto large = llvm::filter_to_vector(term.listViews(),
                                        [&](View *view) { return !isSmall(*view, value); });
    bool gains = (value.hasOneUse() || widens) && large.size() == 1 &&
                 isStoredAnyway(large[0]->base) &&
                 getByteWidth(getElementType(large[0]->base)) <= bytes;
    return gains ? term : describeView(value);
  }

  Term describeOperand(size_t side) {
    Value value = layout.operands[side];
    int budget = kMostOps;
    Term term = describeProducer(value, budget);
    SmallVector<View *> views = term.listViews();
    if (views.empty())
      return Term::of(View::of(value));
    // Windows are read from a copy that is already wide, since few CPUs can mask a load of 16 bits.
    if (term.view && 2 * getNumElements(term.view->base) <= getNumElements(value)) {
      Builder b(product.getLoc(), product);
      return Term::of({Expr(b, term.view->base).widen(), term.view->layout});
    }
    // Elements that lie apart are better gathered once, into a copy.
    bool isInOrder = llvm::all_of(views, [&](View *view) {
      return isSmall(*view, value) || hasStep(*view, layout.depth, layout.letters[side], 1) ||
             hasStep(*view, side ? layout.columns : layout.rows, layout.letters[side], 1);
    });
    return isInOrder ? term : Term::of(View::of(value));
  }

  /// A value that may lie in a donated argument is left to a kernel that can compute it there.
  static bool mayBeDonated(Value value) {
    auto function = value.getDefiningOp()->getParentOfType<func::FuncOp>();
    return llvm::any_of(function.getArguments(), [&](BlockArgument argument) {
      return argument.getType() == value.getType() &&
             function.getArgAttr(argument.getArgNumber(), kDonateAttr);
    });
  }

  /// The kernel runs where its last op stood, and keeps its operands alive until then.
  bool isFar(Operation *user) const {
    int passed = 0;
    for (Operation *op = product->getNextNode(); op != user; op = op->getNextNode())
      if (isa<ContractOp>(op) && ++passed > FusionPlan::kMostPassed)
        return true;
    return false;
  }

  /// Takes in the ops that follow for as long as each is the only user of the last, and stores
  /// nothing more by it. Leaves `result` at the last one's.
  Term describeResult(Value &result, bool mayReadOthers) {
    std::string letters = product.getEinsum().result;
    Term term{getElementType(product)};
    for (int count = 0; count < kMostOps && result.hasOneUse(); ++count) {
      ElementwiseOpInterface user = getElementwise(*result.user_begin());
      if (!user || user->getBlock() != product->getBlock() || mayBeDonated(user->getResult(0)) ||
          isFar(user))
        break;
      Term next{getElementType(user->getResult(0)), std::nullopt, nullptr, user};
      bool gains = getByteWidth(next.element) <= getByteWidth(term.element);
      for (Value operand : user->getOperands()) {
        next.operands.push_back(operand == result ? term : describeView(operand));
        if (const std::optional<View> &view = next.operands.back().view)
          gains &= mayReadOthers && (isSmall(*view, result) || isStoredAnyway(view->base)) &&
                   (hasStep(*view, layout.columns, letters, 0) ||
                    hasStep(*view, layout.columns, letters, 1));
      }
      if (!gains)
        break;
      term = std::move(next);
      result = user->getResult(0);
    }
    return term;
  }

  MatmulLayout layout;
  ContractOp product;
  function_ref<bool(Value)> isStoredAnyway;
};

} // namespace

const TargetKernel kCpuContraction = {MatmulLayout::fit,
                                      [](Operation *op, function_ref<bool(Value)> isStoredAnyway) {
                                        Fuser(cast<ContractOp>(op), isStoredAnyway).build();
                                      }};

} // namespace vmesh
