// The compilers' own vector types, on which C++'s operators work lane by lane. A comparison gives a mask of integers.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#ifdef __SSE2__
#include <immintrin.h>
#endif

#define TAPEGRAD_INLINE [[gnu::always_inline]] inline

namespace tapegrad::simd {

#ifdef __AVX__
inline constexpr int kVectorBytes = 32;
#else
inline constexpr int kVectorBytes = 16;
#endif

template <class T, int bytes>
struct VectorOf {
  typedef T type __attribute__((vector_size(bytes)));
};
template <class T, int bytes = kVectorBytes>
using Vector = typename VectorOf<T, bytes>::type;

template <class T>
inline constexpr int64_t kWidth = kVectorBytes / sizeof(T);

template <class V>
using Item = std::remove_cvref_t<decltype(V{}[0])>;
template <class V>
inline constexpr int kLanes = sizeof(V) / sizeof(Item<V>);
template <class V>
inline constexpr bool kIsSingle = sizeof(Item<V>) == 4;
template <class V>
using Limits = std::numeric_limits<Item<V>>;
template <class V>
using Bits = Vector<std::conditional_t<kIsSingle<V>, uint32_t, uint64_t>, sizeof(V)>;

// A constant that depends on the precision.
template <class V>
constexpr Item<V> either(double for_float, double for_double) {
  return static_cast<Item<V>>(kIsSingle<V> ? for_float : for_double);
}

template <class V>
TAPEGRAD_INLINE V splat(Item<V> x) {
  return x - V{};
}

template <class V>
TAPEGRAD_INLINE V load_as(const void* from) {
  V x;
  std::memcpy(&x, from, sizeof x);
  return x;
}
template <class T>
TAPEGRAD_INLINE Vector<T> load(const T* from) {
  return load_as<Vector<T>>(from);
}
template <class V>
TAPEGRAD_INLINE void store(void* to, V x) {
  std::memcpy(to, &x, sizeof x);
}

// The processor's own fetching stops at each page. Any address will do here, even one beyond an array.
TAPEGRAD_INLINE void prefetch(const void* base, int64_t bytes_on = 2048) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + bytes_on));
}

template <class V>
TAPEGRAD_INLINE Bits<V> bits(V x) {
  return reinterpret_cast<Bits<V>>(x);
}
template <class V, class Integers>
TAPEGRAD_INLINE V from_bits(Integers x) {
  return reinterpret_cast<V>(x);
}

// `x` where the mask holds, and zero elsewhere.
template <class V, class Mask>
TAPEGRAD_INLINE V only(Mask mask, V x) {
  return from_bits<V>(bits(mask) & bits(x));
}

template <class Mask>
TAPEGRAD_INLINE bool all(Mask mask) {
#if defined(__AVX__)
  return _mm256_movemask_ps(reinterpret_cast<__m256>(mask)) == 0xff;
#elif defined(__SSE2__)
  return _mm_movemask_ps(reinterpret_cast<__m128>(mask)) == 0xf;
#else
  const auto halves = reinterpret_cast<Vector<uint64_t>>(mask);
  return (halves[0] & halves[1]) == UINT64_MAX;
#endif
}

template <class V>
TAPEGRAD_INLINE Bits<V> sign_bit(V x) {
  return bits(x) & bits(splat<V>(-0.0));
}
template <class V>
TAPEGRAD_INLINE V abs(V x) {
  return from_bits<V>(bits(x) & ~bits(splat<V>(-0.0)));
}
// Negates `x` where `sign` has its sign bit.
template <class V>
TAPEGRAD_INLINE V flip_sign(V x, V sign) {
  return from_bits<V>(bits(x) ^ sign_bit(sign));
}

// Both give `x` where either is NaN.
template <class V>
TAPEGRAD_INLINE V at_most(V x, V bound) {
  return bound < x ? bound : x;
}
template <class V>
TAPEGRAD_INLINE V at_least(V x, V bound) {
  return bound > x ? bound : x;
}

template <class V>
TAPEGRAD_INLINE V sqrt(V x) {
  for (int i = 0; i < kLanes<V>; ++i) x[i] = std::sqrt(x[i]);
  return x;
}

// The lanes `first`, `first + step` and so on of `a` followed by `b`.
template <int first, int step, int count, class V>
TAPEGRAD_INLINE auto pick(V a, V b) {
  return [&]<int... i>(std::integer_sequence<int, i...>) __attribute__((always_inline)) {
    return __builtin_shufflevector(a, b, (first + i * step)...);
  }(std::make_integer_sequence<int, count>());
}

// Combines the lanes in pairs until one is left. F takes both vectors and scalars.
template <class F, class V>
TAPEGRAD_INLINE Item<V> fold(V x) {
  constexpr int kHalf = kLanes<V> / 2;
  if constexpr (kHalf == 1) {
    const Item<V> first = x[0], second = x[1];
    return F{}(first, second);
  } else {
    return fold<F>(F{}(pick<0, 1, kHalf>(x, x), pick<kHalf, 1, kHalf>(x, x)));
  }
}

// Holds in the last `count` lanes.
template <class V>
TAPEGRAD_INLINE auto last_lanes(int64_t count) {
  V positions{};
  for (int i = 0; i < kLanes<V>; ++i) positions[i] = kLanes<V> - i;
  return positions <= static_cast<Item<V>>(count);
}

// The larger or the smaller of two scalars or vectors, and NaN if either is.
template <bool larger>
struct Extremum {
  template <class V>
  TAPEGRAD_INLINE V operator()(V x, V y) const {
    const V chosen = larger ? (x > y ? x : y) : (x < y ? x : y);
    if constexpr (std::is_arithmetic_v<V>) {
      return x != x ? x : chosen;
    } else {
      // All ones make a NaN.
      using Mask = decltype(x != x);
      return reinterpret_cast<V>(reinterpret_cast<Mask>(chosen) | (x != x));
    }
  }
};

}  // namespace tapegrad::simd
