// The functions of statistics: the logistic function and its integral, erf, and lgamma with all its derivatives.
#include <numbers>

#include "core/ops/families.h"
#include "core/ops/math.h"

namespace tapegrad {
namespace {

// From the input, because a result that has rounded to one no longer tells how far out that was.
Tensors sigmoid_gradient(const Backward& b) { return {op<"sigmoid_grad">({b.grad(), b.x()})}; }

Tensors sigmoid_grad_gradient(const Backward& b) {
  const Tensor& y = b.inputs[1];
  return {partial(b, 0, [&] { return op<"sigmoid_grad">({b.grad(), y}); }),
          partial(b, 1, [&] { return b.grad() * b.result() * op<"tanh">({-0.5 * y}); })};
}

Tensors softplus_gradient(const Backward& b) { return {b.grad() * op<"sigmoid">({b.x()})}; }

Tensors erf_gradient(const Backward& b) {
  return {2 * std::numbers::inv_sqrtpi * b.grad() * op<"exp">({-b.x() * b.x()})};
}

Tensors times_polygamma(const Backward& b, int64_t n) { return {b.grad() * op<"polygamma">({b.x()}, {{"n", n}})}; }

constexpr int64_t kHighestPolygamma = 100;

// The derivative of cot(pi x), of order n. That of cot is a polynomial in cot.
double cotangent_derivative(int n, double x) {
  constexpr double kPi = std::numbers::pi;
  double terms[kHighestPolygamma + 3] = {0, 1};
  for (int order = 0; order < n; ++order) {
    double before = 0;
    for (int k = 0; k <= order + 2; ++k) {
      before = std::exchange(terms[k], -kPi * ((k + 1) * terms[k + 1] + (k - 1) * before));
    }
  }
  const double r = x - std::round(x);
  const double cot = std::abs(r) < 0.25 ? 1 / std::tan(kPi * r) : std::tan(kPi * (std::copysign(0.5, r) - r));
  double sum = 0;
  for (int k = n + 1; k >= 0; --k) sum = sum * cot + terms[k];
  return sum;
}

// The derivative of lgamma of order n + 1.
double polygamma(int n, double x) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const double sign = n % 2 ? 1 : -1;
  if (x == 0) return n % 2 ? kInfinity : -1 / x;
  if (x < 0) {
    if (x == std::round(x)) return n % 2 && x != -kInfinity ? kInfinity : std::numeric_limits<double>::quiet_NaN();
    return -sign * polygamma(n, 1 - x) - std::numbers::pi * cotangent_derivative(n, x);
  }
  // The sum of (x + k)^-(n + 1) over k: the first terms one by one, and the rest by Euler and Maclaurin's formula.
  const auto power = [](double base, int exponent) { return exponent == 1 ? base : std::pow(base, exponent); };
  double sum = 0;
  for (; x < 10 + n; ++x) sum += power(1 / x, n + 1);
  constexpr double kBernoulli[] = {1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730, 7. / 6, -3617. / 510};
  const double first = power(1 / x, n + 1);
  double factor = first * (n + 1) / (2 * x), tail = first / 2, k = 2;
  for (double bernoulli : kBernoulli) {
    tail += bernoulli * factor;
    factor *= (n + k) * (n + k + 1) / ((k + 1) * (k + 2) * x * x);
    k += 2;
  }
  if (n == 0) return std::log(x) - tail - sum;
  return sign * std::tgamma(n + 1) * (sum + (tail + power(1 / x, n) / n));
}

Op polygamma_op() {
  return {
      .name = "polygamma",
      .inputs = {"x"},
      .attrs = {{"n", AttrType::integer}},
      .promotion = Promotion::floating,
      .shape =
          [](Args in, const Attrs& attrs) {
            require_float(in[0]);
            const int64_t n = attrs.get<int64_t>("n");
            if (n < 0 || n > kHighestPolygamma)
              fail(Fault::value, "n must be from 0 to ", kHighestPolygamma, ", not ", n);
            return Specs{*in[0].spec};
          },
      .kernel =
          [](Args in, Args out, const Attrs& attrs) {
            const auto n = static_cast<int>(attrs.get<int64_t>("n"));
            visit_float(in[0].dtype(), [&]<class T>(T) {
              std::transform(in[0].as<T>(), in[0].as<T>() + in[0].size(), out[0].as<T>(),
                             [n](T x) { return polygamma(n, x); });
            });
          },
      .gradient = [](const Backward& b) { return times_polygamma(b, b.attrs.get<int64_t>("n") + 1); },
  };
}

}  // namespace

std::vector<Op> special_ops() {
  using F = MathFunction;
  return {
      real_math_op<F::sigmoid>("sigmoid", sigmoid_gradient),
      real_math_op<F::sigmoid_grad>("sigmoid_grad", sigmoid_grad_gradient, 2),
      real_math_op<F::softplus>("softplus", softplus_gradient),
      real_math_op<F::erf>("erf", erf_gradient),
      real_math_op<F::lgamma>("lgamma", [](const Backward& b) { return times_polygamma(b, 0); }),
      polygamma_op(),
  };
}

}  // namespace tapegrad
