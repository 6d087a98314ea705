// What the shape and gradient rules of linear algebra share. A matrix is the last two axes; the others are a batch.
#pragma once

#include "core/host.h"
#include "core/linalg/linalg.h"
#include "core/ops/elementwise.h"

namespace tapegrad {

struct Matrices {
  explicit Matrices(const Arg& x, std::string_view role = "x") : dtype(x.dtype()), batch(x.shape()) {
    require_kinds(x, kInexact);
    require_rank_at_least(x, 2, role);
    for (int64_t* dim : {&columns, &rows}) {
      if (!batch.ranked) return;
      *dim = batch.dims.back();
      batch.dims.pop_back();
    }
  }

  static Matrices square(const Arg& x, std::string_view role = "x") {
    Matrices m(x, role);
    if (!compatible(m.rows, m.columns)) fail(Fault::value, role, " must be square, not ", m.rows, " by ", m.columns);
    m.rows = m.columns = std::max(m.rows, m.columns);
    return m;
  }

  // Unknown if either is.
  int64_t shorter() const { return std::min(rows, columns); }

  // A result that has these dimensions for each matrix.
  Spec each(DType type, const Dims& dims) const {
    Spec spec{type, batch};
    for (size_t i = 0; batch.ranked && i < dims.size(); ++i) spec.shape.dims.push_back(dims[i]);
    return spec;
  }

  DType dtype;
  Shape batch;
  int64_t rows = kUnknown, columns = kUnknown;
};

// An op whose first input is a batch of matrices that takes cubic time. Without a gradient, it is not differentiable.
inline Op matrix_op(const char* name, Specs (*shape)(Args, const Attrs&), void (*kernel)(Args, Args, const Attrs&),
                    PlainRule gradient, bool checks_values = false) {
  return {
      .name = name,
      .inputs = {"x"},
      .promotion = Promotion::floating,
      .shape = shape,
      .kernel = kernel,
      .work =
          [](Args in, Args out) {
            const int64_t size = std::min(kLongWork, std::max(in[0].size(), out[0].size()));
            return size * std::min<int64_t>(16, Matrices(in[0]).shorter());
          },
      .flops = [](Args in, Args out,
                  const Attrs&) { return 2.0 * std::max(in[0].size(), out[0].size()) * Matrices(in[0]).shorter(); },
      .checks_values = checks_values,
      .differentiable = gradient != nullptr,
      .gradient = gradient,
  };
}

// The vocabulary of the gradient rules.
namespace algebra {

inline Tensor times(const Tensor& a, const Tensor& b, bool transpose_a = false, bool transpose_b = false) {
  return op<"matmul">({a, b}, {{"transpose_a", transpose_a}, {"transpose_b", transpose_b}});
}
inline Tensor adjoint_times(const Tensor& a, const Tensor& b) { return times(conj(a), b, true, false); }
inline Tensor times_adjoint(const Tensor& a, const Tensor& b) { return times(a, conj(b), false, true); }

inline Tensor adjoint(const Tensor& x) {
  return conj(op<"moveaxis">({x}, {{"source", Dims{-1}}, {"destination", Dims{-2}}}));
}
inline Tensor half(const Tensor& x) { return x * scalar_like(0.5, x); }
inline Tensor hermitian_part(const Tensor& x) { return half(x + adjoint(x)); }
// The imaginary part, times i.
inline Tensor imaginary_part(const Tensor& x) { return half(x - conj(x)); }

inline Tensor lower(const Tensor& x, int64_t k = 0) { return op<"tril">({x}, {{"k", k}}); }
inline Tensor upper(const Tensor& x, int64_t k = 0) { return op<"triu">({x}, {{"k", k}}); }
inline Tensor diagonal(const Tensor& x) { return op<"diagonal">({x}, {{"offset", int64_t{0}}}); }
inline Tensor diagonal_like(const Tensor& x, const Tensor& like) {
  return op<"undiagonal_like">({x, like}, {{"offset", int64_t{0}}});
}
inline Tensor eye_like(const Tensor& x) { return diagonal_like(op<"ones_like">({diagonal(x)}), x); }
inline Tensor as_row(const Tensor& x) { return expand_dims(x, {-2}); }
inline Tensor as_column(const Tensor& x) { return expand_dims(x, {-1}); }

inline Tensor solve_triangular(const Tensor& a, const Tensor& b, bool is_upper, bool transpose) {
  return op<"solve_triangular">({a, b}, {{"upper", is_upper}, {"transpose", transpose}});
}
inline Tensor inverse(const Tensor& x) { return op<"inv">({x}); }

// Null stands for zero.
inline Tensor plus(const Tensor& x, const Tensor& y) { return x && y ? x + y : x ? x : y; }

}  // namespace algebra
}  // namespace tapegrad
