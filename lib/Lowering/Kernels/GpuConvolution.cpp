//===- GpuConvolution.cpp - A convolution, or one of its gradients, as a call of cuDNN ===//

#include "Routine.h"
#include "Targets.h"
#include "vmesh/Dialect/VMesh/IR/ConvolutionOps.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

namespace vmesh {
namespace {

/// What the three ops share. Tensor cores want the channels last.
class SlidingProduct {
public:
  explicit SlidingProduct(Operation *op) : op(op), sliding({}, {}, {}, {}) {
    TypeSwitch<Operation *>(op)
        .Case<ConvolutionOp, ConvolutionInputGradOp, ConvolutionWeightGradOp>([&](auto own) {
          sliding = own.getSliding();
          einsum = Einsum::parse(own.getEquation());
        });
    roles = isa<ConvolutionOp>(op)            ? std::array{Image, Weight, Output}
            : isa<ConvolutionInputGradOp>(op) ? std::array{Output, Weight, Image}
                                              : std::array{Image, Output, Weight};
    for (auto [role, tensor, own] :
         llvm::zip_equal(roles, llvm::concat<Value>(op->getOperands(), op->getResults()),
                         std::array{einsum.lhs, einsum.rhs, einsum.result})) {
      tensors[role] = tensor;
      letters[role] = own;
    }
    auto within = [&](Role first, Role second, bool isInThird) {
      return filterLetters(letters[first], [&](char letter) {
        return StringRef(letters[second]).contains(letter) &&
               StringRef(letters[Image + Weight + Output - first - second]).contains(letter) ==
                   isInThird;
      });
    };
    groups = within(Image, Weight, true);
    channels = within(Image, Weight, false);
    batch = within(Image, Output, false);
    filters = within(Weight, Output, false);
  }

  Fit fit() const {
    constexpr int64_t kManyGroups = 32;
    constexpr double kLeastFlops = 1 << 17;
    Type element = getElementType(op->getOperand(0));
    if (!(element.isF32() || isHalfWidthFloat(element)) || sliding.getNdim() > 3 ||
        *llvm::min_element(sliding.padding) < 0 ||
        letters[Image].size() != (groups + channels + batch).size() ||
        letters[Weight].size() != (groups + channels + filters).size() ||
        letters[Output].size() != (groups + batch + filters).size())
      return Fit::Impossible;
    // These two are batches of matrix products with little or nothing to unfold.
    bool isProduct = sliding.isPointwise() || (roles[2] == Weight && count(Image, batch) == 1 &&
                                               count(Image, groups) >= kManyGroups);
    if (!isProduct && getFlops() >= kLeastFlops)
      return Fit::Better;
    // The library would round the sums.
    return element.isF32() ? Fit::Possible : Fit::Impossible;
  }

  void build() {
    Builder b(op->getLoc(), op);
    // It takes no fewer than two dims that slide.
    int64_t ndim = std::max<int64_t>(sliding.getNdim(), 2);
    std::array lists = {sliding.strides, sliding.padding, sliding.dilations};
    SmallVector<double> options;
    for (auto [list, plain] : llvm::zip_equal(lists, std::array{1, 0, 1})) {
      list.insert(list.begin(), ndim - sliding.getNdim(), plain);
      options.append(list.begin(), list.end());
    }
    std::string places = std::string("xyz").substr(0, ndim);
    const std::array<std::string, 3> named = {"ngc", "goc", "ngo"},
                                     laid = {"n" + places + "gc", "go" + places + "c",
                                             "n" + places + "go"};
    auto define = [&](ArrayRef<Expr> own) -> Exprs {
      Role last = roles[2];
      OpRebuild copy{
          b, {}, {RankedTensorType::get(getNamedShape(last, ndim), getElementType(tensors[last]))}};
      for (auto [x, role] : llvm::zip(own, roles))
        copy.operands.push_back(reorder(x, laid[role], named[role] + places));
      Operation *product = copy.clone(op);
      product->setAttr(
          "equation", b.getStringAttr(Einsum{named[roles[0]], named[roles[1]], named[last]}.str()));
      for (auto [name, list] :
           llvm::zip_equal(std::array{"strides", "padding", "dilations"}, lists))
        product->setAttr(name, b.getDenseI64ArrayAttr(list));
      return {reorder(Expr(b, product->getResult(0)), named[last] + places, laid[last])
                  .cast(own[0].element())};
    };

    // No einsum has digits.
    std::string own = std::string("012").substr(0, sliding.getNdim());
    Exprs operands;
    for (Role role : {roles[0], roles[1]}) {
      Expr x = reorder(Expr(b, tensors[role]), letters[role] + own,
                       llvm::join(getParts(role), "") + own);
      operands.push_back(
          reorder(x.reshape(getNamedShape(role, ndim)), named[role] + places, laid[role]));
    }
    Role last = roles[2];
    Expr result =
        callRoutine(op->getName().stripDialect(), options, getFlops(), operands, define)[0];
    std::string order = llvm::join(getParts(last), "") + own;
    auto shape = llvm::map_to_vector(locateLetters(order, letters[last] + own),
                                     [&](int64_t dim) { return getShape(tensors[last])[dim]; });
    result = reorder(result, laid[last], named[last] + places).reshape(shape);
    tensors[last].replaceAllUsesWith(reorder(result, order, letters[last] + own).widen());
  }

private:
  enum Role : uint8_t { Image, Weight, Output };

  std::array<std::string, 3> getParts(Role role) const {
    if (role == Weight)
      return {groups, filters, channels};
    return {batch, groups, role == Image ? channels : filters};
  }

  int64_t count(Role role, StringRef part) const {
    int64_t product = 1;
    for (int64_t dim : locateLetters(part, letters[role]))
      product *= getShape(tensors[role])[dim];
    return product;
  }

  /// A dim for each of its parts, and then `ndim` that slide.
  SmallVector<int64_t> getNamedShape(Role role, int64_t ndim) const {
    SmallVector<int64_t> shape;
    for (const std::string &part : getParts(role))
      shape.push_back(count(role, part));
    shape.append(ndim - sliding.getNdim(), 1);
    llvm::append_range(shape, getShape(tensors[role]).take_back(sliding.getNdim()));
    return shape;
  }

  double getFlops() const {
    return countFlops({2, getNumElements(tensors[Output]), count(Image, channels),
                       countElements(sliding.window)});
  }

  Operation *op;
  Sliding sliding;
  Einsum einsum;
  /// Of the two operands and the result.
  std::array<Role, 3> roles{};
  /// By role.
  std::array<Value, 3> tensors;
  std::array<std::string, 3> letters;
  std::string batch, groups, channels, filters;
};

} // namespace

const TargetKernel kGpuConvolution = {
    [](Operation *op) { return SlidingProduct(op).fit(); },
    [](Operation *op, function_ref<bool(Value)>) { SlidingProduct(op).build(); }};

} // namespace vmesh
