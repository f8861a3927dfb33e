//===- RoutineValues.cpp - What each routine computes, by plain loops -----===//

#include "RoutineValues.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

#include <complex>
#include <numbers>
#include <numeric>

namespace vmesh::emu {

using llvm::seq;

static double dot(const double *a, const double *b, int64_t count) {
  return std::inner_product(a, a + count, b, 0.0);
}

static void addScaled(double *to, double factor, const double *from, int64_t count) {
  for (int64_t i : seq(count))
    to[i] += factor * from[i];
}

static void computeLinear(const RoutineCall &call, std::vector<Numbers> &t) {
  int64_t depth = call.tensors[0].shape[1], columns = call.tensors[2].shape[0];
  for (int64_t i : seq(std::ssize(t[3]))) {
    double x = t[2][i % columns];
    for (int64_t k : seq(depth))
      x += t[0][i / columns * depth + k] *
           t[1][call.options[0] != 0 ? k * columns + i % columns : i % columns * depth + k];
    double inner = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
    t[3][i] = call.options[1] != 0 ? x * (1 + std::tanh(inner)) / 2 : x;
  }
}

static void computeAttention(const RoutineCall &call, std::vector<Numbers> &t) {
  const Shape &query = call.tensors[0].shape, &value = call.tensors[2].shape;
  int64_t queries = query[2], keys = value[2], d = query[3], e = value[3];
  bool isGrad = call.name == "attention_grad";
  size_t bias = isGrad ? 6 : 3, out = call.numOperands;
  double scale = call.options[0];
  for (int64_t row : seq(query[0] * query[1] * queries)) {
    int64_t head = row / queries, i = row % queries, first = head * keys;
    Numbers scores(call.options[1] != 0 ? std::min(i + 1, keys) : keys);
    for (int64_t j : seq(std::ssize(scores)))
      scores[j] = scale * dot(&t[0][row * d], &t[1][(first + j) * d], d) +
                  (bias < out ? t[bias][(head / query[1] * queries + i) * keys + j] : 0);
    if (isGrad) {
      const double *pull = &t[4][row * e];
      double delta = dot(pull, &t[3][row * e], e);
      for (int64_t j : seq(std::ssize(scores))) {
        double weight = std::exp(scores[j] - t[5][row]);
        double slope = scale * weight * (dot(pull, &t[2][(first + j) * e], e) - delta);
        addScaled(&t[out][row * d], slope, &t[1][(first + j) * d], d);
        addScaled(&t[out + 1][(first + j) * d], slope, &t[0][row * d], d);
        addScaled(&t[out + 2][(first + j) * e], weight, pull, e);
      }
      continue;
    }
    double peak = *llvm::max_element(scores), total = 0;
    for (double score : scores)
      total += std::exp(score - peak);
    for (int64_t j : seq(std::ssize(scores)))
      addScaled(&t[out][row * e], std::exp(scores[j] - peak) / total, &t[2][(first + j) * e], e);
    t.back()[row] = call.countResults() == 3 ? total : peak + std::log(total);
    if (call.countResults() == 3)
      t[out + 1][row] = peak;
  }
}

static void computeConvolution(const RoutineCall &call, std::vector<Numbers> &t) {
  using Roles = std::array<size_t, 3>;
  auto [x, w, y] = call.name == "convolution"              ? Roles{0, 1, 2}
                   : call.name == "convolution_input_grad" ? Roles{2, 1, 0}
                                                           : Roles{0, 2, 1};
  const Shape &image = call.tensors[x].shape, &weight = call.tensors[w].shape,
              &output = call.tensors[y].shape;
  int64_t ndim = std::ssize(image) - 3, groups = weight[0], filters = weight[1],
          channels = weight.back(), taps = std::ssize(t[w]) / (groups * filters * channels);
  for (int64_t pair : seq(std::ssize(t[y]) / (groups * filters) * taps)) {
    int64_t place = pair / taps, tap = pair % taps, pixel = 0, span = 1;
    bool isInside = true;
    for (int64_t dim : llvm::reverse(seq(ndim))) {
      auto option = [&](int64_t part) {
        return static_cast<int64_t>(call.options[part * ndim + dim]);
      };
      int64_t at =
          place % output[1 + dim] * option(0) + tap % weight[2 + dim] * option(2) - option(1);
      isInside &= at >= 0 && at < image[1 + dim];
      pixel += at * span;
      span *= image[1 + dim];
      place /= output[1 + dim];
      tap /= weight[2 + dim];
    }
    for (int64_t filter : seq(isInside ? groups * filters : 0)) {
      double *a = &t[x][((place * span + pixel) * groups + filter / filters) * channels];
      double *b = &t[w][(filter * taps + pair % taps) * channels];
      double &c = t[y][pair / taps * groups * filters + filter];
      if (y == 2)
        c += dot(a, b, channels);
      else
        addScaled(x == 2 ? a : b, c, x == 2 ? b : a, channels);
    }
  }
}

static void computeFft(const RoutineCall &call, std::vector<Numbers> &t) {
  int64_t length = call.tensors[0].shape[1], terms = call.tensors[1].shape[1];
  bool isReal = call.tensors[0].shape.size() == 2;
  double turn = (call.options[0] != 0 ? 2 : -2) * std::numbers::pi / static_cast<double>(length);
  std::vector<std::complex<double>> roots;
  for (int64_t j : seq(length))
    roots.push_back(std::polar(1.0, turn * static_cast<double>(j)));
  for (int64_t i : seq(std::ssize(t[1]) / 2)) {
    std::complex<double> sum;
    for (int64_t j : seq(length)) {
      int64_t at = i / terms * length + j;
      sum += roots[i % terms * j % length] *
             (isReal ? t[0][at] : std::complex(t[0][2 * at], t[0][2 * at + 1]));
    }
    t[1][2 * i] = sum.real();
    t[1][2 * i + 1] = sum.imag();
  }
}

/// The next three work in place on `n` columns of `m` elements.
static void factorCholesky(double *a, int64_t n, double &minor) {
  for (int64_t j : seq(n)) {
    double *column = a + j * n;
    std::fill_n(column, j, NAN);
    if (!(column[j] > 0)) {
      minor = static_cast<double>(j + 1);
      return;
    }
    double root = std::sqrt(column[j]);
    for (int64_t i : seq(j, n))
      column[i] /= root;
    for (int64_t k : seq(j + 1, n))
      addScaled(a + k * n + k, -column[k], column + k, n - k);
  }
}

static void factorLu(double *a, int64_t m, int64_t n, double *pivots) {
  for (int64_t j : seq(std::min(m, n))) {
    double *column = a + j * m;
    int64_t row =
        std::ranges::max_element(column + j, column + m, {}, [](double x) { return std::abs(x); }) -
        column;
    pivots[j] = static_cast<double>(row + 1);
    for (int64_t k : seq(n))
      std::swap(a[k * m + j], a[k * m + row]);
    for (int64_t i : seq(j + 1, m))
      column[i] /= column[j] == 0 ? 1 : column[j];
    for (int64_t k : seq(j + 1, n))
      addScaled(a + k * m + j + 1, -a[k * m + j], column + j + 1, m - j - 1);
  }
}

static void factorQr(double *a, int64_t m, int64_t n, double *q) {
  int64_t k = std::min(m, n);
  std::vector<Numbers> mirrors(k, Numbers(m));
  auto reflect = [&](const Numbers &v, double *column) {
    if (double square = dot(v.data(), v.data(), m); square != 0)
      addScaled(column, -2 * dot(v.data(), column, m) / square, v.data(), m);
  };
  for (int64_t j : seq(k)) {
    double *head = a + j * m + j;
    if (dot(head + 1, head + 1, m - j - 1) != 0) {
      std::copy_n(head, m - j, &mirrors[j][j]);
      mirrors[j][j] += (*head < 0 ? -1 : 1) * std::sqrt(dot(head, head, m - j));
    }
    for (int64_t column : seq(j, n))
      reflect(mirrors[j], a + column * m);
    std::fill_n(head + 1, m - j - 1, NAN);
    q[j * m + j] = 1;
    for (int64_t earlier : llvm::reverse(seq(j + 1)))
      reflect(mirrors[earlier], q + j * m);
  }
}

/// Row-major, with `p` columns in `x`.
static void solveTriangle(const double *a, double *x, int64_t n, int64_t p, bool isUpper,
                          bool isUnit) {
  for (int64_t turn : seq(n)) {
    int64_t i = isUpper ? n - 1 - turn : turn;
    for (int64_t j : isUpper ? seq(i + 1, n) : seq(i))
      addScaled(x + i * p, -a[i * n + j], x + j * p, p);
    for (int64_t column : seq(isUnit ? 0 : p))
      x[i * p + column] /= a[i * n + i];
  }
}

static void computeMatrices(const RoutineCall &call, std::vector<Numbers> &t) {
  size_t out = call.numOperands;
  const Shape &shape = call.tensors[out].shape;
  int64_t n = shape[1], m = shape[2], k = std::min(m, n);
  t[out] = t[out - 1];
  for (int64_t i : seq(shape[0])) {
    double *a = &t[out][i * n * m];
    if (call.name == "cholesky")
      factorCholesky(a, n, t[2][i]);
    else if (call.name == "lu")
      factorLu(a, m, n, &t[2][i * k]);
    else if (call.name == "qr")
      factorQr(a, m, n, &t[2][i * k * m]);
    else
      solveTriangle(&t[0][i * n * n], a, n, m, call.options[0] != 0, call.options[1] != 0);
  }
}

void computeRoutine(const RoutineCall &call, std::vector<Numbers> &tensors) {
  auto compute = call.name == "linear"                  ? computeLinear
                 : call.name == "fft"                   ? computeFft
                 : call.name.starts_with("attention")   ? computeAttention
                 : call.name.starts_with("convolution") ? computeConvolution
                                                        : computeMatrices;
  compute(call, tensors);
}

} // namespace vmesh::emu
