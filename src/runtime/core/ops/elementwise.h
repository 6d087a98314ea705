// Builds element-wise ops from scalar functions. The loops are plain enough for the compiler to vectorise.
#pragma once

#include <array>

#include "core/ops/ops.h"

namespace tapegrad {

template <class F, class T, class Result = T>
void unary_loop(int64_t count, const void* const* in, void* out) {
  const T* __restrict x = static_cast<const T*>(in[0]);
  Result* __restrict result = static_cast<Result*>(out);
  for (int64_t i = 0; i < count; ++i) result[i] = F{}(x[i]);
}

template <class F, class T, class Result = T>
void binary_loop(int64_t count, const void* const* in, void* out) {
  const T* __restrict x = static_cast<const T*>(in[0]);
  const T* __restrict y = static_cast<const T*>(in[1]);
  Result* __restrict result = static_cast<Result*>(out);
  for (int64_t i = 0; i < count; ++i) result[i] = F{}(x[i], y[i]);
}

inline Shape broadcast_all(Args in) {
  Shape shape = in[0].shape();
  for (const Arg& arg : in.subspan(1)) {
    if (arg.shape() != shape) shape = broadcast(shape, arg.shape());
  }
  return shape;
}

inline Specs one_spec(DType dtype, Shape shape) {
  Specs specs;
  specs.push_back({dtype, std::move(shape)});
  return specs;
}

// What F makes of `arity` elements of type T, as it is stored.
template <class F, class T, size_t arity>
auto stored_result() {
  if constexpr (arity == 1) {
    return std::conditional_t<std::same_as<decltype(F{}(T{})), bool>, Bool, decltype(F{}(T{}))>{};
  } else {
    return std::conditional_t<std::same_as<decltype(F{}(T{}, T{})), bool>, Bool, decltype(F{}(T{}, T{}))>{};
  }
}

template <class F, Kinds kinds, size_t arity>
Loop loop_of(Args in, const Attrs&) {
  return visit_kinds<kinds>(in[0].dtype(), []<class T>(T) -> Loop {
    using Result = decltype(stored_result<F, T, arity>());
    if constexpr (arity == 1) {
      return unary_loop<F, T, Result>;
    } else {
      return binary_loop<F, T, Result>;
    }
  });
}

// The result's dtype for each dtype of the inputs.
using ResultDTypes = std::array<DType, std::size(kDTypes)>;

// Without a gradient, the op is not differentiable.
Op elementwise(const char* name, size_t arity, Kinds kinds, const ResultDTypes& results, Promotion promotion,
               decltype(Op::loop) loop, PlainRule gradient);
// For an op whose result has the dtype of its inputs.
Op elementwise(const char* name, size_t arity, Kinds kinds, Promotion promotion, decltype(Op::loop) loop,
               PlainRule gradient);

// Marks an op whose loop fails on some integers, and on no float.
Op rejecting_some_integers(Op op);

template <class F, Kinds kinds, size_t arity>
Op scalar_op(const char* name, Promotion promotion, PlainRule gradient) {
  static constexpr ResultDTypes kResults = [] {
    ResultDTypes results{};
    for (DType dtype : kDTypes) {
      if (!(kind_of(dtype) & kinds)) continue;
      results[static_cast<size_t>(dtype)] =
          visit_kinds<kinds>(dtype, []<class T>(T) { return kDTypeOf<decltype(stored_result<F, T, arity>())>; });
    }
    return results;
  }();
  return elementwise(name, arity, kinds, kResults, promotion, loop_of<F, kinds, arity>, gradient);
}

// The op that applies the scalar function F to dtypes of these kinds. F's return type gives the result's dtype.
template <class F, Kinds kinds>
Op unary_op(const char* name, Promotion promotion, PlainRule gradient = nullptr) {
  return scalar_op<F, kinds, 1>(name, promotion, gradient);
}
template <class F, Kinds kinds>
Op binary_op(const char* name, Promotion promotion, PlainRule gradient = nullptr) {
  return scalar_op<F, kinds, 2>(name, promotion, gradient);
}

// A total that cannot be summed in pairs is kept in double precision.
template <class T>
using Wide =
    std::conditional_t<Complex<T>, std::complex<double>, std::conditional_t<std::is_same_v<T, float>, double, T>>;

struct Multiply {
  auto operator()(auto x, auto y) const { return x * y; }
  // NumPy's formula. C's would call a function for each element, to look for infinities among the NaNs.
  template <Complex T>
  T operator()(T x, T y) const {
    return {x.real() * y.real() - x.imag() * y.imag(), x.real() * y.imag() + x.imag() * y.real()};
  }
};

// Both give NaN if either side is NaN, as NumPy does.
struct Maximum {
  template <class T>
  T operator()(T x, T y) const {
    return ((x > y) | (x != x)) ? x : y;
  }
};
struct Minimum {
  template <class T>
  T operator()(T x, T y) const {
    return ((x < y) | (x != x)) ? x : y;
  }
};

}  // namespace tapegrad
