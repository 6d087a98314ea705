// QR, eigenvalues and singular values.
#include <cmath>

#include "core/ops/families.h"
#include "core/ops/matrices.h"

namespace tapegrad::algebra {
namespace {

// A condition on the shape of x's matrices, which tracing may not know until the graph runs.
class Aspect {
 public:
  // That axis `longer`, which is -2 or -1, is longer than the other.
  Aspect(const Tensor& x, int64_t longer) {
    const Matrices m(args_of({&x, 1})[0]);
    if (m.shorter() != kUnknown) {
      possible_ = longer == -2 ? m.rows > m.columns : m.columns > m.rows;
      return;
    }
    const Tensor shape = op<"shape">({x});
    const auto length = [&](int64_t axis) {
      return op<"slice">({shape}, {{"index", Index{{IndexItem::Kind::position, axis}}}});
    };
    holds_ = op<"greater">({length(longer), length(-3 - longer)});
  }

  bool possible() const { return possible_; }
  // `x` if the condition holds.
  Tensor select(const Tensor& x, double otherwise) const {
    return holds_ ? where(holds_, x, scalar_like(otherwise, x)) : x;
  }

 private:
  bool possible_ = true;
  Tensor holds_;
};

// R, with NaN on the diagonal where a column depends on the earlier ones but for rounding. To divide by that rounding
// would turn the rounding in a cotangent into a gradient of ordinary size.
Tensor regular_or_nan(const Tensor& r) {
  const Tensor fixed = op<"stop_gradient">({r});
  const Tensor norms = op<"euclidean_norm">({fixed}, {{"axis", Dims{-2}}, {"keepdims", false}});
  const Tensor blur = norms * scalar_like(norms.dtype() == DType::float32 ? 0x1p-19 : 0x1p-44, norms);
  const Tensor lost = op<"less_equal">({op<"abs">({diagonal(fixed)}), blur});
  return r + diagonal_like(where(lost, scalar_like(NAN, r), scalar_like(0, r)), r);
}

// From the cotangents of Q and R, of which one may be null.
Tensor qr_gradient(const Tensor& x, const Tensor& q, const Tensor& r, const Tensor& of_q, const Tensor& of_r) {
  const Tensor within = of_q ? adjoint_times(q, of_q) : Tensor();
  const Tensor turn = plus(within, of_r ? -times_adjoint(of_r, r) : Tensor()), skew = turn - adjoint(turn);
  // The lower triangle with half of the diagonal, which is imaginary.
  const Tensor triangle = is_complex(x.dtype()) ? half(lower(skew) + lower(skew, -1)) : lower(skew, -1);
  Tensor moved = times(q, triangle);
  if (const Aspect tall(x, -2); of_q && tall.possible()) moved = moved + tall.select(of_q - times(q, within), 0);
  // Only the first columns of a wide matrix decide Q.
  const Tensor first = Aspect(x, -1).possible() ? eye_like(r) : Tensor();
  const Tensor solved =
      adjoint(solve_triangular(regular_or_nan(first ? times(r, first, false, true) : r), adjoint(moved), true, false));
  return plus(first ? times(solved, first) : solved, of_r ? times(q, of_r) : Tensor());
}

Op qr_op() {
  return matrix_op(
      "qr",
      [](Args in, const Attrs&) -> Specs {
        const Matrices m(in[0]);
        return {m.each(m.dtype, {m.rows, m.shorter()}), m.each(m.dtype, {m.shorter(), m.columns})};
      },
      [](Args in, Args out, const Attrs&) { linalg::qr(in[0], out[0], out[1]); },
      [](const Backward& b) -> Tensors {
        return {qr_gradient(b.x(), b.outputs[0], b.outputs[1], b.cotangents[0], b.cotangents[1])};
      });
}

// A product of k reflections differs from the identity only within the span of W, its first k columns Q less the
// identity's. So its other columns are the identity's less W Z, for the Z that makes them orthogonal to Q.
Tensors complete_basis_gradient(const Backward& b) {
  const Tensor &q = b.outputs[0], &rest = b.outputs[1], &of_rest = b.cotangents[1];
  Tensor of_q = b.cotangents[0];
  if (of_rest) {
    const Tensor eye = eye_like(q), w = q - eye, inverse_overlap = inverse(adjoint_times(q, w));
    const Tensor z = adjoint_times(inverse_overlap, adjoint_times(eye, rest));
    const Tensor through_z = times(rest + times(q, z), times(adjoint_times(of_rest, w), inverse_overlap));
    of_q = plus(of_q, -(times_adjoint(of_rest, z) + through_z));
  }
  return {qr_gradient(b.x(), q, adjoint_times(q, b.x()), of_q, {})};
}

Op complete_basis_op() {
  return matrix_op(
      "complete_basis",
      [](Args in, const Attrs&) -> Specs {
        const Matrices m(in[0]);
        const int64_t k = m.shorter();
        return {m.each(m.dtype, {m.rows, k}), m.each(m.dtype, {m.rows, k == kUnknown ? k : m.rows - k})};
      },
      [](Args in, Args out, const Attrs&) { linalg::complete_basis(in[0], out[0], out[1]); }, complete_basis_gradient);
}

Tensor over_gaps(const Tensor& x, const Tensor& values) { return op<"divide_by_gaps">({x, values}); }

Op divide_by_gaps_op() {
  return {
      .name = "divide_by_gaps",
      .inputs = {"x", "values"},
      .shape = [](Args in, const Attrs&) -> Specs {
        const Matrices m = Matrices::square(in[0]);
        const Spec values = m.each(real_dtype(m.dtype), {m.rows});
        if (in[1].dtype() != values.dtype)
          fail(Fault::type, "the values must be ", values.dtype, ", not ", in[1].dtype());
        require_shape(in[1], values.shape, "the values");
        return {*in[0].spec};
      },
      .kernel = [](Args in, Args out, const Attrs&) { linalg::divide_by_gaps(in[0], in[1], out[0]); },
      .gradient = [](const Backward& b) -> Tensors {
        const Tensor of_x = over_gaps(b.grad(), b.inputs[1]);
        if (!b.needs[1]) return {of_x};
        const Tensor terms = real(of_x * conj(b.result()));
        return {of_x, sum(terms, Dims{-1}, false) - sum(terms, Dims{-2}, false)};
      },
  };
}

Op leading_entries_op() {
  return matrix_op(
      "leading_entries",
      [](Args in, const Attrs&) -> Specs {
        const Matrices m(in[0]);
        return {m.each(DType::boolean, {m.rows, m.columns})};
      },
      [](Args in, Args out, const Attrs&) { linalg::leading_entries(in[0], out[0]); }, nullptr);
}

// Each complex vector is turned so that its leading entry stays real. `turns` says how the loss changes with that
// angle, and this gives what it adds to the vectors' cotangent. It is zero for a loss that does not depend on phases.
Tensor phase_cotangent(const Tensor& vectors, const Tensor& turns) {
  const Tensor leading = op<"leading_entries">({vectors}), zero = scalar_like(0, vectors);
  return where(leading, -as_row(imaginary_part(turns)) / where(leading, vectors, scalar_like(1, vectors)), zero);
}

Tensor column_products(const Tensor& vectors, const Tensor& cotangent) {
  return cotangent ? sum(conj(vectors) * cotangent, Dims{-2}, false) : Tensor();
}

Tensor eigh_gradient(const Tensor& values, const Tensor& v, const Tensor& of_values, Tensor of_v) {
  if (!of_v) return times_adjoint(v * as_row(of_values), v);
  if (is_complex(v.dtype())) of_v = of_v + phase_cotangent(v, column_products(v, of_v));
  const Tensor inner = plus(hermitian_part(over_gaps(adjoint_times(v, of_v), values)),
                            of_values ? diagonal_like(of_values, v) : Tensor());
  return times_adjoint(times(v, inner), v);
}

template <bool vectors>
Op eigh_op(const char* name) {
  return matrix_op(
      name,
      [](Args in, const Attrs&) {
        const Matrices m = Matrices::square(in[0]);
        Specs specs{m.each(real_dtype(m.dtype), {m.rows})};
        if (vectors) specs.push_back(m.each(m.dtype, {m.rows, m.rows}));
        return specs;
      },
      [](Args in, Args out, const Attrs&) { linalg::eigh(in[0], out); },
      [](const Backward& b) -> Tensors {
        if (vectors) return {eigh_gradient(b.outputs[0], b.outputs[1], b.cotangents[0], b.cotangents[1])};
        const Tensors parts = apply_op(builtin<"eigh">(), b.inputs);
        return {eigh_gradient(parts[0], parts[1], b.grad(), {})};
      });
}

// What a cotangent of singular vectors has outside their span, over the singular values. Null if there is no outside.
Tensor beyond_span(const Aspect& aspect, const Tensor& vectors, const Tensor& s, const Tensor& cotangent,
                   const Tensor& within) {
  if (!cotangent || !aspect.possible()) return {};
  return aspect.select(cotangent - times(vectors, within), 0) / as_row(aspect.select(s, 1));
}

Tensor svd_gradient(const Tensor& x, TensorSpan parts, TensorSpan cotangents) {
  const Tensor &u = parts[0], &s = parts[1], &v_adjoint = parts[2], &of_s = cotangents[1];
  if (!cotangents[0] && !cotangents[2]) return times(u * as_row(of_s), v_adjoint);
  const Tensor v = adjoint(v_adjoint), of_v = cotangents[2] ? adjoint(cotangents[2]) : Tensor();
  Tensor of_u = cotangents[0];
  if (is_complex(x.dtype())) {
    of_u = plus(of_u, phase_cotangent(u, plus(column_products(u, of_u), column_products(v, of_v))));
  }
  const Tensor in_u = of_u ? adjoint_times(u, of_u) : Tensor(), in_v = of_v ? times(v_adjoint, of_v) : Tensor();
  // U and V turning together are held back by the values' differences, and turning apart by their sums.
  const Tensor together = hermitian_part(over_gaps(plus(in_u, in_v), s)), apart = plus(in_u, in_v ? -in_v : Tensor());
  const Tensor sums = as_row(s) + as_column(s);
  // A real vector cannot turn within itself, so a singular value of zero is no obstacle there.
  Tensor inner = together + half(apart - adjoint(apart)) / (is_complex(x.dtype()) ? sums : sums + eye_like(sums));
  if (of_s) inner = inner + diagonal_like(of_s, inner);
  const Tensor left = plus(times(u, inner), beyond_span(Aspect(x, -2), u, s, of_u, in_u));
  const Tensor right = beyond_span(Aspect(x, -1), v, s, of_v, in_v);
  return plus(times(left, v_adjoint), right ? times_adjoint(u, right) : Tensor());
}

template <bool vectors>
Op svd_op(const char* name) {
  return matrix_op(
      name,
      [](Args in, const Attrs&) -> Specs {
        const Matrices m(in[0]);
        const Spec values = m.each(real_dtype(m.dtype), {m.shorter()});
        if (!vectors) return {values};
        return {m.each(m.dtype, {m.rows, m.shorter()}), values, m.each(m.dtype, {m.shorter(), m.columns})};
      },
      [](Args in, Args out, const Attrs&) { linalg::svd(in[0], out); },
      [](const Backward& b) -> Tensors {
        if (vectors) return {svd_gradient(b.x(), b.outputs, b.cotangents)};
        return {svd_gradient(b.x(), apply_op(builtin<"svd">(), b.inputs), Tensors{{}, b.grad(), {}})};
      });
}

}  // namespace
}  // namespace tapegrad::algebra

std::vector<tapegrad::Op> tapegrad::decomposition_ops() {
  using namespace algebra;
  return {qr_op(),
          complete_basis_op(),
          eigh_op<true>("eigh"),
          eigh_op<false>("eigvalsh"),
          svd_op<true>("svd"),
          svd_op<false>("svdvals"),
          divide_by_gaps_op(),
          leading_entries_op()};
}
