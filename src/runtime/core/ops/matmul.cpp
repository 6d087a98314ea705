#include <cmath>
#include <cstring>

#include "core/host.h"
#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/strided.h"

namespace tapegrad {
namespace {

// An operand as a batch of matrices. As in NumPy, a vector is a row on the left and a column on the right.
struct Operand {
  Operand(const Shape& shape, bool transposed, bool left) : is_vector(shape.rank() == 1) {
    if (is_vector) {
      if (transposed) fail(Fault::value, "a vector cannot be transposed");
      depth = shape[0];
      return;
    }
    batch.dims = Dims(shape.dims.begin(), shape.dims.end() - 2);
    breadth = shape[shape.rank() - 2];
    depth = shape[shape.rank() - 1];
    if (transposed == left) std::swap(breadth, depth);
  }

  bool is_vector;
  Shape batch;
  // The axis that is summed over, and the one that is kept.
  int64_t depth, breadth = 1;
};

Specs matmul_shape(Args in, const Attrs& attrs) {
  require_kinds(in[0], kArithmetic);
  require_rank_at_least(in[0], 1, "a");
  require_rank_at_least(in[1], 1, "b");
  if (!in[0].shape().ranked || !in[1].shape().ranked) return one_spec(in[0].dtype(), Shape::unranked());
  const Operand a(in[0].shape(), attrs.get<bool>("transpose_a"), true);
  const Operand b(in[1].shape(), attrs.get<bool>("transpose_b"), false);
  if (!compatible(a.depth, b.depth)) fail(Fault::value, "the inner dimensions differ: ", a.depth, " and ", b.depth);
  Shape shape = broadcast(a.batch, b.batch);
  if (!a.is_vector) shape.dims.push_back(a.breadth);
  if (!b.is_vector) shape.dims.push_back(b.breadth);
  return one_spec(in[0].dtype(), shape);
}

template <std::integral T>
void multiply_matrices(const MatrixProduct& p, const T* a, const T* b, T* result) {
  std::fill_n(result, p.count * p.rows * p.columns, 0);
  for (int64_t n = 0; n < p.count; ++n, a += p.a_step, b += p.b_step) {
    for (int64_t i = 0; i < p.rows; ++i, result += p.columns) {
      for (int64_t k = 0; k < p.depth; ++k) {
        const T factor = p.transpose_a ? a[k * p.rows + i] : a[i * p.depth + k];
        for (int64_t j = 0; j < p.columns; ++j)
          result[j] += factor * (p.transpose_b ? b[j * p.depth + k] : b[k * p.columns + j]);
      }
    }
  }
}

void matmul_kernel(Args in, Args out, const Attrs& attrs) {
  const bool transpose_a = attrs.get<bool>("transpose_a"), transpose_b = attrs.get<bool>("transpose_b");
  const Operand a(in[0].shape(), transpose_a, true), b(in[1].shape(), transpose_b, false);
  if (a.depth == 0) return static_cast<void>(std::memset(out[0].data, 0, out[0].spec->bytes()));

  MatrixProduct product{a.breadth, a.depth, b.breadth, transpose_a, transpose_b};
  Shape batch = broadcast(a.batch, b.batch);
  const Dims a_strides = broadcast_strides(a.batch, batch, a.breadth * a.depth);
  const Dims b_strides = broadcast_strides(b.batch, batch, b.breadth * b.depth);
  // A batch times one matrix is one tall product.
  if (b.batch.size() == 1 && !transpose_a) product.rows *= std::exchange(batch, {}).size();
  // The last axes of the batch go to one call, for as long as both operands step evenly along them.
  for (; batch.rank() > 0; batch.dims.pop_back()) {
    const size_t axis = batch.rank() - 1;
    if (product.count == 1) std::tie(product.a_step, product.b_step) = std::pair(a_strides[axis], b_strides[axis]);
    const bool even =
        a_strides[axis] == product.count * product.a_step && b_strides[axis] == product.count * product.b_step;
    if (!even && batch[axis] > 1) break;
    product.count *= batch[axis];
  }

  visit_kinds<kArithmetic>(out[0].dtype(), [&]<class T>(T) {
    for (int64_t i = 0; i < batch.size(); ++i) {
      const T *left = in[0].as<T>(), *right = in[1].as<T>();
      int64_t rest = i;
      for (size_t axis = batch.rank(); axis-- > 0; rest /= batch[axis]) {
        left += rest % batch[axis] * a_strides[axis];
        right += rest % batch[axis] * b_strides[axis];
      }
      multiply_matrices(product, left, right, out[0].as<T>() + i * product.count * product.rows * product.columns);
    }
  });
}

int64_t matmul_work(Args in, Args out) {
  // A multiply-add from registers takes a small part of the time of an element that is loaded and stored.
  constexpr double kMultiplyAddsPerElement = 16;
  const double a = in[0].size(), b = in[1].size(), result = out[0].size();
  // Exact for two matrices, and more than enough for batches.
  const double multiply_adds = std::sqrt(a * b * result);
  return std::min<double>(kLongWork, std::max({a, b, result, multiply_adds / kMultiplyAddsPerElement}));
}

double matmul_flops(Args in, Args out, const Attrs& attrs) {
  return 2.0 * out[0].size() * Operand(in[0].shape(), attrs.get<bool>("transpose_a"), true).depth;
}

Tensor matmul(const Tensor& a, const Tensor& b, bool transpose_a, bool transpose_b) {
  return op<"matmul">({a, b}, {{"transpose_a", transpose_a}, {"transpose_b", transpose_b}});
}

Tensor expand_if_vector(const Tensor& x, const Tensor& like, int64_t axis) {
  if (like.shape().ranked && like.shape().rank() != 1) return x;
  return op<"expand_if_vector">({x, like}, {{"axis", axis}});
}

Tensors matmul_gradient(const Backward& back) {
  const bool ta = back.attrs.get<bool>("transpose_a"), tb = back.attrs.get<bool>("transpose_b");
  const Tensor &left = back.inputs[0], &right = back.inputs[1];
  const Tensor a = expand_if_vector(left, left, -2), b = expand_if_vector(right, right, -1);
  const Tensor g = expand_if_vector(expand_if_vector(back.grad(), right, -1), left, -2);
  const auto as_operand = [](const Tensor& gradient, const Tensor& matrix, const Tensor& operand) {
    const Tensor summed = sum_like(gradient, matrix);
    return matrix.id() == operand.id() ? summed : reshape_like(summed, operand);
  };
  Tensors parts(2);
  if (back.needs[0]) parts[0] = as_operand(ta ? matmul(b, g, tb, true) : matmul(g, b, false, !tb), a, left);
  if (back.needs[1]) parts[1] = as_operand(tb ? matmul(g, a, true, ta) : matmul(a, g, !ta, false), b, right);
  return parts;
}

// Lets matmul's gradient treat vectors as matrices even where tracing does not know the rank.
Op expand_if_vector_op() {
  return {
      .name = "expand_if_vector",
      .inputs = {"x", "like"},
      .first_shape_only = 1,
      .attrs = {{"axis", AttrType::integer}},
      .shape =
          [](Args in, const Attrs& attrs) {
            Shape shape = in[1].shape().ranked ? in[0].shape() : Shape::unranked();
            if (shape.ranked && in[1].shape().rank() == 1) {
              const size_t axis = resolve_axis(attrs.get<int64_t>("axis"), shape.rank() + 1);
              shape.dims.push_back(1);
              std::rotate(shape.dims.begin() + axis, shape.dims.end() - 1, shape.dims.end());
            }
            return one_spec(in[0].dtype(), shape);
          },
      .gradient = [](const Backward& b) -> Tensors { return {reshape_like(b.grad(), b.x())}; },
  };
}

}  // namespace

std::vector<Op> matmul_ops() {
  return {
      {.name = "matmul",
       .inputs = {"a", "b"},
       .attrs = {{"transpose_a", AttrType::boolean, false}, {"transpose_b", AttrType::boolean, false}},
       .promotion = Promotion::common,
       .shape = matmul_shape,
       .kernel = matmul_kernel,
       .work = matmul_work,
       .flops = matmul_flops,
       .gradient = holomorphic<matmul_gradient>},
      expand_if_vector_op(),
  };
}

}  // namespace tapegrad
