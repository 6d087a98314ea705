#include "core/eigen/kernels.h"

#include <Eigen/Core>
#include <cmath>
#include <limits>

namespace tapegrad {
namespace {

template <class T>
constexpr int kLanes = std::max<int>(EIGEN_MAX_ALIGN_BYTES, 32) / sizeof(T);
template <class T>
using Lanes = Eigen::Array<T, kLanes<T>, 1>;
template <class T>
using Limits = std::numeric_limits<T>;

// Beyond this, exp overflows or gives a subnormal.
template <class T>
constexpr T kExpRange = sizeof(T) == 4 ? 87 : 708;

// Eigen's approximations clamp their argument, and its versions differ on infinities and subnormals. Each function
// therefore says where its `vector` form is `trusted`; the C library's `scalar` form does the rest.
struct Exp {
  template <class T>
  static Lanes<T> vector(const Lanes<T>& x) {
    return x.exp();
  }
  template <class T>
  static bool trusted(T x) {
    return std::abs(x) < kExpRange<T>;
  }
  static auto scalar(auto x) { return std::exp(x); }
};

struct Log {
  template <class T>
  static Lanes<T> vector(const Lanes<T>& x) {
    return x.log();
  }
  template <class T>
  static bool trusted(T x) {
    const bool normal = x >= Limits<T>::min(), finite = x <= Limits<T>::max();
    return normal & finite;
  }
  static auto scalar(auto x) { return std::log(x); }
};

struct Log1p {
  template <class T>
  static Lanes<T> vector(const Lanes<T>& x) {
    // The first term restores what rounding the sum lost. Subtracting, where adding would do, keeps the sign of a zero.
    const Lanes<T> sum = 1 + x;
    return (x - (sum - 1)) / sum - (0 - sum.log());
  }
  template <class T>
  static bool trusted(T x) {
    return (x > -1) & (x <= Limits<T>::max());
  }
  static auto scalar(auto x) { return std::log1p(x); }
};

struct Sqrt {
  template <class T>
  static Lanes<T> vector(const Lanes<T>& x) {
    return x.sqrt();
  }
  static bool trusted(auto) { return true; }
  static auto scalar(auto x) { return std::sqrt(x); }
};

struct Sigmoid {
  template <class T>
  static Lanes<T> vector(const Lanes<T>& x) {
    return (1 + (-x).exp()).inverse();
  }
  template <class T>
  static bool trusted(T x) {
    return x > -kExpRange<T>;
  }
  // Down there, one plus exp(x) is one.
  static auto scalar(auto x) { return std::exp(x); }
};

// Eigen vectorises tanh only under EIGEN_FAST_MATH.
struct Tanh {
  template <class T>
  static Lanes<T> vector(const Lanes<T>& x) {
    const Lanes<T> far = 1 - 2 * ((2 * x.abs()).exp() + 1).inverse();
    // That form cancels near zero, where Lambert's continued fraction x / (1 + x² / (3 + x² / (5 + ...))) converges.
    constexpr int kLast = sizeof(T) == 4 ? 11 : 19;
    const Lanes<T> square = x.square();
    Lanes<T> above = Lanes<T>::Constant(kLast), below = Lanes<T>::Ones();
    for (int odd = kLast - 2; odd >= 3; odd -= 2) {
      const Lanes<T> next = T(odd) * above + square * below;
      below = above;
      above = next;
    }
    const Lanes<T> rest = square * below;
    const Lanes<T> near = x - x * (rest / (above + rest));
    Lanes<T> result;
    for (int i = 0; i < kLanes<T>; ++i) {
      const T small = near[i], large = far[i];
      result[i] = std::copysign(square[i] < 1 ? small : large, x[i]);
    }
    return result;
  }
  static bool trusted(auto x) { return x == x; }
  static auto scalar(auto x) { return x; }
};

// One copy of this code serves whole vectors and padded tails, so the compiler cannot round the two differently.
template <class F, class T>
[[gnu::noinline, gnu::flatten]] void map_vectors(int64_t count, const T* x, T* result) {
  for (int64_t i = 0; i < count; i += kLanes<T>) {
    Eigen::Map<Lanes<T>>(result + i) = F::template vector<T>(Eigen::Map<const Lanes<T>>(x + i));
  }
}

template <class F, class T>
void vector_loop(int64_t count, const void* const* in, void* out) {
  const T* x = static_cast<const T*>(in[0]);
  T* result = static_cast<T*>(out);
  const int64_t tail = count % kLanes<T>, whole = count - tail;
  map_vectors<F>(whole, x, result);
  if (tail > 0) {
    T padded[kLanes<T>] = {};
    std::copy_n(x + whole, tail, padded);
    map_vectors<F>(kLanes<T>, padded, padded);
    std::copy_n(padded, tail, result + whole);
  }

  std::conditional_t<sizeof(T) == 4, int32_t, int64_t> doubted = 0;
  for (int64_t i = 0; i < count; ++i) doubted |= F::trusted(x[i]) ? 0 : 1;
  if (doubted == 0) return;
  for (int64_t i = 0; i < count; ++i) {
    if (!F::trusted(x[i])) result[i] = F::scalar(x[i]);
  }
}

template <class F>
Loop loop_for(DType dtype) {
  return visit_float(dtype, []<class T>(T) -> Loop { return vector_loop<F, T>; });
}

}  // namespace

Loop math_loop(MathFunction function, DType dtype) {
  switch (function) {
    case MathFunction::exp:
      return loop_for<Exp>(dtype);
    case MathFunction::log:
      return loop_for<Log>(dtype);
    case MathFunction::log1p:
      return loop_for<Log1p>(dtype);
    case MathFunction::sqrt:
      return loop_for<Sqrt>(dtype);
    case MathFunction::tanh:
      return loop_for<Tanh>(dtype);
    case MathFunction::sigmoid:
      return loop_for<Sigmoid>(dtype);
  }
  return nullptr;
}

}  // namespace tapegrad
