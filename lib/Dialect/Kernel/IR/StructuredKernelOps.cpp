//===- StructuredKernelOps.cpp - A target's own kernels for structured ops ===//

#include "vmesh/Dialect/Kernel/IR/StructuredKernelOps.h"

#include "KernelChecks.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#define GET_OP_CLASSES
#include "vmesh/Dialect/Kernel/IR/StructuredKernelOps.cpp.inc"

namespace vmesh::kernel {

void KernelDialect::addStructuredKernels() {
  addOperations<
#define GET_OP_LIST
#include "vmesh/Dialect/Kernel/IR/StructuredKernelOps.cpp.inc"
      >();
}

ArrayAttr toAttribute(MLIRContext *context, ArrayRef<Layout> layouts) {
  return ArrayAttr::get(context,
                        llvm::map_to_vector(layouts, [&](const Layout &layout) -> Attribute {
                          SmallVector<int64_t> numbers = {layout.offset};
                          numbers.append(layout.strides);
                          return DenseI64ArrayAttr::get(context, numbers);
                        }));
}

SmallVector<Layout> toLayouts(ArrayAttr attribute) {
  return llvm::map_to_vector(
      attribute.getAsRange<DenseI64ArrayAttr>(), [](ArrayRef<int64_t> numbers) {
        return Layout{numbers.front(), SmallVector<int64_t>(numbers.drop_front())};
      });
}

/// Checks that the first operands of `op` have a layout each, and stay within their buffers.
static LogicalResult verifyLayouts(Operation *op, ArrayAttr layouts, size_t count,
                                   ArrayRef<int64_t> sizes) {
  if (layouts.size() != count || llvm::any_of(sizes, [](int64_t size) { return size < 1; }) ||
      llvm::any_of(layouts.getAsRange<DenseI64ArrayAttr>(),
                   [&](ArrayRef<int64_t> numbers) { return numbers.size() != sizes.size() + 1; }))
    return op->emitOpError() << "needs loops that run at least once, and " << count
                             << " layouts, each an offset and a stride for every loop";
  for (auto [buffer, layout] : llvm::zip(op->getOperands(), toLayouts(layouts)))
    if (!staysWithin(buffer, sizes, layout.strides, layout.offset))
      return op->emitOpError() << "reaches past the end of a buffer";
  return success();
}

static SmallVector<Type> getElementTypes(ValueRange buffers) {
  return llvm::map_to_vector(buffers, [](Value buffer) { return getElementType(buffer); });
}

static bool isSumType(Type type) { return type.isF32() || type.isF64(); }

//===----------------------------------------------------------------------===//
// on_buffers
//===----------------------------------------------------------------------===//

LogicalResult OnBuffersOp::verifyRegions() {
  auto tensors = llvm::to_vector(llvm::concat<Type>(getOperandTypes(), getResultTypes()));
  if (failed(verifyTensorTypes(*this, tensors)))
    return failure();
  auto isHeldBy = [](Type tensor, Type buffer) { return getBufferType(tensor) == buffer; };
  if (!llvm::equal(tensors, getBody()->getArgumentTypes(), isHeldBy))
    return emitOpError() << "needs a region that takes the buffer of each tensor";
  for (Operation &op : *getBody())
    if (!isa<LoopsOp, MatmulOp, ContractOp, AttentionOp, FftOp, MatricesOp>(op))
      return op.emitOpError() << "is not a kernel";
  return success();
}

//===----------------------------------------------------------------------===//
// contract
//===----------------------------------------------------------------------===//

LogicalResult ContractOp::verifyRegions() {
  ArrayRef<int64_t> sizes = getSizes(), counts = getCounts();
  if (counts.size() != 4 || llvm::any_of(counts, [&](uint64_t n) { return n > sizes.size(); }) ||
      llvm::sum_of(counts) != std::ssize(sizes) || getLhs().empty() || getRhs().empty())
    return emitOpError()
           << "needs four counts that add up to its loops, and buffers for both sides";
  if (failed(verifyLayouts(*this, getLayouts(), getNumOperands() - (getStarts() ? 1 : 0), sizes)))
    return failure();
  if (!isCountable(sizes.drop_back(counts[Depth])) || !isCountable(sizes.take_back(counts[Depth])))
    return emitOpError() << "runs more than 2^56 times";
  if (getOutRegion().getNumArguments() == 0 || !isSumType(getSumType()))
    return emitOpError() << "needs a last region that takes a sum of f32 or f64";
  SmallVector<Type> finishing = {getSumType()};
  finishing.append(getElementTypes(getExtras()));
  if (failed(verifyFunction(getLhsRegion(), getElementTypes(getLhs()), getSumType())) ||
      failed(verifyFunction(getRhsRegion(), getElementTypes(getRhs()), getSumType())) ||
      failed(verifyFunction(getOutRegion(), finishing, getElementType(getOut()))))
    return failure();
  if ((getAccumulates() || getStarts()) && !storesSums())
    return emitOpError() << "must store its sums as they are, since it accumulates or is ragged";
  if ((getInBf16() && !getSumType().isF32()) || (getUpper() && (getAccumulates() || getStarts())))
    return emitOpError()
           << "can be in bf16 only with sums of f32, and upper only if it stores them";
  if (getStarts() &&
      (counts[Batch] != 1 || (getRagged() != Rows && getRagged() != Depth) ||
       counts[getRagged()] != 1 || !getElementType(getStarts()).isInteger(64) ||
       getNumElements(getStarts()) <= sizes[0] || (getRagged() == Depth && !getAccumulates())))
    return emitOpError() << "needs one batch loop, an i64 start for each matrix and one more, and "
                            "one ragged loop: of the rows, or of the depth if it accumulates";
  return success();
}

bool ContractOp::storesSums() {
  return getOutRegion().front().getTerminator()->getOperand(0) == getOutRegion().getArgument(0);
}

void ContractOp::fillPlainRegions(Type sum) {
  Builder b(getLoc(), getContext());
  auto convert = [&](Region &region, Type from, Type to) {
    Value x = b.createBlock(&region, {}, from, getLoc())->getArgument(0);
    if (from != to)
      x = to == sum ? Value(arith::ExtFOp::create(b, to, x)) : arith::TruncFOp::create(b, to, x);
    YieldOp::create(b, x);
  };
  convert(getLhsRegion(), getElementType(getLhs().front()), sum);
  convert(getRhsRegion(), getElementType(getRhs().front()), sum);
  convert(getOutRegion(), sum, getElementType(getOut()));
}

void ContractOp::replaceMatmuls(Operation *root) {
  root->walk([](MatmulOp op) {
    Layout out = Layout::rowMajor(op.getSizes().drop_back(op.getCounts()[Depth]));
    out.strides.resize(op.getSizes().size());
    ArrayAttr layouts = toAttribute(op.getContext(), {{0, SmallVector<int64_t>(op.getLhsStrides())},
                                                      {0, SmallVector<int64_t>(op.getRhsStrides())},
                                                      out});
    Builder b(op.getLoc(), op);
    ContractOp::create(b, op.getLhs(), op.getRhs(), ValueRange(), op.getOut(), nullptr,
                       op.getSizes(), op.getCounts(), layouts, /*accumulates=*/false, int64_t{0})
        .fillPlainRegions(getAccumulatorType(getElementType(op.getLhs())));
    op.erase();
  });
}

//===----------------------------------------------------------------------===//
// attention
//===----------------------------------------------------------------------===//

LogicalResult AttentionOp::verify() {
  if (getSizes().size() < 4 || getOutputs().size() != 3 ||
      !(getSaved().empty() || getSaved().size() == 4))
    return emitOpError() << "needs four sizes after the batch's, three outputs, and four saved "
                            "buffers or none";
  if (failed(verifyLayouts(*this, getLayouts(), getNumOperands() - 3, getSizes())))
    return failure();
  ArrayRef<int64_t> own = getSizes().take_back(4);
  int64_t queries = own[0], keys = own[1], width = own[2], valueWidth = own[3];
  if (!isCountable(getSizes()) || keys > INT32_MAX / 2 || width + valueWidth > kMostWidth)
    return emitOpError() << "has more keys, or wider ones, than it can take";
  std::array<int64_t, 3> lengths = {queries * valueWidth, queries, queries};
  if (!getSaved().empty())
    lengths = {queries * width, keys * width, keys * valueWidth};
  Type sum = getElementType(getOutputs().front());
  for (auto [output, length] : llvm::zip_equal(getOutputs(), lengths))
    if (!isSumType(sum) || getElementType(output) != sum ||
        getNumElements(output) < countElements(getSizes().drop_back(4)) * length)
      return emitOpError() << "needs outputs of f32 or f64, which hold its results";
  for (Value input : getOperands().drop_back(3)) {
    Type element = getElementType(input);
    bool isIndex = input == getLimits() || input == getSeeds();
    if (!(isIndex
              ? element.isInteger(64)
              : getAccumulatorType(element) == sum || (input == getMask() && element.isInteger(8))))
      return emitOpError() << "cannot read " << input.getType() << " there";
  }
  if (double p = getDropout().convertToDouble(); !(p >= 0 && p < 1))
    return emitOpError() << "needs a dropout from 0 up to 1";
  return success();
}

//===----------------------------------------------------------------------===//
// fft and matrices
//===----------------------------------------------------------------------===//

/// Whether `buffer` has room for a row-major tensor of this shape.
static bool holds(Value buffer, ArrayRef<int64_t> shape) {
  return isCountable(shape) && countElements(shape) <= getNumElements(buffer);
}

bool FftOp::takes(int64_t length, bool isReal) {
  constexpr int64_t kLongest = 4096, kLongestFactor = 127;
  if (length < 1 || length > kLongest * (isReal && length % 2 == 0 ? 2 : 1))
    return false;
  for (int64_t factor = 2; factor <= kLongestFactor; ++factor)
    while (length % factor == 0)
      length /= factor;
  return length == 1;
}

LogicalResult FftOp::verify() {
  ArrayRef<int64_t> sizes = getSizes();
  if (sizes.size() != 3 || *llvm::min_element(sizes) < 1 || getCount() < 1 ||
      std::max(sizes[1], getCount()) > getLength() || !takes(getLength(), getReal()))
    return emitOpError()
           << "needs three sizes, and a length that it can take and that no line exceeds";
  if (!isSumType(getElementType(getInput())) ||
      !holds(getInput(), {sizes[0], sizes[1], sizes[2], getReal() ? 1 : 2}) ||
      !holds(getOutput(), {sizes[0], getCount(), sizes[2], 2}))
    return emitOpError() << "needs buffers of f32 or f64, which hold its lines";
  return success();
}

LogicalResult MatricesOp::verify() {
  StringRef routine = getRoutine();
  bool solves = routine == kRoutines.back();
  if (!llvm::is_contained(kRoutines, routine) || getSizes().size() != 3 ||
      getInputs().size() != (solves ? 2 : 1) || getLayouts().size() != getInputs().size())
    return emitOpError()
           << "needs a routine that it knows, three sizes, and that routine's inputs, "
              "each with a layout";
  int64_t batch = getSizes()[0], rows = getSizes()[1], columns = getSizes()[2];
  if (failed(verifyLayouts(*this, ArrayAttr::get(getContext(), getLayouts()[0]), 1, getSizes())))
    return failure();
  ArrayRef<int64_t> last = cast<DenseI64ArrayAttr>(getLayouts().getValue().back());
  if (solves && (last.size() != 4 ||
                 !staysWithin(getInputs()[1], {batch, rows, rows}, last.drop_front(), last[0])))
    return emitOpError() << "reaches past the end of a buffer";

  int64_t diagonal = std::min(rows, columns);
  SmallVector<std::array<int64_t, 3>> shapes = {
      {batch, rows, routine == "qr" ? diagonal : columns}};
  if (routine == "qr" || routine == "lu")
    shapes.push_back({batch, diagonal, routine == "qr" ? columns : 1});
  SmallVector<Type> types(getInputs().size() + shapes.size(), getElementType(getInputs()[0]));
  if (routine == "lu")
    types.back() = IntegerType::get(getContext(), 64);
  if (!isSumType(types[0]) || getElementTypes(getOperands()) != types ||
      !llvm::equal(getOutputs(), shapes, holds) || rows > kMostRows ||
      (routine == "cholesky" && rows != columns))
    return emitOpError() << "needs matrices of f32 or f64, and outputs that hold its results";
  return success();
}

} // namespace vmesh::kernel
