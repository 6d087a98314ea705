// Cholesky's factor, linear systems, inverses and determinants.
#include "core/ops/families.h"
#include "core/ops/matrices.h"

namespace tapegrad::algebra {
namespace {

Specs square_shape(Args in, const Attrs&) {
  const Matrices m = Matrices::square(in[0]);
  return {m.each(m.dtype, {m.rows, m.rows})};
}

Op cholesky_op() {
  return matrix_op(
      "cholesky", square_shape, [](Args in, Args out, const Attrs&) { linalg::cholesky(in[0], out[0]); },
      [](const Backward& b) -> Tensors {
        const Tensor conjugate = conj(b.result()), product = times(conjugate, b.grad(), true);
        const Tensor once = solve_triangular(conjugate, lower(product) + adjoint(lower(product, -1)), false, true);
        return {half(hermitian_part(solve_triangular(conjugate, adjoint(once), false, true)))};
      },
      true);
}

Op lu_op() {
  return matrix_op(
      "lu",
      [](Args in, const Attrs&) -> Specs {
        const Matrices m = Matrices::square(in[0]);
        return {m.each(m.dtype, {m.rows, m.rows}), m.each(DType::int32, {m.rows})};
      },
      [](Args in, Args out, const Attrs&) { linalg::lu(in[0], out[0], out[1]); }, nullptr);
}

Specs system_shape(Args in, const Attrs&) {
  const Matrices a = Matrices::square(in[0], "a");
  Matrices b(in[1], "b");
  if (!compatible(a.rows, b.rows)) fail(Fault::value, "a has ", a.rows, " rows, and b has ", b.rows);
  b.batch = broadcast(a.batch, b.batch);
  return {b.each(a.dtype, {std::max(a.rows, b.rows), b.columns})};
}

// `of_b` solves the transposed system for the cotangent, and `read` keeps what the op reads of `a`.
Tensors system_gradient(const Backward& b, const Tensor& of_b, auto&& read) {
  const bool transpose = b.attrs.get<bool>("transpose");
  const auto of_a = [&] { return times(transpose ? b.result() : -of_b, transpose ? -of_b : b.result(), false, true); };
  return {b.needs[0] ? read(sum_like(of_a(), b.x())) : Tensor(), partial(b, 1, [&] { return of_b; })};
}

Tensors solve_gradient(const Backward& b) {
  const Attrs flipped{{"transpose", !b.attrs.get<bool>("transpose")}};
  return system_gradient(b, op<"solve">({b.x(), b.grad(), b.inputs[2], b.inputs[3]}, flipped), std::identity{});
}

// It reads `a` only through the results of `lu`, which the gradient can then use again.
Op solve_op() {
  Op solve = matrix_op(
      "solve",
      [](Args in, const Attrs& attrs) {
        const Matrices a = Matrices::square(in[0], "a");
        if (in[1].dtype() != a.dtype || !compatible(*in[2].spec, *in[0].spec) ||
            !compatible(*in[3].spec, a.each(DType::int32, {a.rows}))) {
          fail(Fault::type, "needs a and b of one dtype, and the results of lu(a)");
        }
        return system_shape(in, attrs);
      },
      [](Args in, Args out, const Attrs& attrs) {
        linalg::solve(in[2], in[3], in[1], attrs.get<bool>("transpose"), out[0]);
      },
      holomorphic<solve_gradient>, true);
  solve.inputs = {"a", "b", "factors", "pivots"};
  solve.attrs = {{"transpose", AttrType::boolean, false}};
  solve.promotion = Promotion::none;
  return solve;
}

Tensors triangular_gradient(const Backward& b) {
  const bool is_upper = b.attrs.get<bool>("upper");
  return system_gradient(b, solve_triangular(b.x(), b.grad(), is_upper, !b.attrs.get<bool>("transpose")),
                         [&](const Tensor& x) { return is_upper ? upper(x) : lower(x); });
}

Op solve_triangular_op() {
  Op solve = matrix_op(
      "solve_triangular", system_shape,
      [](Args in, Args out, const Attrs& attrs) {
        linalg::solve_triangular(in[0], in[1], attrs.get<bool>("upper"), attrs.get<bool>("transpose"), out[0]);
      },
      holomorphic<triangular_gradient>);
  solve.inputs = {"a", "b"};
  solve.attrs = {{"upper", AttrType::boolean, false}, {"transpose", AttrType::boolean, false}};
  return solve;
}

Op inv_op() {
  return matrix_op(
      "inv", square_shape, [](Args in, Args out, const Attrs&) { linalg::inverse(in[0], out[0]); },
      [](const Backward& b) -> Tensors { return {-times_adjoint(adjoint_times(b.result(), b.grad()), b.result())}; },
      true);
}

Op det_op() {
  return matrix_op(
      "det", [](Args in, const Attrs&) -> Specs { return {Matrices::square(in[0]).each(in[0].dtype(), {})}; },
      [](Args in, Args out, const Attrs&) { linalg::determinant(in[0], out[0]); },
      [](const Backward& b) -> Tensors { return {expand_dims(b.grad(), {-2, -1}) * conj(op<"cofactors">({b.x()}))}; });
}

// The determinant's derivatives are symmetric in their directions, of which the cotangent becomes one.
Tensors cofactors_gradient(const Backward& b) {
  Tensors parts(b.inputs.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    if (!b.needs[i]) continue;
    Tensors inputs(b.inputs.begin(), b.inputs.end());
    i == 0 ? inputs.push_back(b.grad()) : void(inputs[i] = b.grad());
    parts[i] = apply_op(builtin<"cofactors">(), inputs)[0];
  }
  return parts;
}

Op cofactors_op() {
  Op cofactors = matrix_op(
      "cofactors",
      [](Args in, const Attrs& attrs) {
        for (const Arg& direction : in.subspan(1)) require_shape(direction, in[0].shape(), "a direction");
        return square_shape(in, attrs);
      },
      [](Args in, Args out, const Attrs&) { linalg::cofactors(in, out[0]); }, holomorphic<cofactors_gradient>);
  cofactors.inputs = {"x_and_directions"};
  cofactors.variadic = true;
  return cofactors;
}

Op slogdet_op() {
  return matrix_op(
      "slogdet",
      [](Args in, const Attrs&) -> Specs {
        const Matrices m = Matrices::square(in[0]);
        return {m.each(m.dtype, {}), m.each(real_dtype(m.dtype), {})};
      },
      [](Args in, Args out, const Attrs&) { linalg::log_determinant(in[0], out[0], out[1]); },
      [](const Backward& b) -> Tensors {
        const bool turns = b.cotangents[0] && is_complex(b.x().dtype());
        const Tensor weight =
            plus(turns ? imaginary_part(b.cotangents[0] * conj(b.outputs[0])) : Tensor(), b.cotangents[1]);
        if (!weight) return {op<"zeros_like">({b.x()})};
        return {expand_dims(weight, {-2, -1}) * adjoint(inverse(b.x()))};
      });
}

}  // namespace
}  // namespace tapegrad::algebra

std::vector<tapegrad::Op> tapegrad::linear_system_ops() {
  using namespace algebra;
  return {cholesky_op(), lu_op(), solve_op(), solve_triangular_op(), inv_op(), det_op(), cofactors_op(), slogdet_op()};
}
