//===- Case.h - One folder of the kit -------------------------------------===//
//
// It holds libprogram.so and case.txt, whose lines are:
//
//   seed N
//   result TYPE ATOL RTOL    one for each result. TYPE is its kind of float, or `bits`
//
// A test also has argumentN.bin and resultN.bin, the elements of the global arrays. A workload's
// are too large to store. Its arguments are made up, and libhost.so gives its results on the CPU:
//
//   argument BOUND           one for each argument: what its indices are below, or 0 for floats
//   bytes N                  the least memory traffic of a call
//   matmul TYPE M N K        a product that a call must make
//
//===----------------------------------------------------------------------===//

#pragma once

#include "vmesh/Base/ElementType.h"
#include "vmesh/Base/Result.h"

#include <filesystem>
#include <optional>
#include <vector>

namespace vmesh::kit {

using Bytes = std::vector<std::byte>;

struct Tolerance {
  /// Absent if the bits must be equal.
  std::optional<ElementType> element;
  double absolute = 0, relative = 0;
};

struct Product {
  ElementType element = ElementType::F32;
  int64_t rows = 0, columns = 0, depth = 0;
};

struct Case {
  static Result<Case> read(const std::filesystem::path &folder);

  bool isWorkload() const { return bytes > 0 || !products.empty(); }
  /// The files STEM0.bin, STEM1.bin and so on.
  std::vector<Bytes> readArrays(const std::string &stem) const;
  Status compare(const std::vector<Bytes> &actual, const std::vector<Bytes> &expected) const;

  std::filesystem::path folder;
  uint64_t seed = 0;
  std::vector<Tolerance> tolerances;
  std::vector<int64_t> indexBounds;
  double bytes = 0;
  std::vector<Product> products;
};

/// The same values on every call: small floats of `element`, or i64 below `indexBound`.
Bytes makeUpArray(ElementType element, int64_t bytes, int64_t indexBound);

} // namespace vmesh::kit
