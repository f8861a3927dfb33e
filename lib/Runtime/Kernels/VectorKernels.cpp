//===- VectorKernels.cpp - Transforms and matrix routines, at the width that suits ===//

#include "../Ranks/Rank.h"
#include "../Vectors/Entries.h"
#include "Workspace.h"
#include "vmesh/Runtime/Library.h"

using namespace vmesh;
using namespace vmesh::rt;

/// Calls `use` with the widest that both the program and this CPU allow.
static auto withWidth([[maybe_unused]] int64_t mostBits, auto use) {
#ifdef __x86_64__
  static const bool has256 = hasCpuFeature("avx2") && hasCpuFeature("fma");
  static const bool has512 = has256 && hasCpuFeature("avx512vl") && hasCpuFeature("avx512dq");
  if (mostBits >= 512 && has512)
    return use(std::integral_constant<int, 512>());
  if (mostBits >= 256 && has256)
    return use(std::integral_constant<int, 256>());
#endif
  return use(std::integral_constant<int, 128>());
}

void vmesh_rt_transform(const Transform *transform, const void *roots, const void *input,
                        void *output, int64_t begin, int64_t end, void *scratch) {
  withWidth(transform->vectorBits, [](auto bits) { return &runTransform<bits>; })(
      *transform, roots, input, output, begin, end, scratch);
}

void vmesh_rt_matrices(Rank *rank, const Matrices *matrices, void *const *buffers) {
  constexpr int64_t kGroup = 16, kLargestGrouped = 24, kFewestGrouped = 4;
  auto run = withWidth(matrices->vectorBits, [](auto bits) { return &runMatrices<bits>; });
  int64_t batch = matrices->batch, rows = matrices->rows, columns = matrices->columns;
  // A few columns would leave most lanes empty. A solve has a square of its rows too.
  constexpr int64_t kFewColumns = 8, kMostThinRows = 2048;
  bool isThin =
      columns <= kFewColumns && rows <= kMostThinRows && matrices->routine != MatrixRoutine::Solve;
  bool isGrouped =
      batch >= kFewestGrouped && (isThin || std::max(rows, columns) <= kLargestGrouped);
  int64_t share = isGrouped ? kGroup : 1;
  double work = static_cast<double>(batch * rows * columns) * (4 + static_cast<double>(rows) / 8);
  launchWithWorkspace(
      *rank, (batch + share - 1) / share, work, run(*matrices, isGrouped, buffers, 0, 0, nullptr),
      "a matrix of " + std::to_string(rows) + " rows",
      [&](int64_t begin, int64_t end, void *workspace) {
        run(*matrices, isGrouped, buffers, begin * share, std::min(batch, end * share), workspace);
      });
}
