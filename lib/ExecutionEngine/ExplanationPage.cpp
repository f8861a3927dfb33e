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
figure { margin: 0; width: 320px; overflow-wrap: anywhere }
figcaption small { color: #596273 }
svg text { font-size: 12px; text-anchor: middle; dominant-baseline: central }
.memory text { text-anchor: start }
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
    constexpr size_t kMostNamed = 16;
    std::string label = (ranks.size() > 1 ? "ranks " : "rank ") +
                        llvm::join(ArrayRef(ranks).take_front(kMostNamed), ", ") +
                        (ranks.size() > kMostNamed ? ", ..." : "");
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

static void drawTensor(raw_ostream &out, StringRef title, const rt::ShardedArrayType &tensor) {
  SmallVector<int64_t> dims = chooseDrawnDims(tensor.geometry);
  out << "<figure>\n";
  drawShards(out, tensor.geometry, dims);
  out << "<figcaption><b>" << escape(title) << "</b> <code>" << tensor.getGlobalType().str()
      << "</code><br><code>" << formatPlacements(tensor.geometry.getPlacements())
      << "</code><br><small>";
  for (auto [side, dim] : llvm::enumerate(dims))
    out << "dim " << dim << (side ? " across; " : " down; ");
  out << formatBytes(static_cast<double>(tensor.getLocalType().getByteSize()))
      << " on each rank</small></figcaption>\n</figure>\n";
}

/// Across go the steps, each as wide as its expected time. A column is as high as its fullest step.
static void drawMemory(raw_ostream &out, const Explanation &plan) {
  constexpr int kColumns = 480;
  constexpr double kWidth = 960, kHeight = 200, kMargin = 20;
  double total = plan.type.getBytesPerRank(),
         fixed = total - static_cast<double>(plan.type.arenaBytes);
  if (plan.seconds <= 0 || total <= 0)
    return;
  std::array<double, kColumns> columns{};
  double now = 0;
  auto getColumn = [&] {
    return std::min(kColumns - 1, static_cast<int>(now / plan.seconds * kColumns));
  };
  for (const Explanation::Step &step : plan.steps) {
    int column = getColumn();
    for (now += step.count * step.seconds; column <= getColumn(); ++column)
      columns[column] = std::max(columns[column], static_cast<double>(step.bytes));
  }
  auto getY = [&](double bytes) { return kMargin + kHeight * (1 - bytes / total); };
  out << llvm::formatv("<svg role='img' class='memory' viewBox='0 0 {0} {1}'><title>Memory over a "
                       "call</title>\n<polygon fill='hsl(210 65% 72%)' points='0,{2}",
                       kWidth, kHeight + 2 * kMargin, getY(0));
  for (auto [column, bytes] : llvm::enumerate(columns))
    for (size_t edge : {column, column + 1})
      out << llvm::formatv(" {0:f0},{1:f1}", static_cast<double>(edge) * kWidth / kColumns,
                           getY(fixed + bytes));
  out << llvm::formatv(" {0},{1}'/>\n<rect y='{2}' width='{0}' height='{3}' fill='#b8c0cc'/>\n"
                       "<path d='M0 {4}H{0}' stroke='#596273' stroke-dasharray='4'/>\n<text "
                       "y='10'>{5} in all</text>\n"
                       "<text y='{6}'>Time goes to the right. Grey: arguments and results, {7}. "
                       "Blue: temporaries.</text>\n</svg>\n",
                       kWidth, getY(0), getY(fixed), getY(0) - getY(fixed), getY(total),
                       formatBytes(total), getY(0) + 12, formatBytes(fixed));
}

static void printList(raw_ostream &out, ArrayRef<std::string> items) {
  out << "<ul>\n";
  for (const std::string &item : items)
    out << "<li>" << escape(item) << "</li>\n";
  out << "</ul>\n";
}

void Explanation::printHtml(raw_ostream &out) const {
  constexpr size_t kMostDrawn = 60, kMostHoldings = 20;
  out << "<!doctype html>\n<html lang='en'>\n<meta charset='utf-8'>\n"
      << "<meta name='viewport' content='width=device-width'>\n<title>@" << escape(function)
      << "</title>\n<style>" << kStyle << "</style>\n<h1>@" << escape(function)
      << "</h1>\n<p>Runs on " << escape(describeMesh())
      << ". Memory of a rank: " << describeMemory() << ". Work of a rank: " << describeWork()
      << ".</p>\n<h2>Memory</h2>\n";
  drawMemory(out, *this);
  out << "<p>Live at the peak" << (peakLocation.empty() ? "" : ", at " + escape(peakLocation))
      << ":</p>\n";
  printList(out, ArrayRef(holdings).take_front(kMostHoldings));

  std::vector<Tensors> tensors = groupTensors();
  out << "<h2>Placements</h2>\n<div class='tensors'>\n";
  for (const Tensors &group : ArrayRef(tensors).take_front(kMostDrawn))
    drawTensor(out, group.getTitle(), *group.type);
  out << "</div>\n";
  if (tensors.size() > kMostDrawn)
    out << "<p>And " << tensors.size() - kMostDrawn << " smaller ones.</p>\n";

  out << "<h2>Collectives</h2>\n" << (collectives.empty() ? "<p>None.</p>\n" : "");
  if (!collectives.empty()) {
    printList(out, describeAxes());
    out << "<table>\n";
    printRow(out, "th", {"Kind", "Axes", "From each rank", "Source", "Reason", "Times"});
    for (const Collective &collective : groupCollectives())
      printRow(out, "td",
               {collective.kind, llvm::join(collective.axes, ", "),
                collective.input.str() + ", " +
                    formatBytes(static_cast<double>(collective.input.getByteSize())),
                collective.location, collective.reason, llvm::formatv("{0:f0}", collective.count)});
    out << "</table>\n";
  }
  if (!routines.empty()) {
    out << "<h2>Libraries</h2>\n<table>\n";
    printRow(out, "th", {"Call", "Source", "Times"});
    for (const Routine &each : routines)
      printRow(out, "td",
               {each.title + " by " + each.describePlan(), each.location,
                llvm::formatv("{0:f0}", each.count)});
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
