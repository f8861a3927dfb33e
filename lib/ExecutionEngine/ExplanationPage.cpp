//===- ExplanationPage.cpp - An explanation as one HTML page --------------===//
//
// The page needs no script and no other file. Every name and path in it is the user's, and goes
// through printHTMLEscaped.
//
//===----------------------------------------------------------------------===//

#include "vmesh/ExecutionEngine/Explanation.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <map>

namespace vmesh {

constexpr llvm::StringLiteral kStyle = R"(
body { font: 15px/1.5 system-ui, sans-serif; max-width: 70em; margin: 2em auto; padding: 0 1em;
       color: #1c2330; background: #fff }
code { font-size: 13px }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: top; padding: .3em .8em .3em 0;
         border-bottom: 1px solid #d8dde6; overflow-wrap: break-word }
.tensors { display: flex; flex-wrap: wrap; gap: 1.5em }
figure { margin: 0; width: 320px }
figcaption small { color: #596273 }
svg text { font-size: 12px; text-anchor: middle; dominant-baseline: central }
)";

static std::string escape(StringRef text) {
  std::string escaped;
  llvm::raw_string_ostream out(escaped);
  llvm::printHTMLEscaped(text, out);
  return escaped;
}

static void printRow(raw_ostream &out, StringRef tag, ArrayRef<std::string> cells) {
  out << "<tr>";
  for (const std::string &cell : cells)
    out << "<" << tag << ">" << escape(cell) << "</" << tag << ">";
  out << "</tr>\n";
}

/// The two dims to draw, as rows and columns: those that are split, or else the first.
static SmallVector<int64_t> chooseDrawnDims(const ShardGeometry &geometry) {
  auto dims = llvm::to_vector(llvm::seq(std::ssize(geometry.getGlobalShape())));
  std::ranges::sort(dims, {},
                    [&](int64_t dim) { return std::pair(!geometry.getAxesSplitting(dim), dim); });
  dims.truncate(std::min<size_t>(dims.size(), 2));
  llvm::sort(dims);
  return dims;
}

/// One rectangle for each block of the tensor, with the ranks that hold it.
static void drawShards(raw_ostream &out, const ShardGeometry &geometry, ArrayRef<int64_t> dims) {
  constexpr std::array<double, 2> kExtent = {160, 320};
  constexpr double kCharacterWidth = 7, kLineHeight = 14;
  // Top, height, left and width.
  std::map<std::array<double, 4>, SmallVector<std::string>> holders;
  for (int64_t rank : llvm::seq(geometry.getMesh().getNumRanks())) {
    std::vector<Chunk<int64_t>> shard = geometry.getShard(rank);
    if (llvm::any_of(shard, [](Chunk<int64_t> chunk) { return chunk.size == 0; }))
      continue;
    std::array<double, 4> box = {0, kExtent[0], 0, kExtent[1]};
    for (auto [side, dim] : llvm::enumerate(dims)) {
      double scale = kExtent[side] / static_cast<double>(geometry.getGlobalShape()[dim]);
      box[2 * side] = static_cast<double>(shard[dim].offset) * scale;
      box[2 * side + 1] = static_cast<double>(shard[dim].size) * scale;
    }
    holders[box].push_back(std::to_string(rank));
  }

  out << llvm::formatv("<svg role='img' width='{0:f0}' height='{1:f0}'>\n", kExtent[1], kExtent[0]);
  for (const auto &[box, ranks] : holders) {
    auto [top, height, left, width] = box;
    std::string label = (ranks.size() > 1 ? "ranks " : "rank ") + llvm::join(ranks, ", ");
    out << llvm::formatv("<rect x='{0}' y='{1}' width='{2}' height='{3}' stroke='#fff' "
                         "fill='hsl({4} 65% 82%)'><title>{5}</title></rect>\n",
                         left, top, width, height, (210 + 137 * std::stoi(ranks[0])) % 360, label);
    if (static_cast<double>(label.size()) * kCharacterWidth > width)
      label = ranks.size() > 1 ? std::to_string(ranks.size()) + " ranks" : ranks[0];
    if (height >= kLineHeight && static_cast<double>(label.size()) * kCharacterWidth <= width)
      out << llvm::formatv("<text x='{0}' y='{1}'>{2}</text>\n", left + width / 2, top + height / 2,
                           label);
  }
  out << "</svg>\n";
}

static void printTensors(raw_ostream &out, StringRef role, ArrayRef<rt::ShardedArrayType> tensors) {
  if (tensors.empty())
    return;
  out << "<h2>" << role << "s</h2>\n<div class='tensors'>\n";
  for (auto [index, tensor] : llvm::enumerate(tensors)) {
    SmallVector<int64_t> dims = chooseDrawnDims(tensor.geometry);
    out << "<figure>\n";
    drawShards(out, tensor.geometry, dims);
    out << "<figcaption><b>" << role << " " << index << "</b> <code>"
        << tensor.getGlobalType().str() << "</code><br><code>"
        << formatPlacements(tensor.geometry.getPlacements()) << "</code><br><small>";
    for (auto [side, dim] : llvm::enumerate(dims))
      out << "dim " << dim << (side ? " across; " : " down; ");
    out << formatBytes(static_cast<double>(tensor.getLocalType().getByteSize()))
        << " on each rank</small></figcaption>\n</figure>\n";
  }
  out << "</div>\n";
}

void Explanation::printHtml(raw_ostream &out) const {
  out << "<!doctype html>\n<html lang='en'>\n<meta charset='utf-8'>\n"
      << "<meta name='viewport' content='width=device-width'>\n<title>@" << escape(function)
      << "</title>\n<style>" << kStyle << "</style>\n<h1>@" << escape(function)
      << "</h1>\n<p>Runs on " << escape(describeMesh())
      << ". Memory of a rank: " << describeMemory() << ".</p>\n";
  printTensors(out, "Argument", type.arguments);
  printTensors(out, "Result", type.results);

  out << "<h2>Collectives</h2>\n" << (collectives.empty() ? "<p>None.</p>\n" : "<table>\n");
  if (!collectives.empty()) {
    printRow(out, "th", {"Kind", "Axes", "From each rank", "Source", "Reason"});
    for (const Collective &collective : collectives)
      printRow(out, "td",
               {collective.kind, llvm::join(collective.axes, ", "),
                collective.input.str() + ", " +
                    formatBytes(static_cast<double>(collective.input.getByteSize())),
                collective.location, collective.reason});
    out << "</table>\n";
  }
  out << "<h2>Fallbacks</h2>\n" << (fallbacks.empty() ? "<p>None.</p>\n" : "<table>\n");
  if (!fallbacks.empty()) {
    printRow(out, "th", {"Callee", "Source", "Runs"});
    for (const Fallback &fallback : fallbacks)
      printRow(out, "td", {"@" + fallback.callee, fallback.location, fallback.describeCalls()});
    out << "</table>\n";
  }
  out << "</html>\n";
}

} // namespace vmesh
