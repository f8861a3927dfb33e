//===- Vectors.h - Vectors of the width that this source is compiled for --===//
//
// The linker keeps one copy of an inline function, and might keep that of a wider build. So all in
// this folder has internal linkage, and uses no function of the standard library that is inline.
//
//===----------------------------------------------------------------------===//

#pragma once

#include <cstdint>
#include <cstring>
#include <utility>

#ifdef __AVX512F__
#include <immintrin.h>
#endif

#ifndef VMESH_VECTOR_BITS
#define VMESH_VECTOR_BITS 128
#endif

namespace vmesh::rt {
// NOLINTNEXTLINE(misc-anonymous-namespace-in-header)
namespace {

template <typename T>
struct Vectors {
  using Type [[gnu::vector_size(VMESH_VECTOR_BITS / 8)]] = T;
  static constexpr int kLanes = VMESH_VECTOR_BITS / 8 / sizeof(T);

  static constexpr int64_t roundUp(int64_t count) { return (count + kLanes - 1) / kLanes * kLanes; }

  /// The first `count` lanes. The others are zeros.
  static Type load(const T *from, int64_t count = kLanes) {
    Type whole;
    if (count >= kLanes)
      return std::memcpy(&whole, from, sizeof whole), whole;
    if (count <= 0)
      return Type{};
#ifdef __AVX512F__
    return reinterpret_cast<Type>(_mm512_maskz_loadu_epi32(getMask(count), from));
#else
    Type part{};
    std::memcpy(&part, from, count * sizeof(T));
    return part;
#endif
  }

  static void store(Type value, T *to, int64_t count = kLanes) {
    if (count >= kLanes) {
      std::memcpy(to, &value, sizeof value);
    } else if (count > 0) {
#ifdef __AVX512F__
      _mm512_mask_storeu_epi32(to, getMask(count), reinterpret_cast<__m512i>(value));
#else
      Type part = value;
      std::memcpy(to, &part, count * sizeof(T));
#endif
    }
  }

  /// A bit for each four bytes of `count` lanes.
  static uint16_t getMask(int64_t count) { return (1U << count * sizeof(T) / 4) - 1; }

  /// Half of the lanes of each, in turns.
  template <int Half>
  static Type interleave(Type even, Type odd) {
    return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
      return __builtin_shufflevector(even, odd,
                                     (Half * kLanes / 2 + Lane / 2 + Lane % 2 * kLanes)...);
    }(std::make_integer_sequence<int, kLanes>());
  }

  /// Every other lane of the two, end to end.
  template <int First>
  static Type alternate(Type low, Type high) {
    return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
      return __builtin_shufflevector(low, high, (First + 2 * Lane)...);
    }(std::make_integer_sequence<int, kLanes>());
  }

  struct Square {
    Type rows[kLanes]; // NOLINT(modernize-avoid-c-arrays)

    [[gnu::always_inline]] void transpose() {
#pragma GCC unroll 4
      for (int done = 1; done < kLanes; done *= 2) {
        Square old = *this;
#pragma GCC unroll 8
        for (int i = 0; i < kLanes / 2; ++i) {
          rows[2 * i] = interleave<0>(old.rows[i], old.rows[i + kLanes / 2]);
          rows[2 * i + 1] = interleave<1>(old.rows[i], old.rows[i + kLanes / 2]);
        }
      }
    }
  };
};

constexpr int64_t lesser(int64_t x, int64_t y) { return x < y ? x : y; }

} // namespace
} // namespace vmesh::rt
