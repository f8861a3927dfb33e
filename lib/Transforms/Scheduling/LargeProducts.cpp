//===- LargeProducts.cpp - Chunks that nobody asked for -------------------===//
//
// The logits of a language model are far larger than what they are made from, and than the loss and
// the gradients that are made from them. All of that goes row by row, or sums over the rows, so a
// loop over some rows at a time never holds them whole.
//
//===----------------------------------------------------------------------===//

#include "LargeProducts.h"

namespace vmesh {

constexpr int64_t kLargeBytes = 64 << 20, kChunkBytes = 16 << 20;
/// A value of this share of the product is large, and an operand must not be.
constexpr int64_t kShare = 4;
/// Each chunk reads the other operand again, and may add to a gradient of that size.
constexpr int64_t kFewestRows = 512;

static int64_t getBytes(Value tensor) {
  return getNumElements(tensor) * getByteWidth(getElementType(tensor));
}

bool isLargeProduct(Operation *op) {
  return getRoleOf(op) == Role::Product && isInCoreForm(op) &&
         !hasUnknownSize(op->getResult(0).getType()) && getBytes(op->getResult(0)) >= kLargeBytes;
}

/// The users of the product and of the large values that follow it, and what those need. Empty if
/// one of them cannot join the loop.
static DenseSet<Operation *> selectOps(const ChunkPlan &plan, Operation *product) {
  auto isLarge = [&](Value value) {
    return plan.dims.contains(value) &&
           kShare * getNumElements(value) > getNumElements(product->getResult(0));
  };
  DenseSet<Operation *> inside(plan.inside.begin(), plan.inside.end());
  SetVector<Operation *> ops;
  ops.insert(product);
  for (size_t next = 0; next < ops.size(); ++next) {
    Operation *op = ops[next];
    if (!inside.contains(op) || op->getNumRegions() > 0 || !isMemoryEffectFree(op) ||
        isa<GroupOpInterface>(op))
      return {};
    for (Value result : op->getResults())
      if (isLarge(result))
        ops.insert_range(result.getUsers());
    for (Value operand : op->getOperands()) {
      Operation *source = operand.getDefiningOp();
      // A weight that is gathered just before its use would have to be held for the whole loop.
      if (isa_and_present<GroupOpInterface>(source) && getNdim(operand) > 1 &&
          product->isBeforeInBlock(source))
        return {};
      if (inside.contains(source))
        ops.insert(source);
    }
  }
  return {ops.begin(), ops.end()};
}

std::optional<OwnChunks> chunkLargeProduct(Operation *product) {
  Value result = product->getResult(0);
  Signature signature = getSignatureOf(product);
  ArrayRef<int64_t> shape = getShape(result);
  struct Option {
    int64_t rows, size;
    unsigned factor;
  };
  SmallVector<Option> options;
  for (auto [length, factor] : llvm::zip(shape.drop_back(), signature.results[0])) {
    int64_t rowsInSlice = countElements(shape.drop_back()) / length;
    int64_t least = std::max(llvm::divideCeilSigned(kFewestRows, rowsInSlice),
                             kChunkBytes / (getBytes(result) / length));
    if (2 * least <= length)
      options.push_back(
          {least * rowsInSlice, llvm::divideCeilSigned(length, length / least), factor});
  }
  std::ranges::sort(options, {}, [](const Option &x) { return std::pair(x.rows, x.factor); });
  for (auto [rows, size, factor] : options) {
    for (auto [use, factors] : llvm::zip_equal(product->getOpOperands(), signature.operands)) {
      const unsigned *dim = llvm::find(factors, factor);
      Value operand = use.get();
      if (dim == factors.end() || kShare * getNumElements(operand) > getNumElements(result))
        continue;
      Builder b(product->getLoc(), product);
      auto start = InChunksOp::create(b, operand.getType(), operand, dim - factors.begin(), size,
                                      int64_t{0});
      use.set(start);
      if (DenseSet<Operation *> ops = selectOps(ChunkPlan(start), product); !ops.empty())
        return OwnChunks{start, std::move(ops)};
      use.set(operand);
      start.erase();
      break;
    }
  }
  return std::nullopt;
}

} // namespace vmesh
