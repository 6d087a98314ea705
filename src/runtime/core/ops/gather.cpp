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

// Each index is read once, because another thread may write borrowed memory between a check and a use.
[[gnu::always_inline]] inline int64_t checked_row(int64_t index, size_t axis, int64_t length) {
  if (static_cast<uint64_t>(index) < static_cast<uint64_t>(length)) [[likely]]
    return index;
  if (index < -length || index >= 0) {
    fail(Fault::index, "index ", int64_t{index}, " is out of range for axis ", size_t{axis}, " of length ",
         int64_t{length});
  }
  return index + length;
}

std::vector<int64_t> checked_rows(const Arg& indices, size_t axis, int64_t length) {
  std::vector<int64_t> rows(indices.size());
  visit_integer(indices.dtype(), [&]<class I>(I) { std::copy_n(indices.as<I>(), rows.size(), rows.begin()); });
  for (int64_t& row : rows) row = checked_row(row, axis, length);
  return rows;
}

// Visits each selected row: its offset in the whole, its offset in the selection, and its length. `items` are the
// whole's, for fetching the rows to come.
void for_each_row(const Arg& whole, const auto* items, const Arg& indices, const Attrs& attrs, auto visit) {
  constexpr std::integral_constant<int64_t, 1> kOne;
  const size_t axis = resolve_axis(attrs.get<int64_t>("axis"), whole.shape().rank());
  const auto [outer, length, inner] = AxisSplit(whole.shape(), axis);
  if (outer == 1 && inner == 1 && indices.dtype() == DType::int64) {
    // A copy of the indices would take longer than their use.
    const volatile int64_t* const given = indices.as<int64_t>();
    for (int64_t i = 0, count = indices.size(); i < count; ++i) {
      __builtin_prefetch(const_cast<const int64_t*>(given) + std::min(i + 256, count));
      visit(checked_row(given[i], axis, length), i, kOne);
    }
    return;
  }
  const std::vector<int64_t> rows = checked_rows(indices, axis, length);
  for (int64_t i = 0, selected = 0; i < outer && inner > 0 && !rows.empty(); ++i) {
    if (inner == 1) {
#pragma GCC unroll 4
      for (int64_t row : rows) visit(i * length + row, selected++, kOne);
    } else {
      constexpr size_t kAhead = 8;
      const int64_t fetched = std::min<int64_t>(inner * sizeof *items, 512);
      for (size_t j = 0; j < rows.size(); ++j) {
        const auto* const later = items + (i * length + rows[std::min(j + kAhead, rows.size() - 1)]) * inner;
        for (int64_t byte = 0; byte < fetched; byte += 64)
          __builtin_prefetch(reinterpret_cast<const char*>(later) + byte);
        visit((i * length + rows[j]) * inner, selected++ * inner, inner);
      }
    }
  }
}

template <size_t item>
void gather_items(Args in, const Arg& out, const Attrs& attrs) {
  for_each_row(in[0], in[0].as<std::array<std::byte, item>>(), in[1], attrs,
               [x = in[0].as<std::byte>(), result = out.as<std::byte>()](int64_t from, int64_t to, auto length) {
                 std::memcpy(result + to * item, x + from * item, length * item);
               });
}

template <class Total, class T>
void add_rows(const T* x, const Arg& indices, const Arg& whole, const Attrs& attrs, Total* totals) {
  std::fill_n(totals, whole.size(), Total{});
  for_each_row(whole, totals, indices, attrs, [=](int64_t to, int64_t from, auto length) {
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
  for (int64_t row : checked_rows(indices, axis, length)) ++terms[row];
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
            visit_dtype(in[0].dtype(), [&]<class T>(T) { gather_items<sizeof(T)>(in, out[0], attrs); });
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
