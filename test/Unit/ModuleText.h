//===- ModuleText.h - The pieces from which tests write modules -----------===//

#pragma once

#include "vmesh/Base/Array.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/raw_ostream.h"

namespace vmesh::test {

template <typename... Parts>
std::string text(const Parts &...parts) {
  std::string joined;
  llvm::raw_string_ostream out(joined);
  (out << ... << parts);
  return joined;
}

/// `a, b, c`
template <typename Items, typename Spell = std::identity>
std::string commas(const Items &items, Spell spell = {}) {
  std::string joined;
  for (const auto &item : items)
    joined += text(joined.empty() ? "" : ", ", std::invoke(spell, item));
  return joined;
}

/// `[0, none]`, for 0 and -1.
inline std::string spellDims(const Shape &dims) {
  return "[" + commas(dims, [](int64_t dim) { return dim < 0 ? "none" : text(dim); }) + "]";
}

inline std::string spellType(const ArrayType &type) { return "tensor<" + type.str() + ">"; }

inline std::string spellType(const ArrayType &type, std::span<const Placement> placements) {
  return text("!vmesh.tensor<", type.str(), ", @mesh, ", formatPlacements(placements), ">");
}

inline std::string spellMesh(const Shape &sizes) {
  char name = 'a';
  return text("vmesh.mesh @mesh <",
              commas(sizes, [&](int64_t size) { return text(name++, " = ", size); }), ">\n");
}

inline bool isFloat(ElementType type) { return type >= ElementType::F16; }

/// All that one axis can do with a tensor: replicate, then the shards, then the partials.
inline std::vector<Placement> listPlacements(const ArrayType &type) {
  std::vector<Placement> all = {Placement::replicate()};
  for (size_t dim = 0; dim < type.shape.size(); ++dim)
    all.push_back(Placement::shard(dim));
  for (Combiner by : {Combiner::Sum, Combiner::Max, Combiner::Min, Combiner::Prod})
    if (by == Combiner::Sum || !isComplex(type.element))
      all.push_back(Placement::partial(by));
  if (isFloat(type.element))
    all.push_back(Placement::partial(Combiner::Avg));
  return all;
}

/// Every way to take one item from each list.
template <typename T>
std::vector<std::vector<T>> listProduct(const std::vector<std::vector<T>> &lists) {
  std::vector<std::vector<T>> product(1);
  for (const std::vector<T> &list : lists)
    for (const std::vector<T> &prefix : std::exchange(product, {}))
      for (const T &item : list)
        product.emplace_back(prefix).push_back(item);
  return product;
}

} // namespace vmesh::test
