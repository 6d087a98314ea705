// Running sums and products along an axis.
#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/ops/reduction.h"

namespace tapegrad {
namespace {

// `next(total, i, before)` takes element i into the total. `before` is the position that was taken last.
template <class T>
void scan(const Arg& x, const Arg& result, const Attrs& attrs, bool reverse, auto&& next) {
  const auto [outer, length, inner] = AxisSplit(x.shape(), resolve_axis(attrs.get<int64_t>("axis"), x.shape().rank()));
  const T* const in = x.as<T>();
  T* const out = result.as<T>();
  const int64_t step = reverse ? -inner : inner;
  std::vector<Wide<T>> totals(inner);
  for (int64_t block = 0; block < outer; ++block) {
    int64_t at = (block * length + (reverse ? length - 1 : 0)) * inner;
    for (int64_t k = 0; k < inner; ++k) totals[k] = out[at + k] = in[at + k];
    // A single total stays in a register.
    Wide<T> total = totals[0];
    for (int64_t j = 1; inner == 1 && j < length; ++j, at += step)
      out[at + step] = T(total = next(total, at + step, at));
    for (int64_t j = 1; inner > 1 && j < length; ++j, at += step) {
      for (int64_t k = 0; k < inner; ++k) out[at + step + k] = T(totals[k] = next(totals[k], at + step + k, at + k));
    }
  }
}

template <class F, bool reversible>
void cumulative_kernel(Args in, Args out, const Attrs& attrs) {
  visit_kinds<kArithmetic>(in[0].dtype(), [&]<class T>(T) {
    // Promotion has made these int64.
    if constexpr (!std::is_same_v<T, int32_t>) {
      scan<T>(in[0], out[0], attrs, reversible && attrs.get<bool>("reverse"),
              [x = in[0].as<T>()](Wide<T> total, int64_t i, int64_t) { return F{}(total, Wide<T>(x[i])); });
    }
  });
}

Specs scan_shape(Args in, const Attrs& attrs) {
  if (in[0].shape().ranked) resolve_axis(attrs.get<int64_t>("axis"), in[0].shape().rank());
  return {*in[0].spec};
}

Attrs direction(int64_t axis, bool reverse) { return {{"axis", axis}, {"reverse", reverse}}; }
Attrs opposite(const Attrs& attrs) { return direction(attrs.get<int64_t>("axis"), !attrs.get<bool>("reverse")); }

// The attributes of a slice along one axis, which needs no known rank.
Attrs along(int64_t axis, IndexItem range) {
  if (axis < -int64_t{kMaxRank} || axis >= int64_t{kMaxRank}) resolve_axis(axis, kMaxRank);
  Index index(axis < 0 ? 1 - axis : 1 + axis);
  if (axis < 0) index[0].kind = IndexItem::Kind::ellipsis;
  index[axis < 0 ? 1 : axis] = range;
  return {{"index", index}};
}

// Moves each element one place on, and puts `fill` in the first.
template <OpName fill>
Tensor shifted(const Tensor& x, int64_t axis) {
  const Tensor first = op<fill>({op<"slice">({x}, along(axis, {.stop = 1}))});
  return op<"concat">({first, op<"slice">({x}, along(axis, {.stop = -1}))}, {{"axis", axis}});
}

// With no division, so that it is right at zeros too.
Tensors cumulative_prod_gradient(const Backward& b) {
  const int64_t axis = b.attrs.get<int64_t>("axis");
  return {op<"linear_scan">({b.grad(), b.x()}, direction(axis, true)) * shifted<"ones_like">(b.result(), axis)};
}

Tensors linear_scan_gradient(const Backward& b) {
  const Tensor back = op<"linear_scan">({b.grad(), b.inputs[1]}, opposite(b.attrs));
  if (!b.needs[1]) return {back};
  const int64_t axis = b.attrs.get<int64_t>("axis");
  return {back, b.attrs.get<bool>("reverse") ? b.result() * shifted<"zeros_like">(back, axis)
                                             : back * shifted<"zeros_like">(b.result(), axis)};
}

// y[i] = x[i] + factors[i] y[i - 1] or, reversed, its transpose: y[i] = x[i] + factors[i + 1] y[i + 1].
Op linear_scan_op() {
  return {
      .name = "linear_scan",
      .inputs = {"x", "factors"},
      .attrs = {{"axis", AttrType::integer}, {"reverse", AttrType::boolean, false}},
      .promotion = Promotion::floating,
      .shape =
          [](Args in, const Attrs& attrs) {
            require_shape(in[1], in[0].shape(), "the factors");
            return scan_shape(in, attrs);
          },
      .kernel =
          [](Args in, Args out, const Attrs& attrs) {
            visit_inexact(in[0].dtype(), [&]<class T>(T) {
              const T *x = in[0].as<T>(), *factors = in[1].as<T>();
              scan<T>(in[0], out[0], attrs, attrs.get<bool>("reverse"), [=](Wide<T> total, int64_t i, int64_t before) {
                return Wide<T>(x[i]) + Multiply{}(Wide<T>(factors[std::max(i, before)]), total);
              });
            });
          },
      .gradient = holomorphic<linear_scan_gradient>,
  };
}

}  // namespace

Tensor product_of_others(const Tensor& x, int64_t axis) {
  const auto before = [&](const Tensor& y) {
    return shifted<"ones_like">(op<"cumulative_prod">({y}, {{"axis", axis}}), axis);
  };
  const auto flipped = [&](const Tensor& y) { return op<"slice">({y}, along(axis, {.step = -1})); };
  return before(x) * flipped(before(flipped(x)));
}

std::vector<Op> scan_ops() {
  return {
      {.name = "cumulative_sum",
       .inputs = {"x"},
       .attrs = {{"axis", AttrType::integer}, {"reverse", AttrType::boolean, false}},
       .promotion = Promotion::widening,
       .shape = scan_shape,
       .kernel = cumulative_kernel<std::plus<>, true>,
       .gradient = [](const Backward& b) -> Tensors { return {op<"cumulative_sum">({b.grad()}, opposite(b.attrs))}; }},
      {.name = "cumulative_prod",
       .inputs = {"x"},
       .attrs = {{"axis", AttrType::integer}},
       .promotion = Promotion::widening,
       .shape = scan_shape,
       .kernel = cumulative_kernel<Multiply, false>,
       .gradient = holomorphic<cumulative_prod_gradient>},
      linear_scan_op(),
  };
}

}  // namespace tapegrad
