#include <cstring>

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

// Hands over the indices in stretches, checked and counted from the start: `visit(first, rows)`.
// Each is read once, because another thread may write borrowed memory between a check and a use.
void for_each_index_stretch(const Arg& indices, size_t axis, int64_t length,
                            const std::function<void(int64_t, std::span<const int64_t>)>& visit) {
  constexpr int64_t kStretch = 1024;
  int64_t rows[kStretch];
  for (int64_t first = 0, size = indices.size(); first < size; first += kStretch) {
    const std::span<int64_t> stretch(rows, std::min(kStretch, size - first));
    visit_integer(indices.dtype(), [&]<class I>(I) { std::copy_n(indices.as<I>() + first, stretch.size(), rows); });
    int64_t signs = 0;
    for (int64_t row : stretch) signs |= row | (length - 1 - row);
    for (int64_t& row : signs < 0 ? stretch : std::span<int64_t>()) {
      if (row < -length || row >= length) {
        fail(Fault::index, "index ", row, " is out of range for axis ", axis, " of length ", length);
      }
      if (row < 0) row += length;
    }
    visit(first, stretch);
  }
}

// Visits each selected row: its offset in the whole, its offset in the selection, and its length.
void for_each_row(const Arg& whole, const Arg& indices, const Attrs& attrs, auto visit) {
  const size_t axis = resolve_axis(attrs.get<int64_t>("axis"), whole.shape().rank());
  const AxisSplit split(whole.shape(), axis);
  const int64_t count = indices.size();
  for_each_index_stretch(indices, axis, split.length, [&](int64_t first, std::span<const int64_t> rows) {
    const auto [outer, length, inner] = split;
    const auto local = visit;
    for (int64_t i = 0; inner > 0 && i < outer; ++i) {
      int64_t selected = i * count + first;
      if (inner == 1) {
#pragma GCC unroll 4
        for (int64_t row : rows) local(i * length + row, selected++, std::integral_constant<int64_t, 1>());
      } else {
        for (int64_t row : rows) local((i * length + row) * inner, selected++ * inner, inner);
      }
    }
  });
}

template <class Total, class T>
void add_rows(const T* x, const Arg& indices, const Arg& whole, const Attrs& attrs, Total* totals) {
  std::fill_n(totals, whole.size(), Total{});
  for_each_row(whole, indices, attrs, [=](int64_t to, int64_t from, auto length) {
    Total* const __restrict row = totals + to;
    for (int64_t i = 0; i < length; ++i) row[i] += x[from + i];
  });
}

// Whether some row may get so many terms that their sum would drift in single precision.
bool may_drift(const Arg& indices, const Arg& whole, const Attrs& attrs) {
  constexpr int64_t kMostTerms = 256, kNarrowRow = 8;
  if (indices.size() <= kMostTerms || whole.size() == 0) return false;
  const size_t axis = resolve_axis(attrs.get<int64_t>("axis"), whole.shape().rank());
  const int64_t length = whole.shape()[axis];
  // Counting would cost as much as it could save.
  if (whole.size() < kNarrowRow * length) return true;
  std::vector<int64_t> terms(length);
  for_each_index_stretch(indices, axis, length, [&](int64_t, std::span<const int64_t> rows) {
    for (int64_t row : rows) ++terms[row];
  });
  return std::ranges::max(terms) > kMostTerms;
}

void scatter_add_kernel(Args in, Args out, const Attrs& attrs) {
  visit_inexact(in[0].dtype(), [&]<class T>(T) {
    if (std::is_same_v<T, Wide<T>> || !may_drift(in[1], out[0], attrs)) {
      return add_rows(in[0].as<const T>(), in[1], out[0], attrs, out[0].as<T>());
    }
    const Tensor scratch = Tensor::scratch(out[0].size() * sizeof(Wide<T>));
    Wide<T>* const totals = static_cast<Wide<T>*>(scratch.data());
    add_rows(in[0].as<const T>(), in[1], out[0], attrs, totals);
    std::transform(totals, totals + out[0].size(), out[0].as<T>(), convert_item<T, Wide<T>>);
  });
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
              for_each_row(in[0], in[1], attrs,
                           [x = in[0].as<T>(), result = out[0].as<T>()](int64_t whole, int64_t selected, auto length) {
                             std::memcpy(result + selected, x + whole, length * sizeof(T));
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
      .kernel = scatter_add_kernel,
      .checks_values = true,
      .gradient = [](const Backward& b) -> Tensors { return {op<"gather">({b.grad(), b.inputs[1]}, b.attrs)}; },
  };
}

}  // namespace

std::vector<Op> gather_ops() { return {gather_op(), scatter_add_like_op()}; }

}  // namespace tapegrad
