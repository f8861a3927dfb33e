//===- Placement.h - How a tensor lies along one mesh axis ----------------===//

#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace vmesh {

/// How several values become one. On booleans, sum and max are `or`, prod and min are `and`.
enum class Combiner : uint8_t { Sum, Avg, Max, Min, Prod };
constexpr int kNumCombiners = 5;

std::string_view getName(Combiner combiner);
std::optional<Combiner> parseCombiner(std::string_view name);

/// `replicate`, `shard(dim)` or `partial(combiner)`.
///
/// Placements nest in mesh order. A later axis splits the chunks that an earlier one made, and a
/// later axis's partial values are combined first.
class Placement {
public:
  Placement() = default;
  static Placement replicate() { return {}; }
  static Placement shard(int64_t dim) { return {Kind::Shard, static_cast<uint8_t>(dim)}; }
  static Placement partial(Combiner by) { return {Kind::Partial, static_cast<uint8_t>(by)}; }

  bool isReplicate() const { return kind == Kind::Replicate; }
  bool isShard() const { return kind == Kind::Shard; }
  bool isShard(int64_t dim) const { return isShard() && payload == dim; }
  bool isPartial() const { return kind == Kind::Partial; }
  int64_t getDim() const { return payload; }
  Combiner getCombiner() const { return static_cast<Combiner>(payload); }

  /// A small number that differs between placements.
  unsigned getCode() const { return static_cast<unsigned>(kind) << 8 | payload; }
  std::string str() const;

  auto operator<=>(const Placement &) const = default;

private:
  enum class Kind : uint8_t { Replicate, Shard, Partial };
  Placement(Kind kind, uint8_t payload) : kind(kind), payload(payload) {}

  Kind kind = Kind::Replicate;
  uint8_t payload = 0;
};

/// `[shard(0), replicate]`
std::string formatPlacements(std::span<const Placement> placements);

} // namespace vmesh
