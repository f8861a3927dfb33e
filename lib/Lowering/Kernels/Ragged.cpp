//===- Ragged.cpp - A ragged contraction, as a product for each run of sorted rows ===//
//
// 1. Flatten the rows, and give each the number of its matrix.
// 2. Sort them by it, and count where each matrix's run starts.
// 3. Multiply each run with its matrix. A CPU packs that once for all of them. A GPU's host does
// not
//    know the runs, so each is padded to whole tiles, and those are a batch of products.
// 4. Put the rows back in their order.
//
//===----------------------------------------------------------------------===//

#include "OnBuffers.h"
#include "Targets.h"
#include "vmesh/Dialect/VMesh/IR/ContractionOps.h"
#include "vmesh/Dialect/VMesh/IR/IndexingOps.h"
#include "vmesh/Dialect/VMesh/IR/OrderingOps.h"
#include "vmesh/Dialect/VMesh/IR/RaggedOps.h"

#include "llvm/ADT/StringExtras.h"

namespace vmesh {
namespace {

class RaggedBuilder {
public:
  explicit RaggedBuilder(RaggedContractOp op)
      : b(op.getLoc(), op), op(op), product(op.getEinsum().product), ids(op.getEinsum().ids),
        scatters(op.getEinsum().scatters()) {
    // What the first operand brings to each matrix: the depth, or where it scatters, the rows.
    inner = filterLetters(product.lhs, [&](char letter) {
      return !has(ids, letter) && has(product.rhs, letter) != has(product.result, letter) &&
             has(scatters ? product.result : product.rhs, letter);
    });
    rows = filterLetters(product.lhs, [&](char letter) { return !has(inner, letter); });
    columns = filterLetters(
        product.rhs, [&](char c) { return !has(product.lhs, c) && c != RaggedEinsum::kPicked; });
    matrices = filterLetters(
        rows, [&](char c) { return has(scatters ? product.result : product.rhs, c); });
    matrices += RaggedEinsum::kPicked;
  }

  int64_t countRowsPerMatrix() { return count(rows) / count(matrices); }

  void buildTiles() {
    auto [groups, positions, order, counts, starts] = sortRows();
    // With tiles as tall as a matrix is wide, the copies of the matrices are no larger than the
    // rows.
    int64_t height =
        std::clamp<int64_t>(countRowsPerMatrix(), 1, std::max(count(inner), count(columns)));
    int64_t tiles = (count(rows) + count(matrices) * (height - 1)) / height;
    Expr own = groups.take(0, order), firstTiles = addUp((counts + (height - 1)) / height);
    Expr slots = select(own < count(matrices),
                        firstTiles.take(0, own) * height + positions - starts.take(0, own), -1);
    Expr sources =
        scatter(std::nullopt, order, order.scalar(-1).broadcastTo(tiles * height), slots);
    Expr picked = groups.take(0, sources.slice(0, 0, tiles, height));
    auto tile = [&](Value tensor, StringRef letters, const std::string &last) {
      return arrange(tensor, letters, {rows, last})
          .take(0, sources)
          .reshape({tiles, height, count(last)});
    };
    Expr lhs = tile(op.getLhs(), product.lhs, inner);
    if (scatters) {
      Expr terms = contract({"tri", "trn", "tin"}, lhs, tile(op.getRhs(), product.rhs, columns));
      Expr zeros = terms.scalar(0).broadcastTo(countEach({matrices, inner, columns}));
      return finish(scatter(Combiner::Sum, terms, zeros, picked), matrices + inner + columns);
    }
    Expr rhs = arrange(op.getRhs(), product.rhs, {matrices, inner, columns}).take(0, picked);
    finish(contract({"tri", "tin", "trn"}, lhs, rhs)
               .reshape({tiles * height, count(columns)})
               .take(0, scatter(std::nullopt, slots, positions, order)),
           rows + columns);
  }

  void buildRuns() {
    auto [groups, positions, order, counts, starts] = sortRows();
    Expr lhs = arrange(op.getLhs(), product.lhs, {rows, inner}).take(0, order);

    if (scatters) {
      Expr rhs = arrange(op.getRhs(), product.rhs, {rows, columns}).take(0, order);
      return finish(multiply(lhs, rhs, starts, {matrices, inner, columns}),
                    matrices + inner + columns);
    }
    Expr rhs = arrange(op.getRhs(), product.rhs, {matrices, inner, columns});
    Expr places = scatter(std::nullopt, positions, positions, order);
    finish(multiply(lhs, rhs, starts, {rows, columns})
               .take(0, select(groups < count(matrices), places, -1)),
           rows + columns);
  }

private:
  struct Runs {
    /// For each row, its matrix and its number. Then the rows, sorted.
    Expr groups, positions, order;
    /// The rows of each matrix, after a zero, and their running sum.
    Expr counts, starts;
  };

  Runs sortRows() {
    Expr groups = numberGroups(), positions = Expr::arange(b, count(rows));
    Type type = Value(positions).getType();
    Expr order(b,
               SortByOp::create(b, type, type, groups, positions, int64_t{0}, /*descending=*/false)
                   .getSortedLabels());
    // Rows that pick nothing are last, past the end of the last run.
    Expr counts = scatter(Combiner::Sum, positions.scalar(1).broadcastTo(count(rows)),
                          positions.scalar(0).broadcastTo(count(matrices) + 1), groups + 1);
    return {groups, positions, order, counts, addUp(counts)};
  }

  Expr addUp(Value x) { return {b, ScanOp::create(b, x.getType(), Combiner::Sum, x, int64_t{0})}; }

  static bool has(StringRef letters, char letter) { return letters.contains(letter); }

  SmallVector<int64_t> getSizes(StringRef letters) {
    return llvm::map_to_vector(letters, [&](char letter) {
      if (has(product.result, letter))
        return getShape(op)[product.result.find(letter)];
      return Einsum{product.lhs, product.rhs, {letter}}.getResultShape(getShape(op.getLhs()),
                                                                       getShape(op.getRhs()))[0];
    });
  }
  int64_t count(StringRef letters) { return countElements(getSizes(letters)); }
  SmallVector<int64_t> countEach(ArrayRef<std::string> groups) {
    return llvm::map_to_vector(groups, [&](StringRef group) { return count(group); });
  }

  /// With one dim for each of `groups`, which hold all of its letters.
  Expr arrange(Value tensor, StringRef letters, ArrayRef<std::string> groups) {
    std::string all = llvm::join(groups, "");
    return Expr(b, tensor)
        .broadcast(getSizes(all), locateLetters(letters, all))
        .reshape(countEach(groups));
  }

  Expr scatter(std::optional<Combiner> combiner, Expr updates, Expr table, Expr places) {
    auto dims = llvm::to_vector(llvm::seq(table.ndim()));
    dims[0] = kNoDim;
    return {b, ScatterOp::create(b, Value(table).getType(),
                                 combiner ? CombinerAttr::get(b.getContext(), *combiner) : nullptr,
                                 updates, table, Value(places), dims, ArrayRef<int64_t>{0},
                                 /*unchecked=*/true)};
  }

  /// For each row, its matrix among all those of the batch, or their count if it picks none.
  Expr numberGroups() {
    SmallVector<int64_t> shape = getSizes(rows);
    Expr picks = Expr(b, op.getIds()).broadcast(shape, locateLetters(ids, rows)),
         group = picks.scalar(0);
    for (auto [letter, size] : llvm::zip_equal(matrices, getSizes(matrices)))
      group = group * size +
              (letter == RaggedEinsum::kPicked ? picks : Expr::iota(b, shape, rows.find(letter)));
    Expr isPicked = (picks >= 0) & (picks < getSizes(matrices).back());
    return select(isPicked, group, count(matrices)).reshape(count(rows));
  }

  Expr multiply(Expr lhs, Expr rhs, Value starts, ArrayRef<std::string> outGroups) {
    // The matrix, the sorted row, the inner dim and the column.
    StringRef loops = scatters ? "minr" : "mrni";
    SmallVector<int64_t> sizes =
        countEach({matrices, scatters ? inner : rows, columns, scatters ? rows : inner});
    SmallVector<int64_t> shape = countEach(outGroups);
    View left = View::of(lhs), right = View::find(rhs, [](Value) { return true; });
    ArrayAttr layouts = kernel::toAttribute(
        b.getContext(),
        {left.forLoops(loops, "ri"), right.forLoops(loops, scatters ? "rn" : "min"),
         View{nullptr, Layout::rowMajor(shape)}.forLoops(loops, scatters ? "min" : "rn")});
    Type type = RankedTensorType::get(shape, getElementType(op));
    return {b, runOnBuffers(b, {left.base, right.base, starts}, type, [&](ValueRange buffers) {
                 if (scatters)
                   fillWithZeros(b, buffers[3]);
                 kernel::ContractOp::create(
                     b, buffers[0], buffers[1], ValueRange(), buffers[3], buffers[2], sizes,
                     ArrayRef<int64_t>{1, 1, 1, 1}, layouts, /*accumulates=*/scatters,
                     int64_t{scatters ? kernel::ContractOp::Depth : kernel::ContractOp::Rows})
                     .fillPlainRegions(getElementType(op));
               }).front()};
  }

  void finish(Expr result, const std::string &letters) {
    result = result.reshape(getSizes(letters));
    auto isKept = [&](char letter) { return has(product.result, letter); };
    if (std::string summed = filterLetters(letters, std::not_fn(isKept)); !summed.empty())
      result = result.reduce(Combiner::Sum, locateLetters(summed, letters));
    op.replaceAllUsesWith(Value(result.broadcast(
        getShape(op), locateLetters(filterLetters(letters, isKept), product.result))));
  }

  Builder b;
  RaggedContractOp op;
  Einsum product;
  std::string ids;
  bool scatters;
  std::string rows, inner, columns, matrices;
};

} // namespace

static Fit fitRuns(Operation *op) {
  return getElementType(op->getResult(0)).isFloat() ? Fit::Better : Fit::Impossible;
}

/// The decomposition takes a matrix for each row.
static Fit fitTiles(Operation *op) {
  constexpr int64_t kFewestRows = 4;
  bool isDense = RaggedBuilder(cast<RaggedContractOp>(op)).countRowsPerMatrix() >= kFewestRows;
  return std::min(fitRuns(op), isDense ? Fit::Better : Fit::Possible);
}

const TargetKernel kCpuRaggedContraction = {fitRuns, [](Operation *op, function_ref<bool(Value)>) {
                                              RaggedBuilder(cast<RaggedContractOp>(op)).buildRuns();
                                            }};
const TargetKernel kGpuRaggedContraction = {
    fitTiles, [](Operation *op, function_ref<bool(Value)>) {
      RaggedBuilder(cast<RaggedContractOp>(op)).buildTiles();
    }};

} // namespace vmesh
