#include "core/ops/elementwise.h"
#include "core/ops/families.h"

namespace tapegrad {
namespace {

Shape gathered(const Arg& whole, const Arg& indices, const Attrs& attrs) {
  require_indices(indices, "the indices");
  const Shape& from = whole.shape();
  if (!from.ranked) return from;
  const size_t axis = resolve_axis(attrs.get<int64_t>("axis"), from.rank());
  if (!indices.shape().ranked) return Shape::unranked();
  Shape shape{Dims(from.dims.begin(), from.dims.begin() + axis)};
  for (int64_t dim : indices.shape().dims) shape.dims.push_back(dim);
  for (size_t i = axis + 1; i < from.rank(); ++i) shape.dims.push_back(from[i]);
  return shape;
}

// Visits each selected row: its offset in the whole, its offset in the selection, and its length.
void for_each_row(const Arg& whole, const Arg& indices, const Attrs& attrs, auto&& visit) {
  const size_t axis = resolve_axis(attrs.get<int64_t>("axis"), whole.shape().rank());
  const AxisSplit split(whole.shape(), axis);
  // Each index is read once, because another thread may write borrowed memory between a check and a use.
  std::vector<int64_t> rows(indices.size());
  visit_integer(indices.dtype(), [&]<class I>(I) { std::copy_n(indices.as<I>(), rows.size(), rows.begin()); });
  for (int64_t& row : rows) {
    if (row < -split.length || row >= split.length) {
      fail(Fault::index, "index ", row, " is out of range for axis ", axis, " of length ", split.length);
    }
    if (row < 0) row += split.length;
  }
  if (rows.empty() || split.inner == 0) return;
  int64_t selected = 0;
  for (int64_t i = 0; i < split.outer; ++i) {
    for (int64_t row : rows) visit((i * split.length + row) * split.inner, selected++ * split.inner, split.inner);
  }
}

Op gather_op() {
  return {
      .name = "gather",
      .inputs = {"x", "indices"},
      .attrs = {{"axis", AttrType::integer, int64_t{0}}},
      .shape = [](Args in, const Attrs& attrs) { return one_spec(in[0].dtype(), gathered(in[0], in[1], attrs)); },
      .kernel =
          [](Args in, Args out, const Attrs& attrs) {
            visit_dtype(in[0].dtype(), [&]<class T>(T) {
              for_each_row(in[0], in[1], attrs, [&](int64_t whole, int64_t selected, int64_t length) {
                std::copy_n(in[0].as<T>() + whole, length, out[0].as<T>() + selected);
              });
            });
          },
      .checks_values = true,
      .gradient = [](const Backward& b) -> Tensors {
        return {op<"scatter_add_like">({b.grad(), b.inputs[1], b.x()}, b.attrs)};
      },
  };
}

Op scatter_add_like_op() {
  return {
      .name = "scatter_add_like",
      .inputs = {"x", "indices", "like"},
      .first_shape_only = 2,
      .attrs = {{"axis", AttrType::integer, int64_t{0}}},
      .shape =
          [](Args in, const Attrs& attrs) {
            require_kinds(in[0], kInexact);
            require_shape(in[0], gathered(in[2], in[1], attrs), "x");
            return one_spec(in[0].dtype(), in[2].shape());
          },
      .kernel =
          [](Args in, Args out, const Attrs& attrs) {
            visit_inexact(in[0].dtype(), [&]<class T>(T) {
              const T* x = in[0].as<T>();
              T* result = out[0].as<T>();
              std::fill_n(result, out[0].size(), T{});
              for_each_row(out[0], in[1], attrs, [&](int64_t whole, int64_t selected, int64_t length) {
                for (int64_t i = 0; i < length; ++i) result[whole + i] += x[selected + i];
              });
            });
          },
      .checks_values = true,
      .gradient = [](const Backward& b) -> Tensors { return {op<"gather">({b.grad(), b.inputs[1]}, b.attrs)}; },
  };
}

}  // namespace

std::vector<Op> gather_ops() { return {gather_op(), scatter_add_like_op()}; }

}  // namespace tapegrad
