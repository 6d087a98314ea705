#include "core/eigen/kernels.h"
#include "core/ops/elementwise.h"
#include "core/ops/families.h"

namespace tapegrad {
namespace {

template <MathFunction function>
Op math_op(const char* name, PlainRule gradient) {
  const auto loop = [](Args in, const Attrs&) { return math_loop(function, in[0].dtype()); };
  return elementwise(name, 1, Promotion::floating, loop, gradient);
}

Tensor one(const Backward& b) { return scalar_like(1, b.x()); }

Tensors exp_gradient(const Backward& b) { return {b.grad() * b.result()}; }
Tensors log_gradient(const Backward& b) { return {b.grad() / b.x()}; }
Tensors log1p_gradient(const Backward& b) { return {b.grad() / (one(b) + b.x())}; }
Tensors sqrt_gradient(const Backward& b) { return {b.grad() / (b.result() + b.result())}; }
Tensors tanh_gradient(const Backward& b) { return {b.grad() * (one(b) - b.result() * b.result())}; }
Tensors sigmoid_gradient(const Backward& b) { return {b.grad() * b.result() * (one(b) - b.result())}; }

}  // namespace

std::vector<Op> math_ops() {
  return {
      math_op<MathFunction::exp>("exp", exp_gradient),
      math_op<MathFunction::log>("log", log_gradient),
      math_op<MathFunction::log1p>("log1p", log1p_gradient),
      math_op<MathFunction::sqrt>("sqrt", sqrt_gradient),
      math_op<MathFunction::tanh>("tanh", tanh_gradient),
      math_op<MathFunction::sigmoid>("sigmoid", sigmoid_gradient),
  };
}

}  // namespace tapegrad
