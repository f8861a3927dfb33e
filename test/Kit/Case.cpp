//===- Case.cpp - One folder of the kit -----------------------------------===//

#include "Case.h"

#include <cmath>
#include <fstream>
#include <random>
#include <span>
#include <sstream>

namespace vmesh::kit {

namespace fs = std::filesystem;

static std::optional<ElementType> readFloatType(std::istream &in) {
  std::string name;
  in >> name;
  for (ElementType type : {ElementType::F16, ElementType::BF16, ElementType::F32, ElementType::F64})
    if (getName(type) == name)
      return type;
  return std::nullopt;
}

/// A stream cannot read `inf`.
static double readNumber(std::istream &in) {
  std::string word;
  in >> word;
  return std::strtod(word.c_str(), nullptr);
}

Result<Case> Case::read(const fs::path &folder) {
  Case read{folder};
  std::ifstream in(folder / "case.txt");
  if (!in)
    return Error{"it has no case.txt"};
  for (std::string key; in >> key;) {
    if (key == "seed") {
      in >> read.seed;
    } else if (key == "result") {
      read.tolerances.push_back({readFloatType(in), readNumber(in), readNumber(in)});
    } else if (key == "argument") {
      in >> read.indexBounds.emplace_back();
    } else if (key == "bytes") {
      in >> read.bytes;
    } else if (key == "matmul") {
      Product &product = read.products.emplace_back();
      product.element = readFloatType(in).value_or(product.element);
      in >> product.rows >> product.columns >> product.depth;
    } else {
      in.setstate(std::ios::failbit);
    }
    if (!in)
      return Error{"its case.txt is damaged at '" + key + "'"};
  }
  return read;
}

std::vector<Bytes> Case::readArrays(const std::string &stem) const {
  std::vector<Bytes> arrays;
  for (std::error_code problem;;) {
    fs::path path = folder / (stem + std::to_string(arrays.size()) + ".bin");
    uintmax_t size = fs::file_size(path, problem);
    if (problem)
      return arrays;
    Bytes &array = arrays.emplace_back(size);
    std::ifstream(path, std::ios::binary).read(reinterpret_cast<char *>(array.data()), size);
  }
}

template <typename T>
static std::span<const T> viewAs(const Bytes &bytes) {
  return {reinterpret_cast<const T *>(bytes.data()), bytes.size() / sizeof(T)};
}

/// Without a kind of float, the elements are bytes, and must be equal.
static Status compareArrays(const Bytes &actual, const Bytes &expected, Tolerance tolerance) {
  if (actual.size() != expected.size())
    return Error{"has " + std::to_string(actual.size()) + " bytes, and not " +
                 std::to_string(expected.size())};
  if (!tolerance.element)
    tolerance = {ElementType::U8};
  // Nothing can be said of a value that went through a pole.
  if (std::isinf(tolerance.absolute))
    return {};
  return visitElementType(*tolerance.element, [&]<typename T>(T) -> Status {
    using Wide = std::conditional_t<kIsHalfWidthFloat<T>, float, double>;
    std::span<const T> got = viewAs<T>(actual), want = viewAs<T>(expected);
    for (size_t i = 0; i < got.size(); ++i) {
      double a = static_cast<Wide>(got[i]), b = static_cast<Wide>(want[i]);
      double allowed = std::isfinite(b) ? tolerance.absolute + tolerance.relative * std::abs(b) : 0;
      if (a == b || std::abs(a - b) <= allowed || (std::isnan(a) && std::isnan(b)))
        continue;
      std::ostringstream text;
      text.precision(9);
      text << "has " << a << " at " << (std::is_integral_v<T> ? "byte " : "element ") << i
           << ", and not " << b << " to within " << allowed;
      return Error{text.str()};
    }
    return {};
  });
}

Status Case::compare(const std::vector<Bytes> &actual, const std::vector<Bytes> &expected) const {
  if (actual.size() != expected.size() || actual.size() != tolerances.size())
    return Error{"the kit does not say what each of its results should be"};
  for (size_t i = 0; i < actual.size(); ++i)
    if (Status same = compareArrays(actual[i], expected[i], tolerances[i]); !same)
      return Error{"result " + std::to_string(i) + " " + same.getError().message};
  return {};
}

template <typename T>
static Bytes fill(int64_t bytes, auto draw) {
  Bytes array(bytes);
  std::minstd_rand random(bytes);
  for (T &value : std::span(reinterpret_cast<T *>(array.data()), bytes / sizeof(T)))
    value = T(draw(random()));
  return array;
}

Bytes makeUpArray(ElementType element, int64_t bytes, int64_t indexBound) {
  if (indexBound > 0)
    return fill<int64_t>(bytes, [&](int64_t number) { return number % indexBound; });
  auto small = [](int64_t number) { return static_cast<float>(number % 4001 - 2000) * 1e-4F; };
  return element == ElementType::F16 ? fill<Half>(bytes, small) : fill<float>(bytes, small);
}

} // namespace vmesh::kit
