#include <cstring>

#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/ops/reduce.h"

namespace tapegrad {
namespace {

constexpr bool has_axis(uint64_t mask, size_t axis) { return mask >> axis & 1; }

// One pass for each stretch of neighbouring reduced axes. `x` is not empty.
template <class F, class T>
void reduce_axes(const T* x, Shape shape, uint64_t mask, T* result, int64_t result_size) {
  if (shape.size() == result_size) return static_cast<void>(std::copy_n(x, result_size, result));
  std::vector<T> partial;
  for (size_t first = 0; shape.size() != result_size;) {
    while (!has_axis(mask, first) || shape[first] == 1) ++first;
    const int64_t outer = shape.size(0, first);
    int64_t rows = 1;
    for (; has_axis(mask, first); ++first) rows *= std::exchange(shape.dims[first], 1);
    const int64_t width = shape.size(first, shape.rank());
    std::vector<T> next(shape.size() == result_size ? 0 : shape.size());
    T* out = next.empty() ? result : next.data();
    reduce_blocks<F>(x, outer, rows, width, out);
    partial = std::move(next);
    x = out;
  }
}

uint64_t reduced_axes(const Shape& shape, const Attrs& attrs) {
  const Dims* axes = attrs.get_optional<Dims>("axis");
  return axes ? axis_mask(*axes, shape.rank()) : (uint64_t{1} << shape.rank()) - 1;
}

// How many elements go into each result.
int64_t reduced_count(const Shape& shape, const Attrs& attrs) {
  if (!shape.ranked) return kUnknown;
  const uint64_t mask = reduced_axes(shape, attrs);
  int64_t count = 1;
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    if (!has_axis(mask, axis)) continue;
    if (shape[axis] == kUnknown) return kUnknown;
    count *= shape[axis];
  }
  return count;
}

Specs reduction_shape(Args in, const Attrs& attrs) {
  const Shape& shape = in[0].shape();
  const bool keepdims = attrs.get<bool>("keepdims");
  if (!shape.ranked) return one_spec(in[0].dtype(), keepdims || attrs.get_optional<Dims>("axis") ? shape : Shape{});
  const uint64_t mask = reduced_axes(shape, attrs);
  Shape result;
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    if (keepdims || !has_axis(mask, axis)) result.dims.push_back(has_axis(mask, axis) ? 1 : shape[axis]);
  }
  return one_spec(in[0].dtype(), result);
}

// Makes something of the result's shape broadcast against the input.
Tensor restore_axes(const Tensor& reduced, const Attrs& attrs) {
  const Dims* axes = attrs.get_optional<Dims>("axis");
  return axes && !attrs.get<bool>("keepdims") ? expand_dims(reduced, *axes) : reduced;
}

Op reduction(const char* name, Promotion promotion, ShapeRule shape, Kernel kernel, PlainRule gradient) {
  return {.name = name,
          .inputs = {"x"},
          .attrs = {{"axis", AttrType::optional_integers, Attr()}, {"keepdims", AttrType::boolean, false}},
          .promotion = promotion,
          .shape = std::move(shape),
          .kernel = std::move(kernel),
          .gradient = gradient};
}

void sum_kernel(Args in, Args out, const Attrs& attrs) { sum_axes(in[0], reduced_axes(in[0].shape(), attrs), out[0]); }

Tensors sum_gradient(const Backward& b) { return {broadcast_like(restore_axes(b.grad(), b.attrs), b.x())}; }

void mean_kernel(Args in, Args out, const Attrs& attrs) {
  sum_kernel(in, out, attrs);
  visit_float(real_dtype(out[0].dtype()), [&]<class T>(T) {
    const auto count = static_cast<T>(reduced_count(in[0].shape(), attrs));
    for (T& total : std::span(out[0].as<T>(), out[0].spec->bytes() / sizeof(T))) total /= count;
  });
}

Tensors mean_gradient(const Backward& b) {
  const int64_t known = reduced_count(b.x().shape(), b.attrs);
  const Tensor count =
      known == kUnknown ? sum(op<"ones_like">({b.x()}), b.attrs["axis"], true) : Tensor::literal(known, b.x().dtype());
  return {broadcast_like(restore_axes(b.grad(), b.attrs) / count, b.x())};
}

Specs max_shape(Args in, const Attrs& attrs) {
  require_kinds(in[0], kOrdered);
  if (reduced_count(in[0].shape(), attrs) == 0) fail(Fault::value, "an empty axis has no maximum");
  return reduction_shape(in, attrs);
}

void max_kernel(Args in, Args out, const Attrs& attrs) {
  const Shape& shape = in[0].shape();
  visit_kinds<kOrdered>(in[0].dtype(), [&]<class T>(T) {
    reduce_axes<Maximum>(in[0].as<T>(), shape, reduced_axes(shape, attrs), out[0].as<T>(), out[0].size());
  });
}

// Ties share the gradient evenly.
Tensors max_gradient(const Backward& b) {
  const Tensor is_largest = equal(b.x(), restore_axes(b.result(), b.attrs));
  const Tensor ties = sum(cast(is_largest, b.x().dtype()), b.attrs["axis"], true);
  return {where(is_largest, restore_axes(b.grad(), b.attrs) / ties, scalar_like(0, b.x()))};
}

// Undoes a broadcast.
Op sum_like_op() {
  return {
      .name = "sum_like",
      .inputs = {"x", "like"},
      .first_shape_only = 1,
      .shape =
          [](Args in, const Attrs&) {
            require_kinds(in[0], kArithmetic);
            check_broadcasts_to(in[1].shape(), in[0].shape());
            return one_spec(in[0].dtype(), in[1].shape());
          },
      .kernel =
          [](Args in, Args out, const Attrs&) {
            const Shape &from = in[0].shape(), &to = out[0].shape();
            const size_t added = from.rank() - to.rank();
            uint64_t mask = 0;
            for (size_t axis = 0; axis < from.rank(); ++axis) {
              if (axis < added || to[axis - added] == 1) mask |= uint64_t{1} << axis;
            }
            sum_axes(in[0], mask, out[0]);
          },
      .gradient = [](const Backward& b) -> Tensors { return {broadcast_like(b.grad(), b.x())}; },
  };
}

}  // namespace

void sum_axes(const Arg& x, uint64_t mask, const Arg& result) {
  if (x.size() == 0) return static_cast<void>(std::memset(result.data, 0, result.spec->bytes()));
  Shape shape = x.shape();
  if (is_complex(x.dtype())) shape.dims.push_back(2);
  visit_number(real_dtype(x.dtype()), [&]<class T>(T) {
    reduce_axes<std::plus<>>(x.as<T>(), shape, mask, result.as<T>(), result.spec->bytes() / sizeof(T));
  });
}

std::vector<Op> reduction_ops() {
  return {
      reduction("sum", Promotion::widening, reduction_shape, sum_kernel, sum_gradient),
      reduction("mean", Promotion::floating, reduction_shape, mean_kernel, mean_gradient),
      reduction("max", Promotion::none, max_shape, max_kernel, max_gradient),
      sum_like_op(),
  };
}

}  // namespace tapegrad
