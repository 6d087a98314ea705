// The Euclidean norm. Unlike the root of a sum of squares, it neither overflows nor has a NaN gradient at zero.
#include <bit>
#include <cmath>
#include <limits>

#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/simd/vector.h"
#include "core/strided.h"

namespace tapegrad {
namespace {

uint64_t normed_axes(size_t rank, const Attrs& attrs) {
  const Dims* axes = attrs.get_optional<Dims>("axis");
  return axes ? axis_mask(*axes, rank) : (uint64_t{1} << rank) - 1;
}

Specs norm_shape(Args in, const Attrs& attrs) {
  const Shape& from = in[0].shape();
  const bool keepdims = attrs.get<bool>("keepdims");
  Shape to = from.ranked || (!keepdims && !attrs.get_optional<Dims>("axis")) ? Shape{} : from;
  const uint64_t normed = from.ranked ? normed_axes(from.rank(), attrs) : 0;
  for (size_t axis = 0; axis < from.rank(); ++axis) {
    if (!(normed >> axis & 1) || keepdims) to.dims.push_back(normed >> axis & 1 ? 1 : from[axis]);
  }
  return one_spec(real_dtype(in[0].dtype()), to);
}

template <class T>
double long_sum_of_squares(const T* x, int64_t length) {
  constexpr int64_t kStep = simd::kWidth<T>, kStretch = 128 * kStep;
  if (length > kStretch) {
    const int64_t half = (length / 2 + kStretch - 1) / kStretch * kStretch;
    return long_sum_of_squares(x, half) + long_sum_of_squares(x + half, length - half);
  }
  const auto square = [&](int64_t at) { return simd::load(x + at) * simd::load(x + at); };
  simd::Vector<T> a{}, b{}, c{}, d{};
  int64_t i = 0;
  for (; i + 4 * kStep <= length; i += 4 * kStep) {
    a += square(i), b += square(i + kStep), c += square(i + 2 * kStep), d += square(i + 3 * kStep);
  }
  for (; i + kStep <= length; i += kStep) a += square(i);
  T total = simd::fold<std::plus<>>((a + b) + (c + d));
  for (; i < length; ++i) total += x[i] * x[i];
  return total;
}

template <class T>
double sum_of_squares(const T* x, int64_t length) {
  if (length >= 8) return long_sum_of_squares(x, length);
  T total = 0;
  for (int64_t i = 0; i < length; ++i) total += x[i] * x[i];
  return total;
}

template <class T>
[[gnu::noinline]] T scaled_norm(const T* x, int64_t length, int64_t step) {
  T most = 0;
  for (int64_t i = 0; i < length; ++i) most = std::max(most, std::abs(x[i * step]));
  if (most == 0 || std::isinf(most)) return most;
  double squares = 0;
  for (int64_t i = 0; i < length; ++i) squares += std::pow(static_cast<double>(x[i * step]) / most, 2);
  return most * std::sqrt(squares);
}

// The root of `squares`, unless those left T's range: then the elements are scaled by the largest.
template <class T>
T norm_from(double squares, const T* x, int64_t length, int64_t step) {
  using Limits = std::numeric_limits<T>;
  const bool lost = squares < Limits::min() / (Limits::epsilon() * Limits::epsilon()) || squares > Limits::max();
  return lost ? scaled_norm(x, length, step) : std::sqrt(static_cast<T>(squares));
}

template <class T>
void norms(const T* x, int64_t outer, int64_t length, int64_t inner, T* result) {
  std::vector<double> squares(inner);
  for (int64_t i = 0; i < outer; ++i, x += length * inner, result += inner) {
    if (inner == 1) {
      *result = norm_from(sum_of_squares(x, length), x, length, 1);
      continue;
    }
    std::ranges::fill(squares, 0);
    const T* row = x;
    for (int64_t fours = length / 4; fours > 0; --fours, row += 4 * inner) {
      const T *const a = row, *const b = a + inner, *const c = b + inner, *const d = c + inner;
      for (int64_t j = 0; j < inner; ++j) squares[j] += (a[j] * a[j] + b[j] * b[j]) + (c[j] * c[j] + d[j] * d[j]);
    }
    for (; row != x + length * inner; row += inner) {
      for (int64_t j = 0; j < inner; ++j) squares[j] += row[j] * row[j];
    }
    for (int64_t j = 0; j < inner; ++j) result[j] = norm_from(squares[j], x + j, length, inner);
  }
}

void norm_kernel(Args in, Args out, const Attrs& attrs) {
  Shape shape = in[0].shape();
  uint64_t normed = normed_axes(shape.rank(), attrs);
  // The two parts of a complex number are one more axis to sum over.
  if (is_complex(in[0].dtype())) {
    normed |= uint64_t{1} << shape.rank();
    shape.dims.push_back(2);
  }
  const int64_t item = item_size(out[0].dtype()), count = out[0].size(), length = shape.size() / count;
  const uint64_t run = normed ? normed >> std::countr_zero(normed) : 0;
  int64_t inner = shape.size(std::bit_width(normed), shape.rank());
  Tensor gathered;
  if (run & (run + 1)) {
    // The axes are not neighbours, so a copy puts them last.
    const Dims strides = dense_strides(shape, item);
    Shape moved;
    Dims moved_strides;
    for (uint64_t wanted : {0, 1}) {
      for (size_t axis = 0; axis < shape.rank(); ++axis) {
        if ((normed >> axis & 1) == wanted) moved.dims.push_back(shape[axis]), moved_strides.push_back(strides[axis]);
      }
    }
    gathered = Tensor::scratch(shape.size() * item);
    copy_strided(moved, item, in[0].data, moved_strides, gathered.data(), dense_strides(moved, item));
    inner = 1;
  }
  visit_float(out[0].dtype(), [&]<class T>(T) {
    norms(static_cast<const T*>(gathered ? gathered.data() : in[0].data), count / inner, length, inner, out[0].as<T>());
  });
}

Tensors norm_gradient(const Backward& b) {
  const Dims* axes = b.attrs.get_optional<Dims>("axis");
  const auto aligned = [&](const Tensor& x) {
    return axes && !b.attrs.get<bool>("keepdims") ? expand_dims(x, *axes) : x;
  };
  const Tensor norm = aligned(b.result()), zero = scalar_like(0, norm), vanishes = equal(norm, zero);
  // As for `abs`, the gradient at zero is zero, and so are its derivatives.
  return {b.x() / where(vanishes, scalar_like(1, norm), norm) * where(vanishes, zero, aligned(b.grad()))};
}

}  // namespace

std::vector<Op> norm_ops() {
  return {{.name = "euclidean_norm",
           .inputs = {"x"},
           .attrs = {{"axis", AttrType::optional_integers, Attr()}, {"keepdims", AttrType::boolean, false}},
           .promotion = Promotion::floating,
           .shape = norm_shape,
           .kernel = norm_kernel,
           .gradient = norm_gradient}};
}

}  // namespace tapegrad
