// Builds element-wise ops from scalar functions. The loops are plain enough for the compiler to vectorise.
#pragma once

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

template <class F>
Loop unary_number_loop(Args in, const Attrs&) {
  return visit_number(in[0].dtype(), []<class T>(T) -> Loop { return unary_loop<F, T>; });
}

template <class F>
Loop binary_number_loop(Args in, const Attrs&) {
  return visit_number(in[0].dtype(), []<class T>(T) -> Loop { return binary_loop<F, T>; });
}

template <class F>
Loop binary_float_loop(Args in, const Attrs&) {
  return visit_float(in[0].dtype(), []<class T>(T) -> Loop { return binary_loop<F, T>; });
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

inline Specs number_shape(Args in, const Attrs&) {
  require_number(in[0]);
  return one_spec(in[0].dtype(), broadcast_all(in));
}

using PlainRule = Tensors (*)(const Backward&);

inline Op elementwise(const char* name, size_t arity, Promotion promotion, decltype(Op::loop) loop,
                      PlainRule gradient) {
  Op op{.name = name,
        .inputs = {"x", "y"},
        .promotion = promotion,
        .shape = number_shape,
        .loop = loop,
        .gradient = gradient};
  op.inputs.resize(arity);
  return op;
}

// The cotangent `x` times an activation's slope, which follows from its result `y`. One op in place of three.
template <class F>
Op backward_op(const char* name, PlainRule gradient) {
  return elementwise(name, 2, Promotion::floating, binary_float_loop<F>, gradient);
}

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
