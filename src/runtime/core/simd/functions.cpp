// The real functions of one or two floats, each within four units in the last place.
#include "core/simd/elementary.h"
#include "core/simd/kernels.h"

namespace tapegrad {
namespace simd {
namespace {

#define TAPEGRAD_C_LIBRARY(function) [](auto... x) { return std::function(x...); }
// Declares a class whose call takes one or two vectors.
#define TAPEGRAD_FUNCTION(Name, ...)          \
  struct Name {                               \
    template <class V>                        \
    TAPEGRAD_INLINE static V of(__VA_ARGS__); \
  };                                          \
  template <class V>                          \
  TAPEGRAD_INLINE V Name::of(__VA_ARGS__)

// Computes on floats in double precision, where a plain formula has bits to spare.
template <class F, class V, class... More>
TAPEGRAD_INLINE V widened(V x, More... more) {
  constexpr int kHalf = kLanes<V> / 2;
  using Wide = Vector<double>;
  using Half = Vector<float, sizeof(V) / 2>;
  const Half low = __builtin_convertvector(F::of(__builtin_convertvector(pick<0, 1, kHalf>(x, x), Wide),
                                                 __builtin_convertvector(pick<0, 1, kHalf>(more, more), Wide)...),
                                           Half);
  const Half high = __builtin_convertvector(F::of(__builtin_convertvector(pick<kHalf, 1, kHalf>(x, x), Wide),
                                                  __builtin_convertvector(pick<kHalf, 1, kHalf>(more, more), Wide)...),
                                            Half);
  return pick<0, 1, 2 * kHalf>(low, high);
}

// For what has no formula that is both fast and accurate in double precision.
template <class V, class Scalar, class... More>
TAPEGRAD_INLINE V lane_by_lane(Scalar scalar, V x, More... more) {
  for (int i = 0; i < kLanes<V>; ++i) x[i] = scalar(x[i], more[i]...);
  return x;
}

TAPEGRAD_FUNCTION(Exp, V x) { return exp(x); }
TAPEGRAD_FUNCTION(Log, V x) { return log(x); }
TAPEGRAD_FUNCTION(Log1p, V x) { return log1p(x); }
TAPEGRAD_FUNCTION(Sqrt, V x) { return sqrt(x); }

TAPEGRAD_FUNCTION(Expm1, V x) {
  const V result = flip_sign(abs(ExpParts(at_least(x, splat<V>(-50))).expm1()), x);
  return mended(result, x < kExpRange<V>, TAPEGRAD_C_LIBRARY(expm1), x);
}

TAPEGRAD_FUNCTION(Log2, V x) {
  const LogParts parts(x);
  const V result = parts.exponent + parts.rest * std::numbers::log2e_v<Item<V>>;
  return mended(result, is_positive_normal(x), TAPEGRAD_C_LIBRARY(log2), x);
}

TAPEGRAD_FUNCTION(RoughLog10, V x) { return log(x) * std::numbers::log10e; }

// Powers of ten must give whole numbers.
TAPEGRAD_FUNCTION(Log10, V x) {
  if constexpr (kIsSingle<V>) {
    return widened<RoughLog10>(x);
  } else {
    return lane_by_lane(TAPEGRAD_C_LIBRARY(log10), x);
  }
}

// Sizes that can be squared and added.
template <class V>
TAPEGRAD_INLINE auto is_moderate(V size) {
  return (size > either<V>(1e-12, 1e-140)) & (size < either<V>(1e18, 1e150));
}

TAPEGRAD_FUNCTION(Hypot, V x, V y) {
  return mended(sqrt(x * x + y * y), is_moderate(abs(x) + abs(y)), TAPEGRAD_C_LIBRARY(hypot), x, y);
}

TAPEGRAD_FUNCTION(Softplus, V x) { return at_least(x, V{}) + log1p(exp(-abs(x))); }

// Equal infinities have no difference.
TAPEGRAD_FUNCTION(LogAddExp, V x, V y) { return at_least(x, y) + log1p(exp(-abs(only(x != y, x - y)))); }

TAPEGRAD_FUNCTION(Sigmoid, V x) {
  const V e = exp(-abs(x));
  return (x < 0 ? e : splat<V>(1)) / (1 + e);
}

TAPEGRAD_FUNCTION(SigmoidGrad, V cotangent, V x) {
  const V e = exp(-abs(x));
  return cotangent * (e / (1 + e * (2 + e)));
}

TAPEGRAD_FUNCTION(TanhGrad, V cotangent, V x) { return cotangent * SigmoidGrad::of(splat<V>(4), x + x); }

TAPEGRAD_FUNCTION(Tanh, V x) {
  const V e = ExpParts(at_most(abs(x + x), splat<V>(40))).expm1();
  return flip_sign(e / (e + 2), x);
}

TAPEGRAD_FUNCTION(Sinh, V x) {
  const V e = ExpParts(abs(x)).expm1();
  return mended(flip_sign((e + e / (e + 1)) / 2, x), abs(x) < kExpRange<V>, TAPEGRAD_C_LIBRARY(sinh), x);
}

TAPEGRAD_FUNCTION(Cosh, V x) {
  const V e = ExpParts(abs(x)).exp();
  return mended((e + 1 / e) / 2, abs(x) < kExpRange<V>, TAPEGRAD_C_LIBRARY(cosh), x);
}

TAPEGRAD_FUNCTION(Asinh, V x) {
  const V result = flip_sign(log1p(abs(x) + x * x / (1 + sqrt(1 + x * x))), x);
  return mended(result, is_moderate(1 + abs(x)), TAPEGRAD_C_LIBRARY(asinh), x);
}

TAPEGRAD_FUNCTION(Acosh, V x) {
  const V result = log1p((x - 1) + sqrt((x - 1) * (x + 1)));
  // musl's gives a number for large negative ones.
  const auto scalar = [](auto one) { return one < 1 ? decltype(one){NAN} : std::acosh(one); };
  return mended(result, is_moderate(x), scalar, x);
}

TAPEGRAD_FUNCTION(Atanh, V x) { return flip_sign(log1p(abs(x + x) / (1 - abs(x))) / 2, x); }

// The sine and cosine of what is left of |x| after a whole number of quarter turns.
template <class V>
struct QuarterTurns {
  TAPEGRAD_INLINE explicit QuarterTurns(V x) {
    const V shifted = abs(x) * (2 * std::numbers::inv_pi_v<Item<V>>)+kRounder<V>, n = shifted - kRounder<V>;
    // These parts of a quarter turn are so short that the first three products are exact.
    const V r = abs(x) - n * either<V>(0x1.92p+0, 0x1.921fb544p+0) - n * either<V>(0x1.fb4p-12, 0x1.0b4611a6p-34) -
                n * either<V>(0x1.444p-24, 0x1.3198a2ep-69) -
                n * either<V>(2.563344151594519e-12, 8.478427660368898e-32);
    const V z = r * r;
    turns = bits(shifted);
    sin = r + r * z *
                  polynomial(z, {-0.16666655, 0.008332169, -0.00019515959},
                             {-0.16666666666666632, 0.008333333333322196, -0.00019841269829627228,
                              2.7557313627070084e-06, -2.50507476313081e-08, 1.5896169692373377e-10});
    cos = 1 + z * polynomial(z, {-0.5, 0.041666623, -0.0013886746, 2.4388772e-05},
                             {-0.5, 0.041666666666666484, -0.0013888888888863393, 2.4801587284737258e-05,
                              -2.7557313267104523e-07, 2.0875599295886237e-09, -1.1354049840933545e-11});
  }

  TAPEGRAD_INLINE static auto covers(V x) { return abs(x) < either<V>(1e4, 1e6); }

  // The sine of |x| plus `more` quarter turns.
  TAPEGRAD_INLINE V sine_after(unsigned more) const {
    const Bits<V> quarter = turns + more, odd = -(quarter & 1);
    return flip_sign(only(odd, cos) + only(~odd, sin), from_bits<V>(quarter << (8 * sizeof(Item<V>) - 2)));
  }

  Bits<V> turns;
  V sin, cos;
};

TAPEGRAD_FUNCTION(Sin, V x) {
  return mended(flip_sign(QuarterTurns(x).sine_after(0), x), QuarterTurns<V>::covers(x), TAPEGRAD_C_LIBRARY(sin), x);
}

TAPEGRAD_FUNCTION(Cos, V x) {
  return mended(QuarterTurns(x).sine_after(1), QuarterTurns<V>::covers(x), TAPEGRAD_C_LIBRARY(cos), x);
}

TAPEGRAD_FUNCTION(Tan, V x) {
  const QuarterTurns turns(x);
  return mended(flip_sign(turns.sine_after(0) / turns.sine_after(1), x), turns.covers(x), TAPEGRAD_C_LIBRARY(tan), x);
}

// atan2(y, x), where the two are not both zero or both infinite.
template <class V>
TAPEGRAD_INLINE V angle(V y, V x) {
  constexpr Item<V> kPi = std::numbers::pi_v<Item<V>>, kPiRest = either<V>(-8.742278e-8, 1.2246467991473532e-16);
  const auto steep = abs(y) > abs(x);
  const V t = abs((steep ? x : y) / (steep ? y : x)), z = t * t;
  const V small =
      t +
      t * z *
          polynomial(z,
                     {-0.33333302, 0.19998634, -0.14265192, 0.10957295, -0.08418653, 0.058221176, -0.031442836,
                      0.011057784, -0.0018257785},
                     {-0.33333333333333093,   0.1999999999995526,    -0.14285714282792755,   0.1111111101338031,
                      -0.0909090711454848,    0.07692281132367015,   -0.066664145560428,     0.058805899402681966,
                      -0.05253793949710234,   0.04723254034367685,   -0.04221614793955529,   0.03669142709983088,
                      -0.02998223555714812,   0.02208104535531932,   -0.013991112779496525,  0.007260610370475563,
                      -0.0029179258039142724, 0.0008429838915950943, -0.0001546884718219723, 1.3478393052559786e-05});
  const V size = steep ? kPi / 2 - (flip_sign(small, x) - kPiRest / 2) : x < 0 ? kPi - (small - kPiRest) : small;
  return flip_sign(size, y);
}

TAPEGRAD_FUNCTION(Atan, V x) { return angle(x, splat<V>(1)); }
TAPEGRAD_FUNCTION(Asin, V x) { return angle(x, sqrt((1 - x) * (1 + x))); }
TAPEGRAD_FUNCTION(Acos, V x) { return abs(angle(sqrt((1 - x) * (1 + x)), x)); }

TAPEGRAD_FUNCTION(Atan2, V y, V x) {
  return mended(angle(y, x), is_positive_normal(abs(x) + abs(y)), TAPEGRAD_C_LIBRARY(atan2), y, x);
}

TAPEGRAD_FUNCTION(Erf, V x) {
  const V size = at_most(abs(x), splat<V>(either<V>(4, 6)));
  const V near =
      size +
      size *
          polynomial(size * size,
                     {0.12837917, -0.37612626, 0.112836, -0.02685444, 0.005189529, -0.0008020787, 7.888939e-05},
                     {0.12837916709551256, -0.3761263890318355, 0.11283791670945242, -0.026866170643274578,
                      0.0052239776074106785, -0.0008548325989113281, 0.00012055295303858778, -1.4924744358119569e-05,
                      1.6447514074374996e-06, -1.6209149455040154e-07, 1.3722866354411233e-08, -7.800991472758419e-10});
  V rest;
  if constexpr (kIsSingle<V>) {
    // The fourth root of what it lacks of 1 is smooth enough for a float, and costs no exponential.
    const V root = horner(size - 1, {0.62976956, -0.41548845, 0.0043683676, 0.05057201, -0.003125856, -0.006282777,
                                     0.0018753001, -0.00016611684});
    rest = (root * root) * (root * root);
  } else {
    rest = ExpParts(horner(size - 1, {-1.8496055099332482, -2.6389675142347753, -0.8431072563594215,
                                      -0.041561098024975235, 0.010033825178243432, -0.0019779012108651376,
                                      0.00023731641628838576, 2.6296374396663608e-05, -2.7199058995193654e-05,
                                      9.671490638941296e-06, -2.1320497441724844e-06, 2.048904428863374e-07,
                                      5.79702886309102e-08, -3.337547246765175e-08, 8.51451754045507e-09,
                                      -1.3183382268381306e-09, 1.1924385918377852e-10, -4.861061533007182e-12}))
               .exp();
  }
  return flip_sign(size >= 1 ? 1 - rest : near, x);
}

// Stirling's series at x + 8, less the logarithm of the eight factors that this added.
TAPEGRAD_FUNCTION(RoughLgamma, V x) {
  const V y = x + 8, inverse = 1 / y, pair = x * (x + 7);
  const V series =
      horner(inverse * inverse, {1. / 12, -1. / 360, 1. / 1260, -1. / 1680, 1. / 1188, -691. / 360360, 1. / 156});
  constexpr double kLogRootTwoPi = 0.9189385332046728;
  const V factors = pair * (pair + 6) * (pair + 10) * (pair + 12);
  return (y - 0.5) * LogParts(y).log() - y + kLogRootTwoPi + inverse * series - LogParts(factors).log();
}

TAPEGRAD_FUNCTION(Lgamma, V x) {
  // Plain lgamma writes a global variable.
  const auto scalar = [](double x) {
#ifdef _WIN32
    // There is no other, and nothing reads that variable. MinGW's overflows for the smallest numbers.
    return std::abs(x) < 1e-300 ? -std::log(std::abs(x)) : std::lgamma(x);
#else
    int sign;
    return lgamma_r(x, &sign);
#endif
  };
  if constexpr (kIsSingle<V>) {
    return mended(only((x != 1) & (x != 2), widened<RoughLgamma>(x)), (x > 0) & (x < 1e30f), scalar, x);
  } else {
    return lane_by_lane(scalar, x);
  }
}

TAPEGRAD_FUNCTION(RoughPow, V x, V y) {
  return ExpParts(at_least(at_most(y * LogParts(x).log(), splat<V>(200)), splat<V>(-200))).exp();
}

TAPEGRAD_FUNCTION(AnyPow, V x, V y) {
  if constexpr (kIsSingle<V>) {
    const V shifted = y + kRounder<V>, size = widened<RoughPow>(abs(x), y);
    const V result = flip_sign(only(x != 0, size), from_bits<V>(bits(x) & bits(shifted) << 31));
    const auto whole = shifted - kRounder<V> == y, zero = (bits(x) == 0) & (y > 0);
    const auto trusted = (is_positive_normal(abs(x)) | zero) & (abs(y) < 1e6f) & ((x >= 0) | whole);
    return mended(result, trusted, TAPEGRAD_C_LIBRARY(pow), x, y);
  } else {
    return lane_by_lane(TAPEGRAD_C_LIBRARY(pow), x, y);
  }
}

// x to the power of half of `halves`, by products and roots.
template <int halves>
struct SimplePow {
  template <class V>
  TAPEGRAD_INLINE static V of(V x) {
    if constexpr (halves < -1) {
      return SimplePow<-halves>::of(1 / x);
    } else if constexpr (halves == -1) {
      return 1 / SimplePow<1>::of(x);
    } else if constexpr (halves == 0) {
      return splat<V>(1);
    } else if constexpr (halves == 1) {
      // pow differs from sqrt at -0 and at minus infinity.
      return x == -Limits<V>::infinity() ? -x : sqrt(x + 0);
    } else if constexpr (halves == 2) {
      return x;
    } else if constexpr (halves == 3) {
      return abs(x) * SimplePow<1>::of(x);
    } else {
      return SimplePow<halves / 4 * 2>::of(x) * SimplePow<halves - halves / 4 * 2>::of(x);
    }
  }
};

// One copy of this code serves whole vectors and padded tails, so the compiler cannot round the two differently.
template <class F, class T, class... More>
[[gnu::noinline, gnu::flatten]] void map_vectors(int64_t count, T* result, const T* x, const More*... more) {
  for (int64_t i = 0; i < count; i += kWidth<T>) {
    // A long formula fills the processor's window, so that it would not reach the next loads in time by itself.
    prefetch(x + i);
    (prefetch(more + i), ...);
    prefetch(result + i);
    store(result + i, F::of(load(x + i), load(more + i)...));
  }
}

template <class T, size_t arity>
[[gnu::noinline]] void map_all(auto* map, int64_t count, const void* const* in, void* out) {
  const auto run = [map](int64_t n, T* result, const T* x, const T* y) {
    if constexpr (arity == 1) {
      map(n, result, x);
    } else {
      map(n, result, x, y);
    }
  };
  const T *x = static_cast<const T*>(in[0]), *y = static_cast<const T*>(in[arity - 1]);
  const int64_t tail = count % kWidth<T>, whole = count - tail;
  run(whole, static_cast<T*>(out), x, y);
  if (tail == 0) return;
  T padded[3][kWidth<T>];
  for (int64_t i = 0; i < kWidth<T>; ++i) {
    padded[0][i] = x[std::min(whole + i, count - 1)];
    padded[1][i] = y[std::min(whole + i, count - 1)];
  }
  run(kWidth<T>, padded[2], padded[0], padded[1]);
  std::copy_n(padded[2], tail, static_cast<T*>(out) + whole);
}

template <class F, class T>
void unary(int64_t count, const void* const* in, void* out) {
  map_all<T, 1>(map_vectors<F, T>, count, in, out);
}

template <class F, class T>
void binary(int64_t count, const void* const* in, void* out) {
  map_all<T, 2>(map_vectors<F, T, T>, count, in, out);
}

// Null unless the exponent is one of the usual few.
template <class T>
Loop simple_power(T y) {
  static constexpr Loop kByHalves[] = {unary<SimplePow<-4>, T>, nullptr,
                                       unary<SimplePow<-2>, T>, unary<SimplePow<-1>, T>,
                                       unary<SimplePow<0>, T>,  unary<SimplePow<1>, T>,
                                       unary<SimplePow<2>, T>,  unary<SimplePow<3>, T>,
                                       unary<SimplePow<4>, T>,  nullptr,
                                       unary<SimplePow<6>, T>,  nullptr,
                                       unary<SimplePow<8>, T>};
  if (!(y >= -2 && y <= 4)) return nullptr;
  const int halves = static_cast<int>(2 * y);
  return halves == 2 * y ? kByHalves[halves + 4] : nullptr;
}

// An exponent is usually one number, broadcast. It takes the same way wherever it is, so its results have the same
// bits.
template <class T>
void power(int64_t count, const void* const* in, void* out) {
  const T *x = static_cast<const T*>(in[0]), *y = static_cast<const T*>(in[1]);
  if (count == 0) return;
  if (const Loop loop = simple_power(y[0]); loop && std::memcmp(y, y + 1, (count - 1) * sizeof(T)) == 0) {
    return loop(count, in, out);
  }
  binary<AnyPow, T>(count, in, out);
  for (int64_t i = 0; i < count; ++i) {
    for (; i + kWidth<T> < count; i += kWidth<T>) {
      const Vector<T> halves = 2 * load(y + i);
      if (!all((halves + kRounder<Vector<T>> - kRounder<Vector<T>> != halves) | (halves > 8))) break;
    }
    const void* base = x + i;
    if (const Loop loop = simple_power(y[i])) loop(1, &base, static_cast<T*>(out) + i);
  }
}

// In the order of `MathFunction`.
template <class T>
constexpr Loop kLoops[] = {unary<Exp, T>,         unary<Expm1, T>,      unary<Log, T>,    unary<Log1p, T>,
                           unary<Log2, T>,        unary<Log10, T>,      unary<Sqrt, T>,   power<T>,
                           binary<Hypot, T>,      binary<LogAddExp, T>, unary<Sin, T>,    unary<Cos, T>,
                           unary<Tan, T>,         unary<Asin, T>,       unary<Acos, T>,   unary<Atan, T>,
                           binary<Atan2, T>,      unary<Sinh, T>,       unary<Cosh, T>,   unary<Tanh, T>,
                           unary<Asinh, T>,       unary<Acosh, T>,      unary<Atanh, T>,  unary<Sigmoid, T>,
                           unary<Softplus, T>,    unary<Erf, T>,        unary<Lgamma, T>, binary<TanhGrad, T>,
                           binary<SigmoidGrad, T>};

}  // namespace
}  // namespace simd

Loop math_loop(MathFunction function, DType dtype) {
  return visit_float(dtype, [&]<class T>(T) { return simd::kLoops<T>[static_cast<size_t>(function)]; });
}

}  // namespace tapegrad
