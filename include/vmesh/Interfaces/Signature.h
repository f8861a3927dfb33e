//===- Signature.h - How an op's dims relate ------------------------------===//
//
// A signature is an einsum: `matmul: (i k), (k j) -> (i j)`, with k summed. Batching adds a factor
// and sharding splits one, so an op that states its signature gets both, and they compose.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "vmesh/Base/ShardGeometry.h"
#include "vmesh/Interfaces/MLIR.h"

namespace vmesh {

/// Each kind is named for what it takes to split a factor over ranks.
enum class FactorKind : uint8_t {
  /// Nothing.
  Parallel,
  /// A partial result. Padding is first replaced with the combiner's identity.
  Reduced,
  /// The op reads or writes at coordinates that it is given, and ignores those of other ranks. A
  /// result that lacks the factor is a partial sum.
  Indexed,
  /// A carry between ranks. The op is an inclusive scan along the factor.
  Scanned,
  /// An exchange of edges. Operands and result differ in size, and are related by windows.
  Moved,
  /// An exchange of each rank's candidates, which the op does itself. Its results are whole.
  Merged,
  /// The op's decomposition, whose pieces can split it. While the op is whole, so is the factor.
  Decomposed,
  /// It cannot be split.
  Whole,
};

/// Along a moved factor, element `i` of the result reads no more of an operand than the `extent`
/// elements from `i * step + shift` on. A step of -1 reverses the dim.
struct Window {
  int64_t shift = 0, step = 1, extent = 1;
};

struct Factor {
  FactorKind kind = FactorKind::Whole;
  Combiner combiner = Combiner::Sum;
  /// Set for a factor that is only part of a dim, in an op that keeps its elements in order.
  std::optional<int64_t> sizeWithinDim;
  /// If such a factor leads a group of dims: the group's elements for each index of its first dim,
  /// in the operand and in the result. Unless the shards are equal, ranks exchange their edges.
  std::array<int64_t, 2> units = {1, 1};
  /// Its dims need not have one size.
  bool variesInSize = false;
  /// For a moved factor: one for each operand.
  SmallVector<Window, 0> windows;

  bool canBeSplit() const { return kind != FactorKind::Whole && kind != FactorKind::Decomposed; }
};

/// Along this mesh axis the op has no choice: the user writes the per-rank code.
struct PinnedAxis {
  size_t axis;
  /// For each operand, and then each result.
  SmallVector<Placement, 2> placements;
};

/// The factor that decides how each dim of one tensor is split. A dim that is a product of several
/// is split along the most major one.
using DimFactors = SmallVector<unsigned, 4>;

/// A dim that is a product of factors, as heads times width is. The major one comes first.
struct Product {
  /// A position among the operands, and then the results.
  unsigned tensor;
  int64_t dim;
  DimFactors factors;
};

struct Signature {
  SmallVector<Factor, 4> factors;
  SmallVector<DimFactors, 2> operands;
  SmallVector<DimFactors, 1> results;
  SmallVector<Product, 0> products;
  /// For an op that is several products, as attention is: the factors that each of them runs over.
  SmallVector<DimFactors, 0> nests;
  /// Sets of operands in which the op is jointly linear. If exactly these are partial sums, the op
  /// runs on the parts, and its results are partial sums.
  SmallVector<SmallVector<unsigned, 2>, 2> linearSets;
  /// The operand that the reduced factors are combined into. It is partial whenever they are split.
  std::optional<unsigned> accumulator;
  /// Operands that may go without a factor which others have, so batching need not broadcast them.
  SmallVector<unsigned, 2> mayLackFactors;
  /// The op is a black box that cannot take more factors. Under vmap it falls back to a loop.
  bool opaque = false;
  /// Under vmap the op takes the batch even if no operand has it, as its peer on another rank may.
  bool alwaysBatched = false;
  /// Operands that must be the same for every example.
  SmallVector<unsigned, 1> neverBatched;

  SmallVector<PinnedAxis, 0> pinnedAxes;
  /// The axes along which the results start, or stop, being a different value on each rank.
  AxisSet startsVarying = 0, stopsVarying = 0;
  /// Set for the two ends of a message. The first tensor with dims has one placement in all the ops
  /// of a channel, although no value joins them.
  Attribute channel;

  /// `(i k), (k j) -> (i j), k: sum, linear in {0} {1}`
  std::string str() const;
};

/// Checks that all the dims of one factor have one size.
LogicalResult verifyFactorSizes(Operation *op, const Signature &signature);

/// States a signature one factor at a time: `sig.parallel().operand(0, dim).result(0, dim)`. A dim
/// that is never named gets a whole factor of its own.
class SignatureBuilder {
public:
  explicit SignatureBuilder(Operation *op);

  SignatureBuilder &parallel() { return add({FactorKind::Parallel}); }
  SignatureBuilder &reduced(Combiner combiner) { return add({FactorKind::Reduced, combiner}); }
  SignatureBuilder &indexed() { return add({FactorKind::Indexed}); }
  SignatureBuilder &scanned(Combiner combiner) { return add({FactorKind::Scanned, combiner}); }
  SignatureBuilder &moved(ArrayRef<Window> windows);
  SignatureBuilder &merged() { return add({FactorKind::Merged}); }
  SignatureBuilder &decomposed() { return add({FactorKind::Decomposed}); }
  SignatureBuilder &whole() { return add({FactorKind::Whole}); }

  /// These describe the factor added last. A dim that is given several is their product.
  SignatureBuilder &operand(unsigned index, int64_t dim);
  SignatureBuilder &result(unsigned index, int64_t dim);
  SignatureBuilder &withinDim(int64_t size, std::array<int64_t, 2> units = {1, 1});
  SignatureBuilder &variesInSize();

  /// Adds a parallel factor for each of the first `ndim` dims but `except`, in all the tensors.
  SignatureBuilder &parallelInAll(int64_t ndim, ArrayRef<int64_t> except = {});

  SignatureBuilder &linearIn(ArrayRef<unsigned> operands);
  SignatureBuilder &accumulatesInto(unsigned operand);
  SignatureBuilder &mayLackFactors(unsigned operand);
  SignatureBuilder &opaque();

  Signature build();

private:
  SignatureBuilder &add(Factor factor);
  SignatureBuilder &name(unsigned tensor, DimFactors &dims, int64_t dim);
  Signature signature;
};

} // namespace vmesh
