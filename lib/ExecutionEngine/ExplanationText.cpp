//===- ExplanationText.cpp - An explanation as a page of text -------------===//

#include "vmesh/ExecutionEngine/Explanation.h"

#include "vmesh/Lowering/Memory/Footprint.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Regex.h"

namespace vmesh {

/// The most lines of each part. With the headings they make 120.
constexpr size_t kTensorLines = 56, kCollectiveLines = 32, kAxisLines = 8, kFallbackLines = 8,
                 kPeakLines = 9;
/// These and their heading come out of the collectives' share.
constexpr size_t kRoutineLines = 8;

static std::string describeShard(const ShardGeometry &geometry, int64_t rank) {
  SmallVector<std::string> ranges;
  for (Chunk<int64_t> chunk : geometry.getShard(rank)) {
    if (chunk.size == 0)
      return "nothing";
    ranges.push_back(std::to_string(chunk.offset) + ":" +
                     std::to_string(chunk.offset + chunk.size));
  }
  bool isPartial = llvm::any_of(geometry.getPlacements(), std::mem_fn(&Placement::isPartial));
  return (isPartial ? "a partial value of [" : "[") + llvm::join(ranges, ", ") + "]";
}

static std::string countOrNone(size_t count) { return count ? std::to_string(count) : "none"; }

std::string Explanation::describeMesh() const {
  std::string text = std::to_string(type.mesh.getNumRanks()) + " rank(s)";
  for (auto [axis, name] : llvm::enumerate(axisNames))
    text += (axis ? ", " : ": ") + name + " = " + std::to_string(type.mesh.getAxisSize(axis));
  return text;
}

std::string Explanation::describeMemory() const {
  return formatBytes(type.getBytesPerRank()) + ", of which " +
         formatBytes(static_cast<double>(type.arenaBytes)) + " is temporary";
}

static std::string formatSeconds(double seconds) {
  return seconds >= 1 ? llvm::formatv("{0:f1} s", seconds).str()
                      : llvm::formatv("{0:f2} ms", seconds * 1e3).str();
}

std::string Explanation::describeWork() const {
  constexpr std::array kPrefixes = {"", "k", "M", "G", "T", "P"};
  auto power = static_cast<size_t>(std::clamp(std::log10(flops + 1) / 3, 0.0, 5.0));
  std::string text =
      llvm::formatv("{0:f1} {1}flop", flops / std::pow(1e3, power), kPrefixes[power]);
  if (flopsAgain > 0)
    text +=
        llvm::formatv(", of which {0:f1}% is done again to save memory", 100 * flopsAgain / flops);
  return text + "; a call should take " + formatSeconds(seconds);
}

std::vector<std::string> Explanation::describeAxes() const {
  std::map<std::vector<std::string>, std::array<double, 3>> totals;
  for (const Collective &each : collectives) {
    auto &[calls, bytes, time] = totals[each.axes];
    calls += each.count;
    bytes += each.count * each.sentBytes;
    time += each.count * each.seconds;
  }
  std::vector<std::string> lines;
  lines.reserve(totals.size());
  for (const auto &[axes, total] : totals)
    lines.push_back(llvm::formatv(
        "Along [{0}] a rank sends {1} in {2:f0} call(s), which should take {3}",
        llvm::join(axes, ", "), formatBytes(total[1]), total[0], formatSeconds(total[2])));
  return lines;
}

std::vector<Explanation::Tensors> Explanation::groupTensors() const {
  constexpr size_t kFew = 24;
  bool isFew = type.arguments.size() + type.results.size() <= kFew;
  std::vector<Tensors> groups;
  std::map<std::string, size_t> positions;
  auto add = [&](const std::string &name, const rt::ShardedArrayType &tensor) {
    std::string key = dropNumbers(name) + tensor.getGlobalType().str() +
                      formatPlacements(tensor.geometry.getPlacements());
    auto [entry, isNew] = positions.try_emplace(key, groups.size());
    if (isNew || isFew)
      return groups.push_back({name, &tensor});
    groups[entry->second].name = dropNumbers(name);
    ++groups[entry->second].count;
  };
  for (auto [name, argument] : llvm::zip_equal(argumentNames, type.arguments))
    add(name, argument);
  for (auto [index, result] : llvm::enumerate(type.results))
    if (isFew || !type.donors[index])
      add("Result " + std::to_string(index), result);
  if (groups.size() > kTensorLines)
    std::ranges::sort(groups, [](const Tensors &a, const Tensors &b) {
      return a.count * a.type->getLocalType().getByteSize() >
             b.count * b.type->getLocalType().getByteSize();
    });
  return groups;
}

std::vector<Explanation::Collective> Explanation::groupCollectives() const {
  constexpr size_t kFew = 12;
  if (collectives.size() <= kFew)
    return collectives;
  std::vector<Collective> groups;
  std::map<std::string, size_t> positions;
  for (const Collective &each : collectives) {
    std::string key = each.location + each.kind + llvm::join(each.axes, ",") + each.input.str();
    auto [entry, isNew] = positions.try_emplace(key, groups.size());
    if (isNew) {
      groups.push_back(each);
      continue;
    }
    Collective &group = groups[entry->second];
    group.count += each.count;
    // As in the weights of several layers.
    if (size_t name = group.reason.find("the value is ");
        group.reason != each.reason && name != std::string::npos)
      group.reason = group.reason.substr(0, name) + dropNumbers(group.reason.substr(name));
  }
  std::ranges::sort(groups, [](const Collective &a, const Collective &b) {
    return a.count * a.sentBytes > b.count * b.sentBytes;
  });
  return groups;
}

/// A file of an installed package goes by its name within the packages.
static std::string shortenPaths(StringRef line) {
  static const llvm::Regex kFolder("/[^ ]*/(site|dist)-packages/");
  std::string text = line.str();
  while (kFolder.match(text))
    text = kFolder.sub("", text);
  return text;
}

static void printAtMost(raw_ostream &out, ArrayRef<std::string> lines, size_t most,
                        StringRef indent = "  ") {
  size_t shown = lines.size() <= most ? most : most - 1;
  for (const std::string &line : lines.take_front(shown))
    out << indent << shortenPaths(StringRef(line).take_until([](char c) { return c == '\n'; }))
        << "\n";
  if (lines.size() > most)
    out << indent << "and " << lines.size() - shown << " more\n";
}

void Explanation::printText(raw_ostream &out) const {
  constexpr int64_t kMaxListedRanks = 16;
  out << "@" << function << " runs on " << describeMesh() << "\n";
  std::vector<Tensors> tensors = groupTensors();
  int64_t ranks = type.mesh.getNumRanks(), listed = std::min(ranks, kMaxListedRanks);
  bool listsRanks = tensors.size() * (1 + listed + (ranks > listed)) <= kTensorLines;
  std::vector<std::string> lines;
  for (const Tensors &group : tensors) {
    const ShardGeometry &geometry = group.type->geometry;
    lines.push_back(group.getTitle() + ": " + group.type->getGlobalType().str() + ", " +
                    formatPlacements(geometry.getPlacements()));
    for (int64_t rank : llvm::seq(listsRanks ? listed : 0))
      lines.push_back("  rank " + std::to_string(rank) + " holds " + describeShard(geometry, rank));
    if (listsRanks && ranks > listed)
      lines.push_back("  and " + std::to_string(ranks - listed) + " more ranks");
  }
  printAtMost(out, lines, kTensorLines, "");

  out << "Collectives: " << countOrNone(collectives.size()) << "\n";
  lines.clear();
  for (const Collective &each : groupCollectives())
    lines.push_back(each.location + ": " + each.kind + " on [" + llvm::join(each.axes, ", ") +
                    "] of " + each.input.str() + " (" +
                    formatBytes(static_cast<double>(each.input.getByteSize())) +
                    " from each rank)" +
                    (each.count == 1 ? "" : llvm::formatv(", {0:f0} times", each.count).str()) +
                    ": " + each.reason);
  printAtMost(out, lines, kCollectiveLines - (routines.empty() ? 0 : kRoutineLines + 1));
  lines.clear();
  for (const Routine &each : routines)
    lines.push_back(each.location + ": " +
                    (each.count == 1 ? "" : llvm::formatv("{0:f0} of ", each.count).str()) +
                    each.title + " by " + each.describePlan());
  out << (routines.empty() ? "" : "For NVIDIA's libraries:\n");
  printAtMost(out, lines, kRoutineLines);
  out << "Fallbacks: " << countOrNone(fallbacks.size()) << "\n";
  lines.clear();
  for (const Fallback &fallback : fallbacks)
    lines.push_back(fallback.location + ": @" + fallback.callee + " runs " +
                    fallback.describeCalls());
  printAtMost(out, lines, kFallbackLines);
  out << "Memory of a rank: " << describeMemory() << "\n";
  if (!peakLocation.empty()) {
    out << "Live at the peak, at " << shortenPaths(peakLocation) << ":\n";
    printAtMost(out, holdings, kPeakLines);
  }
  printAtMost(out, describeAxes(), kAxisLines, "");
  out << "Work of a rank: " << describeWork() << "\n";
}

} // namespace vmesh
