//===- Placement.cpp - How a tensor lies along one mesh axis --------------===//

#include "vmesh/Base/Placement.h"

#include <array>

namespace vmesh {

constexpr std::array<std::string_view, kNumCombiners> kCombinerNames = {"sum", "avg", "max", "min",
                                                                        "prod"};

std::string_view getName(Combiner combiner) {
  return kCombinerNames[static_cast<size_t>(combiner)];
}

std::optional<Combiner> parseCombiner(std::string_view name) {
  for (size_t i = 0; i < kCombinerNames.size(); ++i)
    if (kCombinerNames[i] == name)
      return static_cast<Combiner>(i);
  return std::nullopt;
}

std::string Placement::str() const {
  if (isShard())
    return "shard(" + std::to_string(getDim()) + ")";
  if (isPartial())
    return "partial(" + std::string(getName(getCombiner())) + ")";
  return "replicate";
}

std::string formatPlacements(std::span<const Placement> placements) {
  std::string text;
  for (Placement placement : placements)
    text += (text.empty() ? "" : ", ") + placement.str();
  return "[" + text + "]";
}

} // namespace vmesh
