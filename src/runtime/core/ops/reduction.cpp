#include "core/ops/reduction.h"

#include <bit>
#include <cstring>

#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/strided.h"

namespace tapegrad {
namespace {

constexpr bool has_axis(uint64_t mask, size_t axis) { return mask >> axis & 1; }

using LaneReducer = void (*)(DType dtype, const AxisSplit& split, const void* x, void* result);

template <Reduction reduction>
void reduce_with(DType dtype, const AxisSplit& split, const void* x, void* result) {
  if (!is_complex(dtype)) return reduce_lanes(reduction, dtype, split, x, result);
  const auto [outer, length, inner] = split;
  if (reduction == Reduction::sum)
    return reduce_lanes(reduction, real_dtype(dtype), {outer, length, 2 * inner}, x, result);
  visit_kinds<kComplexes>(dtype, [&]<class T>(T) {
    for (int64_t lane = 0; lane < outer * inner; ++lane) {
      const T* const first = static_cast<const T*>(x) + lane / inner * length * inner + lane % inner;
      std::complex<double> product = *first;
      for (int64_t i = 1; i < length; ++i) product = Multiply{}(product, std::complex<double>(first[i * inner]));
      static_cast<T*>(result)[lane] = T(product);
    }
  });
}

// One pass for each stretch of neighbouring reduced axes. An empty reduction gives `identity`.
void reduce_axes(LaneReducer reduce, double identity, const Arg& x, uint64_t mask, const Arg& result) {
  const DType dtype = x.dtype();
  if (x.size() == 0) {
    return visit_dtype(dtype,
                       [&]<class T>(T) { std::fill_n(result.as<T>(), result.size(), convert_item<T>(identity)); });
  }
  if (x.size() == result.size()) return static_cast<void>(std::memcpy(result.data, x.data, x.spec->bytes()));
  Shape shape = x.shape();
  Tensor partial;
  for (size_t first = 0; shape.size() != result.size();) {
    while (!has_axis(mask, first) || shape[first] == 1) ++first;
    const int64_t outer = shape.size(0, first);
    int64_t length = 1;
    for (; has_axis(mask, first); ++first) length *= std::exchange(shape.dims[first], 1);
    Tensor next = shape.size() == result.size() ? Tensor() : Tensor::scratch(shape.size() * item_size(dtype));
    reduce(dtype, {outer, length, shape.size(first, shape.rank())}, partial ? partial.data() : x.data,
           next ? next.data() : result.data);
    partial = std::move(next);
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
          .differentiable = gradient != nullptr,
          .gradient = gradient};
}

template <Reduction reduction, int identity = 0>
void reduction_kernel(Args in, Args out, const Attrs& attrs) {
  reduce_axes(reduce_with<reduction>, identity, in[0], reduced_axes(in[0].shape(), attrs), out[0]);
}

Tensors sum_gradient(const Backward& b) { return {broadcast_like(restore_axes(b.grad(), b.attrs), b.x())}; }

void mean_kernel(Args in, Args out, const Attrs& attrs) {
  reduction_kernel<Reduction::sum>(in, out, attrs);
  visit_float(real_dtype(out[0].dtype()), [&]<class T>(T) {
    const auto count = static_cast<T>(reduced_count(in[0].shape(), attrs));
    for (T& total : std::span(out[0].as<T>(), out[0].spec->bytes() / sizeof(T))) total /= count;
  });
}

// How many elements go into each result, as a tensor that broadcasts against the input.
Tensor count_of(const Backward& b) {
  const int64_t known = reduced_count(b.x().shape(), b.attrs);
  return known == kUnknown ? sum(op<"ones_like">({b.x()}), b.attrs["axis"], true)
                           : Tensor::literal(known, b.x().dtype());
}

Tensors mean_gradient(const Backward& b) {
  return {broadcast_like(restore_axes(b.grad(), b.attrs) / count_of(b), b.x())};
}

Tensor flattened(const Tensor& x) { return op<"reshape">({x}, {{"shape", Dims{-1}}}); }

// A product over several axes is a product over each in turn.
Tensors prod_gradient(const Backward& b) {
  const Dims* axes = b.attrs.get_optional<Dims>("axis");
  Tensor gradient = restore_axes(b.grad(), b.attrs), x = b.x();
  if (!axes) return {gradient * reshape_like(product_of_others(flattened(x), 0), x)};
  for (size_t i = 0; i < axes->size(); ++i) {
    if (i > 0) x = op<"prod">({x}, {{"axis", Dims{(*axes)[i - 1]}}, {"keepdims", true}});
    gradient = gradient * product_of_others(x, (*axes)[i]);
  }
  return {gradient};
}

template <Reduction which>
Specs extremum_shape(Args in, const Attrs& attrs) {
  require_kinds(in[0], kOrdered);
  if (reduced_count(in[0].shape(), attrs) == 0) {
    fail(Fault::value, "an empty axis has no ", which == Reduction::max ? "maximum" : "minimum");
  }
  return reduction_shape(in, attrs);
}

// Ties share the gradient evenly. A NaN ties with nothing and loses to nothing, so its whole lane gets 0 / 0.
template <OpName loses>
Tensors extremum_reduction_gradient(const Backward& b) {
  const Tensor best = restore_axes(b.result(), b.attrs);
  const Tensor ties = sum(cast(equal(b.x(), best), b.x().dtype()), b.attrs["axis"], true);
  const Tensor share = restore_axes(b.grad(), b.attrs) / ties * (ties / ties);
  return {where(op<loses>({b.x(), best}), scalar_like(0, b.x()), share)};
}

template <Reduction which, OpName loses>
Op extremum_op(const char* name) {
  return reduction(name, Promotion::none, extremum_shape<which>, reduction_kernel<which>,
                   extremum_reduction_gradient<loses>);
}

template <Reduction which>
Op truth_op(const char* name) {
  const auto shape = [](Args in, const Attrs& attrs) {
    require_kinds(in[0], kBooleans);
    return reduction_shape(in, attrs);
  };
  return reduction(name, Promotion::none, shape, reduction_kernel<which, which == Reduction::min>, nullptr);
}

Specs float_reduction_shape(Args in, const Attrs& attrs) {
  require_float(in[0]);
  return reduction_shape(in, attrs);
}

void logsumexp_kernel(Args in, Args out, const Attrs& attrs) {
  const auto reduce = [](DType dtype, const AxisSplit& split, const void* x, void* result) {
    map_lanes(LaneFunction::logsumexp, dtype, split, x, nullptr, result);
  };
  reduce_axes(reduce, -std::numeric_limits<double>::infinity(), in[0], reduced_axes(in[0].shape(), attrs), out[0]);
}

// exp(x - result) alone would not sum to one where x is so large that the result was rounded.
Tensors logsumexp_gradient(const Backward& b) {
  const Dims* axes = b.attrs.get_optional<Dims>("axis");
  const Tensor &x = b.x(), grad = restore_axes(b.grad(), b.attrs);
  if (!axes) return {grad * reshape_like(op<"softmax">({flattened(x)}, {{"axis", int64_t{0}}}), x)};
  if (axes->size() == 1) return {grad * op<"softmax">({x}, {{"axis", (*axes)[0]}})};
  const Tensor weights = op<"exp">({x - op<"stop_gradient">({restore_axes(b.result(), b.attrs)})});
  return {grad / sum(weights, *axes, true) * weights};
}

// The mean must be of all the axes at once, so those that are not neighbours are brought together first.
void spread_of(const Arg& x, uint64_t mask, const Arg& result) {
  const Shape& shape = x.shape();
  const int64_t length = x.size() / result.size(), item = item_size(x.dtype());
  const size_t first = std::min<size_t>(std::countr_zero(mask), shape.rank());
  if (const uint64_t run = mask >> first; (run & (run + 1)) == 0) {
    const int64_t outer = shape.size(0, first);
    return map_lanes(LaneFunction::spread, x.dtype(), {outer, length, result.size() / outer}, x.data, nullptr,
                     result.data);
  }
  const Dims steps = dense_strides(shape, item);
  Shape order;
  Dims strides;
  for (bool reduced : {false, true}) {
    for (size_t axis = 0; axis < shape.rank(); ++axis) {
      if (has_axis(mask, axis) != reduced) continue;
      order.dims.push_back(shape[axis]);
      strides.push_back(steps[axis]);
    }
  }
  const Tensor moved = Tensor::scratch(x.spec->bytes());
  copy_strided(order, item, x.data, strides, moved.data(), dense_strides(order, item));
  map_lanes(LaneFunction::spread, x.dtype(), {result.size(), length, 1}, moved.data(), nullptr, result.data);
}

Op var_op() {
  const auto kernel = [](Args in, Args out, const Attrs& attrs) {
    if (in[0].size() > 0) spread_of(in[0], reduced_axes(in[0].shape(), attrs), out[0]);
    const double freedom = reduced_count(in[0].shape(), attrs) - attrs.get<double>("correction");
    const bool defined = in[0].size() > 0 && freedom > 0;
    visit_float(out[0].dtype(), [&]<class T>(T) {
      for (T& total : std::span(out[0].as<T>(), out[0].size())) total = defined ? total / static_cast<T>(freedom) : NAN;
    });
  };
  const auto gradient = [](const Backward& b) -> Tensors {
    const Tensor freedom = -b.attrs.get<double>("correction") + count_of(b);
    const Tensor divisor = where(op<"greater">({freedom, scalar_like(0, freedom)}), freedom, scalar_like(NAN, freedom));
    const Tensor mean = op<"mean">({b.x()}, {{"axis", b.attrs["axis"]}, {"keepdims", true}});
    return {2.0 * restore_axes(b.grad(), b.attrs) / divisor * (b.x() - mean)};
  };
  Op var = reduction("var", Promotion::floating, float_reduction_shape, kernel, gradient);
  var.attrs.push_back({"correction", AttrType::real, 0.0});
  return var;
}

// The first position of the lane's extremum, which is NaN if the lane holds one.
template <class T>
int64_t find_best(const T* lane, int64_t length, int64_t stride, T best) {
  const auto matches = [best](T x) { return std::is_same_v<T, Bool> ? !x == !best : (x == best) | (x != x); };
  constexpr int64_t kGroup = 32;
  int64_t at = 0;
  for (; stride == 1 && at + kGroup < length; at += kGroup) {
    int found = 0;
#pragma GCC unroll 1
    for (int64_t i = 0; i < kGroup; ++i) found |= matches(lane[at + i]);
    if (found) break;
  }
  while (at + 1 < length && !matches(lane[at * stride])) ++at;
  return at;
}

// Over all axes, the position is one in the flattened tensor.
template <Reduction which>
Op position_op(const char* name) {
  const auto shape = [](Args in, const Attrs& attrs) {
    const Dims* axes = attrs.get_optional<Dims>("axis");
    if (axes && axes->size() != 1) fail(Fault::value, "takes one axis or None, not ", format_attr(*axes));
    return one_spec(DType::int64, extremum_shape<which>(in, attrs)[0].shape);
  };
  const auto kernel = [](Args in, Args out, const Attrs& attrs) {
    const Dims* axes = attrs.get_optional<Dims>("axis");
    const Shape& from = in[0].shape();
    const AxisSplit split =
        axes ? AxisSplit(from, resolve_axis((*axes)[0], from.rank())) : AxisSplit(1, from.size(), 1);
    const auto [outer, length, inner] = split;
    visit_kinds<kOrdered>(in[0].dtype(), [&]<class T>(T) {
      // A few blocks at a time, so that the search finds them in the cache.
      const int64_t blocks = std::clamp<int64_t>(4096 / (length * inner), 1, outer);
      std::vector<T> best(blocks * inner);
      for (int64_t first = 0; first < outer; first += blocks) {
        const int64_t count = std::min(blocks, outer - first);
        const T* x = in[0].as<T>() + first * length * inner;
        int64_t* result = out[0].as<int64_t>() + first * inner;
        reduce_lanes(which, kDTypeOf<T>, {count, length, inner}, x, best.data());
        for (int64_t i = 0; i < count; ++i, x += length * inner) {
          for (int64_t k = 0; k < inner; ++k) *result++ = find_best(x + k, length, inner, best[i * inner + k]);
        }
      }
    });
  };
  return reduction(name, Promotion::none, shape, kernel, nullptr);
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
  reduce_axes(reduce_with<Reduction::sum>, 0, x, mask, result);
}

std::vector<Op> reduction_ops() {
  using R = Reduction;
  return {
      reduction("sum", Promotion::widening, reduction_shape, reduction_kernel<R::sum>, sum_gradient),
      reduction("prod", Promotion::widening, reduction_shape, reduction_kernel<R::prod, 1>, holomorphic<prod_gradient>),
      reduction("mean", Promotion::floating, reduction_shape, mean_kernel, mean_gradient),
      reduction("logsumexp", Promotion::floating, float_reduction_shape, logsumexp_kernel, logsumexp_gradient),
      var_op(),
      extremum_op<R::max, "less">("max"),
      extremum_op<R::min, "greater">("min"),
      position_op<R::max>("argmax"),
      position_op<R::min>("argmin"),
      truth_op<R::max>("any"),
      truth_op<R::min>("all"),
      sum_like_op(),
  };
}

}  // namespace tapegrad
