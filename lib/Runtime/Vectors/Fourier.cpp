//===- Fourier.cpp - Fourier transforms, with a line in each lane ---------===//
//
// Cooley and Tukey's decimation in time, in place, for any mix of radices. Every lane takes the
// same steps with the same roots, so only reading and writing move anything across lanes, and no
// line's NaN or size can reach another. A real line of even length is taken as a complex one of
// half that, whose halves are told apart as it is written.
//
//===----------------------------------------------------------------------===//

#include "Entries.h"
#include "Vectors.h"

namespace vmesh::rt {
namespace {

template <typename T>
class Fourier {
  using Lanes = Vectors<T>;
  using V = typename Lanes::Type;
  static constexpr int kLanes = Lanes::kLanes, kMostRadix = 128;

  struct Complex {
    V re, im;
    Complex operator+(Complex other) const { return {re + other.re, im + other.im}; }
    Complex operator-(Complex other) const { return {re - other.re, im - other.im}; }
    Complex operator*(T factor) const { return {re * factor, im * factor}; }
    Complex times(const T *root) const {
      return {re * root[0] - im * root[1], re * root[1] + im * root[0]};
    }
    Complex timesMinusI() const { return {im, -re}; }
    Complex conjugate() const { return {re, V{} - im}; }
  };

public:
  Fourier(const Transform &transform, const void *roots, void *scratch)
      : t(transform), isHalved(t.isInputReal && t.length % 2 == 0),
        size(isHalved ? t.length / 2 : t.length), roots(static_cast<const T *>(roots)),
        terms(static_cast<Complex *>(scratch)), places(reinterpret_cast<int32_t *>(terms + size)) {
    int64_t rest = size;
    for (; rest % 4 == 0; rest /= 4)
      radices[stages++] = 4;
    for (int radix = 2; rest > 1; ++radix)
      for (; rest % radix == 0; rest /= radix)
        radices[stages++] = radix;
    // The last stage joins the terms whose indices have the same remainder by its radix.
    places[0] = 0;
    for (int64_t stage = stages - 1, known = 1; stage >= 0; known *= radices[stage--])
      for (int64_t i = known; i < known * radices[stage]; ++i)
        places[i] = static_cast<int32_t>(places[i - known] + size / known / radices[stage]);
  }

  void run(const T *input, T *output, int64_t task) {
    int64_t parts = t.isInputReal ? 1 : 2, groups = (t.inner - 1) / kTransformLines + 1;
    bool isLast = t.inner == 1;
    int64_t first = (isLast ? task : task % groups) * kTransformLines;
    int64_t end = lesser(first + kTransformLines, isLast ? t.outer : t.inner);
    for (; first < end; first += kLanes) {
      int64_t count = lesser(kLanes, end - first);
      auto locate = [&](int64_t length) {
        return isLast ? first * length : task / groups * length * t.inner + first;
      };
      const T *from = input + locate(t.inputLength) * parts;
      T *to = output + locate(t.outputLength) * 2;
      isLast ? readLines(from, count) : readAcross(from, count, to);
      for (int64_t stage = 0, span = 1; stage < stages; span *= radices[stage++])
        join(radices[stage], span);
      isLast ? writeLines(to, count) : writeAcross(to, count);
    }
  }

private:
  /// Too many lines are under way at once for the hardware to look ahead. The element need not
  /// exist.
  static void prefetch(const T *start, int64_t position) {
    uintptr_t address = reinterpret_cast<uintptr_t>(start) + position * sizeof(T);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void *>(address), /*rw=*/0, /*locality=*/2);
  }

  /// An inverse is a transform with the parts exchanged, before and after.
  void put(int64_t index, V re, V im) {
    terms[places[index]] = t.isInverse && !t.isInputReal ? Complex{im, re} : Complex{re, im};
  }

  [[gnu::always_inline]] Complex get(int64_t k) const {
    if (!t.isInputReal)
      return t.isInverse ? Complex{terms[k].im, terms[k].re} : terms[k];
    bool isMirrored = 2 * k > t.length;
    k = isMirrored ? t.length - k : k;
    Complex term = terms[k == size ? 0 : k];
    if (isHalved) {
      Complex other = terms[k == 0 ? 0 : size - k].conjugate();
      term = ((term + other) + (term - other).timesMinusI().times(roots + 2 * k)) * T(0.5);
    }
    return isMirrored != static_cast<bool>(t.isInverse) ? term.conjugate() : term;
  }

  void readLines(const T *input, int64_t count) {
    int64_t given = t.inputLength * (t.isInputReal ? 1 : 2);
    bool hasPairs = isHalved || !t.isInputReal;
    for (int64_t first = 0; first < (hasPairs ? 2 * size : size); first += kLanes) {
      typename Lanes::Square square;
      for (int line = 0; line < kLanes; ++line) {
        square.rows[line] =
            Lanes::load(input + lesser(line, count - 1) * given + first, given - first);
        prefetch(input, (line + kLanes) * given + first);
      }
      square.transpose();
      for (int i = 0; hasPairs && i < kLanes && first + i < 2 * size; i += 2)
        put((first + i) / 2, square.rows[i], square.rows[i + 1]);
      for (int i = 0; !hasPairs && i < kLanes && first + i < size; ++i)
        put(first + i, square.rows[i], V{});
    }
  }

  void writeLines(T *output, int64_t count) const {
    int64_t wanted = 2 * t.outputLength;
    for (int64_t first = 0; first < wanted; first += kLanes) {
      typename Lanes::Square square;
      for (int i = 0; i < kLanes; i += 2) {
        Complex term = get(lesser((first + i) / 2, t.outputLength - 1));
        square.rows[i] = term.re;
        square.rows[i + 1] = term.im;
      }
      square.transpose();
      for (int line = 0; line < count; ++line) {
        Lanes::store(square.rows[line], output + line * wanted + first, wanted - first);
        prefetch(output, (line + kLanes) * wanted + first);
      }
    }
  }

  void readAcross(const T *input, int64_t count, const T *output) {
    auto read = [&](int64_t j, int64_t parts, int64_t skip) {
      return j < t.inputLength
                 ? Lanes::load(input + j * t.inner * parts + skip, count * parts - skip)
                 : V{};
    };
    for (int64_t j = 0; j < size; ++j) {
      for (int64_t skip = 0; skip <= 2 * kLanes; skip += kLanes)
        prefetch(output, 2 * j * t.inner + skip);
      if (t.isInputReal) {
        put(j, read(isHalved ? 2 * j : j, 1, 0), isHalved ? read(2 * j + 1, 1, 0) : V{});
        continue;
      }
      V low = read(j, 2, 0), high = read(j, 2, kLanes);
      put(j, Lanes::template alternate<0>(low, high), Lanes::template alternate<1>(low, high));
    }
  }

  void writeAcross(T *output, int64_t count) const {
    for (int64_t k = 0; k < t.outputLength; ++k, output += 2 * t.inner) {
      auto [re, im] = get(k);
      Lanes::store(Lanes::template interleave<0>(re, im), output, 2 * count);
      Lanes::store(Lanes::template interleave<1>(re, im), output + kLanes, 2 * count - kLanes);
    }
  }

  /// Makes one transform of each `radix` neighbouring ones of the length `span`.
  void join(int radix, int64_t span) {
    switch (radix) {
    case 2:
      return joinBy<2>(2, span);
    case 3:
      return joinBy<3>(3, span);
    case 4:
      return joinBy<4>(4, span);
    case 5:
      return joinBy<5>(5, span);
    default:
      return joinBy<kMostRadix>(radix, span);
    }
  }

  template <int Most>
  void joinBy(int given, int64_t span) {
    const int radix = Most < kMostRadix ? Most : given;
    Complex *all = terms, *end = terms + size;
    const T *table = roots;
    const int64_t step = 2 * t.length / (span * radix);
    Complex x[Most]; // NOLINT(modernize-avoid-c-arrays)
    for (; all != end; all += span * radix) {
      for (int64_t j = 0; j < span; ++j) {
        for (int q = 0; q < radix; ++q)
          x[q] = all[j + q * span];
        for (int q = 1; j > 0 && q < radix; ++q)
          x[q] = x[q].times(table + j * q * step);
        combine(x, radix, table, span * step, all + j, span);
      }
    }
  }

  /// The transform of `x`, whose roots are `step` apart in the table.
  [[gnu::always_inline]] static void combine(Complex *x, int radix, const T *table, int64_t step,
                                             Complex *out, int64_t span) {
    if (radix == 2) {
      out[0] = x[0] + x[1];
      out[span] = x[0] - x[1];
      return;
    }
    if (radix == 4) {
      Complex even = x[0] + x[2], odd = x[1] + x[3];
      Complex near = x[0] - x[2], far = (x[1] - x[3]).timesMinusI();
      out[0] = even + odd;
      out[span] = near + far;
      out[2 * span] = even - odd;
      out[3 * span] = near - far;
      return;
    }
    // Terms q and radix - q have conjugate roots, so their sum and their difference have real ones.
    Complex total = x[0];
    for (int q = 1; q <= radix / 2; ++q) {
      Complex sum = x[q] + x[radix - q];
      x[radix - q] = (x[q] - x[radix - q]).timesMinusI();
      x[q] = sum;
      total = total + sum;
    }
    out[0] = total;
    for (int k = 1; k <= radix / 2; ++k) {
      Complex even = x[0], odd{};
      for (int q = 1, turns = k; q <= radix / 2; ++q, turns += turns + k < radix ? k : k - radix) {
        even = even + x[q] * table[turns * step];
        odd = odd + x[radix - q] * table[turns * step + 1];
      }
      out[k * span] = even - odd;
      out[(radix - k) * span] = even + odd;
    }
  }

  const Transform t;
  const bool isHalved;
  const int64_t size;
  const T *roots;
  Complex *terms;
  /// Where each term of the input goes in `terms`.
  int32_t *places;
  int radices[16], stages = 0; // NOLINT(modernize-avoid-c-arrays)
};

template <typename T>
void runTasks(const Transform &transform, const void *roots, const void *input, void *output,
              int64_t begin, int64_t end, void *scratch) {
  Fourier<T> fourier(transform, roots, scratch);
  for (int64_t task = begin; task < end; ++task)
    fourier.run(static_cast<const T *>(input), static_cast<T *>(output), task);
}

} // namespace

template <>
void runTransform<VMESH_VECTOR_BITS>(const Transform &transform, const void *roots,
                                     const void *input, void *output, int64_t begin, int64_t end,
                                     void *scratch) {
  (transform.realBytes == 4 ? runTasks<float> : runTasks<double>)(transform, roots, input, output,
                                                                  begin, end, scratch);
}

} // namespace vmesh::rt
