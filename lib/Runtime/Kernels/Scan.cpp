//===- Scan.cpp - Scans, which are not generated --------------------------===//
//
// Nothing fuses into one, so one compiled version for each element type serves every program.
//
//===----------------------------------------------------------------------===//

#include "../Combining.h"
#include "Pace.h"
#include "Workspace.h"

#include <array>

using namespace vmesh;
using namespace vmesh::rt;

/// Runs down a tile of neighbouring lines at a time, so that memory is read in order.
template <typename T, typename Wide, typename Step>
static void scanGroup(const Lines &lines, const T *input, T *output, Step step, Pace &pace) {
  constexpr int64_t kTile = 256;
  // A long sum of f32 would lose its terms beside the running total.
  using Total = std::conditional_t<std::is_same_v<Wide, float>, double, Wide>;
  std::array<Total, kTile> totals;
  for (int64_t first = 0; first < lines.inner; first += kTile) {
    int64_t width = std::min(kTile, lines.inner - first);
    bool isDone = pace.repeat(lines.length, width, [&](int64_t i) {
      int64_t start = i * lines.inner + first;
      for (int64_t line = 0; line < width; ++line) {
        // NOLINTNEXTLINE(bugprone-signed-char-misuse): an i8 is a number, and must keep its sign.
        auto value = static_cast<Total>(static_cast<Ordered<T>>(input[start + line]));
        totals[line] = i == 0 ? value : static_cast<Total>(step(totals[line], value));
        output[start + line] = static_cast<T>(static_cast<Ordered<T>>(totals[line]));
      }
    });
    if (!isDone)
      return;
  }
}

void vmesh_rt_scan(Rank *rank, const Lines *lines, int64_t combiner, const void *input,
                   void *output) {
  visitElementType(static_cast<ElementType>(lines->elementType), [&]<typename T>(T) {
    visitCombiner<T>(static_cast<Combiner>(combiner), [&]<typename Wide>(Wide, auto step) {
      int64_t size = lines->length * lines->inner;
      auto run = [&](int64_t begin, int64_t end, void *) {
        Pace pace;
        for (int64_t group = begin; group < end && !pace.hasStopped(); ++group)
          scanGroup<T, Wide>(*lines, static_cast<const T *>(input) + group * size,
                             static_cast<T *>(output) + group * size, step, pace);
      };
      launchWithWorkspace(*rank, lines->outer, static_cast<double>(lines->outer * size), 0, "",
                          run);
    });
  });
}
