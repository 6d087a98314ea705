// The exponential and the logarithm of a vector, from which most other functions are built. Each is within about one
// unit in the last place for every input. The polynomials here and in functions.cpp are minimax fits.
#pragma once

#include <numbers>

#include "core/simd/vector.h"

namespace tapegrad::simd {

template <class V, size_t n>
TAPEGRAD_INLINE V horner(V x, const double (&coefficients)[n]) {
  V sum = splat<V>(coefficients[n - 1]);
#pragma GCC unroll 32
  for (size_t i = 2; i <= n; ++i) sum = sum * x + static_cast<Item<V>>(coefficients[n - i]);
  return sum;
}

// Coefficients start with the constant term.
template <class V, size_t n, size_t m>
TAPEGRAD_INLINE V polynomial(V x, const double (&for_float)[n], const double (&for_double)[m]) {
  if constexpr (kIsSingle<V>) {
    return horner(x, for_float);
  } else {
    return horner(x, for_double);
  }
}

template <class V, class Mask, class Scalar, class... Inputs>
[[gnu::noinline, gnu::cold]] V mend_lanes(V result, Mask trusted, Scalar scalar, Inputs... inputs) {
  for (int i = 0; i < kLanes<V>; ++i) {
    if (!trusted[i]) result[i] = scalar(inputs[i]...);
  }
  return result;
}

// A formula for vectors covers the usual inputs. The C library does the rest: infinities, subnormals and the like.
template <class V, class Mask, class Scalar, class... Inputs>
TAPEGRAD_INLINE V mended(V result, Mask trusted, Scalar scalar, Inputs... inputs) {
  return __builtin_expect(all(trusted), 1) ? result : mend_lanes(result, trusted, scalar, inputs...);
}

template <class V>
inline constexpr int kFractionBits = Limits<V>::digits - 1;
// Adding this rounds a small number to an integer, and leaves that integer in the lowest bits.
template <class V>
inline constexpr Item<V> kRounder = either<V>(0x1.8p23, 0x1.8p52);
// Beyond this, exp overflows or gives a subnormal.
template <class V>
inline constexpr Item<V> kExpRange = either<V>(87, 708);
// The first has so few bits that its product with an exponent is exact.
template <class V>
inline constexpr Item<V> kLn2High = either<V>(0x1.62e4p-1, 0x1.62e42fefa4p-1);
template <class V>
inline constexpr Item<V> kLn2Low = either<V>(1.4286068203094173e-06, -1.7239444525614835e-13);

// exp(x) as (1 + excess) times a power of two, for x within `kExpRange`.
template <class V>
struct ExpParts {
  TAPEGRAD_INLINE explicit ExpParts(V x) {
    const V shifted = x * std::numbers::log2e_v<Item<V>> + kRounder<V>, n = shifted - kRounder<V>;
    const V r = x - n * kLn2High<V> - n * kLn2Low<V>;
    exponent = bits(shifted) << kFractionBits<V>;
    excess =
        r + r * r *
                polynomial(r, {0.49999997, 0.16666543, 0.041667204, 0.008366588, 0.0013882393},
                           {0.5, 0.16666666666666677, 0.041666666666666505, 0.008333333333321596, 0.0013888888888962372,
                            0.00019841269886234728, 2.48015871730135e-05, 2.7557244079416337e-06, 2.755740194641366e-07,
                            2.510908913096733e-08, 2.08756193622629e-09});
  }

  TAPEGRAD_INLINE V exp() const { return from_bits<V>(bits(1 + excess) + exponent); }
  TAPEGRAD_INLINE V expm1() const {
    const V power = from_bits<V>(bits(splat<V>(1)) + exponent);
    return power * excess + (power - 1);
  }

  Bits<V> exponent;
  V excess;
};

// Masked logits are common, so underflow to zero stays in vectors.
template <class V>
TAPEGRAD_INLINE V exp(V x) {
  const auto in_range = abs(x) < kExpRange<V>, vanishes = x < either<V>(-104, -746);
  return mended(only(in_range, ExpParts(x).exp()), in_range | vanishes, [](auto x) { return std::exp(x); }, x);
}

// log(x) as `exponent` times log(2), plus `rest`, for a normal x above zero.
template <class V>
struct LogParts {
  TAPEGRAD_INLINE explicit LogParts(V x) {
    // The mantissa is taken between the square roots of 1/2 and 2.
    const Bits<V> lowest = bits(splat<V>(std::numbers::sqrt2 / 2)), moved = bits(x) + (bits(splat<V>(1)) - lowest);
    const Bits<V> biased = moved >> kFractionBits<V>;
    exponent = from_bits<V>(biased | bits(splat<V>(kRounder<V>))) - (kRounder<V> + (Limits<V>::max_exponent - 1));
    const V f = from_bits<V>((moved & (bits(splat<V>(Limits<V>::min())) - 1)) + lowest) - 1;
    // log(1 + f) is 2 atanh(s), and 2s is f - sf.
    const V s = f / (2 + f), z = s * s;
    rest = f - s * (f - z * polynomial(z, {0.66666776, 0.3997753, 0.29872036},
                                       {0.6666666666666734, 0.399999999994139, 0.28571428742551563, 0.22222198556786327,
                                        0.1818356517035818, 0.15314028941529956, 0.14796167414935243}));
  }

  TAPEGRAD_INLINE V log() const { return exponent * kLn2High<V> + (exponent * kLn2Low<V> + rest); }

  V exponent, rest;
};

template <class V>
TAPEGRAD_INLINE auto is_positive_normal(V x) {
  return (x >= Limits<V>::min()) & (x <= Limits<V>::max());
}

template <class V>
TAPEGRAD_INLINE V log(V x) {
  return mended(LogParts(x).log(), is_positive_normal(x), [](auto x) { return std::log(x); }, x);
}

template <class V>
TAPEGRAD_INLINE V log1p(V x) {
  // The first term restores what rounding the sum lost. Subtracting, where adding would do, keeps the sign of a zero.
  const V sum = 1 + x;
  const V result = (x - (sum - 1)) / sum - (0 - LogParts(sum).log());
  return mended(result, is_positive_normal(sum), [](auto x) { return std::log1p(x); }, x);
}

}  // namespace tapegrad::simd
