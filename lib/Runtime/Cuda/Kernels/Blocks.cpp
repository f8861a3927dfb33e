//===- Blocks.cpp - Device code that reorders and combines blocks ---------===//
//
// Freestanding C++ for the nvptx64 target. The build embeds it as PTX, which the driver compiles
// for its GPU, and as bitcode for the emulator. Values combine as in ../../Box.cpp.
//
//===----------------------------------------------------------------------===//

namespace {

using Index = long long;
using Wide = unsigned long long;

/// As in Placement.h, which needs a hosted library.
enum class Combiner : Index { Sum, Avg, Max, Min, Prod };

struct BFloat16 {
  unsigned short bits;

  explicit BFloat16(float value) {
    auto word = __builtin_bit_cast(unsigned, value);
    bits =
        __builtin_isnan(value) ? (word >> 16) | 0x40 : (word + 0x7fff + ((word >> 16) & 1)) >> 16;
  }
  explicit operator float() const { return __builtin_bit_cast(float, unsigned{bits} << 16); }
};

using Bytes16 [[gnu::vector_size(16)]] = unsigned;

template <typename Body>
void forEachIndex(Index count, Body body) {
  Index threads = __nvvm_read_ptx_sreg_ntid_x(), step = threads * __nvvm_read_ptx_sreg_nctaid_x();
  for (Index i = threads * __nvvm_read_ptx_sreg_ctaid_x() + __nvvm_read_ptx_sreg_tid_x(); i < count;
       i += step)
    body(i);
}

/// One element of each of `size` blocks, as the type in which elements are compared.
template <typename T, typename Value>
struct Column {
  const T *first;
  Index size, stride;

  Value operator[](Index block) const { return static_cast<Value>(first[block * stride]); }

  template <typename Accumulator, typename Step>
  Accumulator fold(Step step) const {
    auto total = static_cast<Accumulator>(+(*this)[0]);
    for (Index block = 1; block < size; ++block)
      total = step(total, static_cast<Accumulator>((*this)[block]));
    return total;
  }
};

constexpr auto kAdd = [](auto a, auto b) { return a + b; };

template <typename T, typename Value>
double average(Column<T, Value> column) {
  return column.template fold<double>(kAdd) / column.size;
}

/// The mean of the values times `scale`. The sum carries its rounding error, so that the average of
/// equal values is that value.
double averageScaled(Column<double, double> column, double scale) {
  double sum = column[0] * scale, error = 0, size = column.size;
  for (Index block = 1; block < column.size; ++block) {
    double term = column[block] * scale, next = sum + term, added = next - sum;
    error += (sum - (next - added)) + (term - added);
    sum = next;
  }
  double mean = sum / size, rest = __builtin_fma(-mean, size, sum) + error;
  return __builtin_isfinite(rest) && rest != 0 ? mean + rest / size : mean;
}

double average(Column<double, double> column) {
  double mean = averageScaled(column, 1);
  return __builtin_isfinite(mean) ? mean : averageScaled(column, 0x1p-20) * 0x1p20;
}

template <typename Summed, typename T, typename Value>
Value combine(Column<T, Value> column, Combiner combiner) {
  switch (combiner) {
  case Combiner::Sum:
    return column.template fold<Summed>(kAdd);
  case Combiner::Prod:
    return column.template fold<Summed>([](Summed a, Summed b) { return a * b; });
  // NOLINTBEGIN(misc-redundant-expression): b != b finds a NaN.
  case Combiner::Max:
    return column.template fold<Value>([](Value a, Value b) { return b > a || b != b ? b : a; });
  case Combiner::Min:
    return column.template fold<Value>([](Value a, Value b) { return b < a || b != b ? b : a; });
  // NOLINTEND(misc-redundant-expression)
  case Combiner::Avg:
    break;
  }
  return average(column);
}

} // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type.

/// Combines `size` blocks of `count` elements, in order.
#define COMBINE(name, T, Value, Summed)                                                            \
  extern "C" [[clang::nvptx_kernel]] void vmesh_combine_##name(                                    \
      const T *blocks, T *out, Index size, Index count, Combiner combiner) {                       \
    forEachIndex(count, [=](Index i) {                                                             \
      out[i] =                                                                                     \
          static_cast<T>(combine<Summed>(Column<T, Value>{blocks + i, size, count}, combiner));    \
    });                                                                                            \
  }

COMBINE(i1, bool, bool, Wide)
COMBINE(i8, signed char, signed char, Wide)
COMBINE(i16, short, short, Wide)
COMBINE(i32, int, int, Wide)
COMBINE(i64, Index, Index, Wide)
COMBINE(ui8, unsigned char, unsigned char, Wide)
COMBINE(ui16, unsigned short, unsigned short, Wide)
COMBINE(ui32, unsigned, unsigned, Wide)
COMBINE(ui64, Wide, Wide, Wide)
COMBINE(f16, _Float16, float, float)
COMBINE(bf16, BFloat16, float, float)
COMBINE(f32, float, float, float)
COMBINE(f64, double, double, double)

/// out[i] is the address of block `i`, as a batched solver wants them.
extern "C" [[clang::nvptx_kernel]] void vmesh_list_blocks(Wide *out, Wide first, Wide bytes,
                                                          Index count) {
  forEachIndex(count, [=](Index i) { out[i] = first + i * bytes; });
}

/// out[c][r][i] = in[r][c][i], in units of so many bytes.
#define TRANSPOSE(bytes, T)                                                                        \
  extern "C" [[clang::nvptx_kernel]] void vmesh_transpose_##bytes(const T *in, T *out, Index rows, \
                                                                  Index columns, Index inner) {    \
    forEachIndex(rows * columns * inner, [=](Index i) {                                            \
      Index run = i / inner;                                                                       \
      out[i] = in[(run % rows * columns + run / rows) * inner + i % inner];                        \
    });                                                                                            \
  }

TRANSPOSE(1, unsigned char)
TRANSPOSE(2, unsigned short)
TRANSPOSE(4, unsigned)
TRANSPOSE(8, Wide)
TRANSPOSE(16, Bytes16)

// NOLINTEND(bugprone-macro-parentheses)
