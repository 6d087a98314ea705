#include "core/eigen/kernels.h"
#include "core/ops/elementwise.h"
#include "core/ops/families.h"

namespace tapegrad {
namespace {

template <MathFunction function>
Op math_op(const char* name, PlainRule gradient) {
  const auto loop = [](Args in, const Attrs&) { return math_loop(function, in[0].dtype()); };
  return elementwise(name, 1, kFloats, Promotion::floating, loop, gradient);
}

Tensor one(const Backward& b) { return scalar_like(1, b.x()); }

Tensors exp_gradient(const Backward& b) { return {b.grad() * b.result()}; }
Tensors log_gradient(const Backward& b) { return {b.grad() / b.x()}; }
Tensors log1p_gradient(const Backward& b) { return {b.grad() / (one(b) + b.x())}; }
Tensors sqrt_gradient(const Backward& b) { return {b.grad() / (b.result() + b.result())}; }
Tensors tanh_gradient(const Backward& b) { return {op<"tanh_backward">({b.grad(), b.result()})}; }
Tensors sigmoid_gradient(const Backward& b) { return {op<"sigmoid_backward">({b.grad(), b.result()})}; }

struct TanhBackward {
  auto operator()(auto x, auto y) const { return x * ((1 - y) * (1 + y)); }
};

Tensors tanh_backward_gradient(const Backward& b) {
  const Tensor& y = b.inputs[1];
  return {partial(b, 0, [&] { return op<"tanh_backward">({b.grad(), y}); }),
          partial(b, 1, [&] { return b.grad() * b.x() * y * scalar_like(-2, y); })};
}

struct SigmoidBackward {
  auto operator()(auto x, auto y) const { return x * (y * (1 - y)); }
};

Tensors sigmoid_backward_gradient(const Backward& b) {
  const Tensor& y = b.inputs[1];
  return {partial(b, 0, [&] { return op<"sigmoid_backward">({b.grad(), y}); }),
          partial(b, 1, [&] { return b.grad() * b.x() * (one(b) - (y + y)); })};
}

}  // namespace

std::vector<Op> math_ops() {
  return {
      math_op<MathFunction::exp>("exp", exp_gradient),
      math_op<MathFunction::log>("log", log_gradient),
      math_op<MathFunction::log1p>("log1p", log1p_gradient),
      math_op<MathFunction::sqrt>("sqrt", sqrt_gradient),
      math_op<MathFunction::tanh>("tanh", tanh_gradient),
      math_op<MathFunction::sigmoid>("sigmoid", sigmoid_gradient),
      binary_op<TanhBackward, kFloats>("tanh_backward", Promotion::floating, tanh_backward_gradient),
      binary_op<SigmoidBackward, kFloats>("sigmoid_backward", Promotion::floating, sigmoid_backward_gradient),
  };
}

}  // namespace tapegrad
