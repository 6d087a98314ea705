#include "core/spec.h"

namespace tapegrad {
namespace {

constexpr int64_t kMaxElements = int64_t{1} << 56;

int64_t dim_from_end(const Shape& shape, size_t distance) {
  return distance <= shape.rank() ? shape[shape.rank() - distance] : 1;
}

}  // namespace

void check_limits(const Shape& shape) {
  if (shape.rank() > kMaxRank) fail(Fault::value, "a tensor has at most ", kMaxRank, " axes, not ", shape.rank());
  int64_t size = 1;
  for (int64_t dim : shape.dims) {
    if (dim < kUnknown) fail(Fault::value, "a dimension cannot be ", dim);
    if (dim > 0 && (__builtin_mul_overflow(size, dim, &size) || size > kMaxElements)) {
      fail(Fault::value, "shape ", shape, " has too many elements");
    }
  }
}

bool compatible(const Shape& a, const Shape& b) {
  if (!a.ranked || !b.ranked) return true;
  return std::ranges::equal(a.dims, b.dims, [](int64_t x, int64_t y) { return compatible(x, y); });
}

Shape merge(const Shape& a, const Shape& b) {
  if (!a.ranked) return b;
  Shape result = a;
  for (size_t axis = 0; axis < b.rank(); ++axis) result.dims[axis] = std::max(a[axis], b[axis]);
  return result;
}

Shape generalize(const Shape& a, const Shape& b) {
  if (!a.ranked || !b.ranked || a.rank() != b.rank()) return Shape::unranked();
  Shape result = a;
  for (size_t axis = 0; axis < b.rank(); ++axis) result.dims[axis] = a[axis] == b[axis] ? a[axis] : kUnknown;
  return result;
}

Shape broadcast(const Shape& a, const Shape& b) {
  if (!a.ranked || !b.ranked) return Shape::unranked();
  Shape result;
  for (size_t distance = std::max(a.rank(), b.rank()); distance > 0; --distance) {
    const int64_t x = dim_from_end(a, distance), y = dim_from_end(b, distance);
    if (x != 1 && y != 1 && !compatible(x, y)) fail(Fault::value, "shapes ", a, " and ", b, " do not broadcast");
    result.dims.push_back(x == 1 ? y : y == 1 ? x : std::max(x, y));
  }
  return result;
}

void check_broadcasts_to(const Shape& from, const Shape& to) {
  if (!from.ranked || !to.ranked) return;
  bool fits = from.rank() <= to.rank();
  for (size_t distance = 1; fits && distance <= from.rank(); ++distance) {
    const int64_t dim = dim_from_end(from, distance);
    fits = dim == 1 || compatible(dim, dim_from_end(to, distance));
  }
  if (!fits) fail(Fault::value, "shape ", from, " does not broadcast to ", to);
}

size_t resolve_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) fail(Fault::value, "axis ", axis, " is out of range for rank ", rank);
  return axis < 0 ? axis + count : axis;
}

uint64_t axis_mask(const Dims& axes, size_t rank) {
  if (rank > kMaxRank) fail(Fault::value, "a tensor has at most ", kMaxRank, " axes, not ", rank);
  uint64_t mask = 0;
  for (int64_t axis : axes) {
    const uint64_t bit = uint64_t{1} << resolve_axis(axis, rank);
    if (mask & bit) fail(Fault::value, "axis ", axis, " is repeated");
    mask |= bit;
  }
  return mask;
}

void refuse_dtype(DType dtype, Kinds wanted) {
  if ((wanted & kNumbers) == kNumbers) {
    if (dtype == DType::boolean) fail(Fault::type, "needs numbers, not bool; cast first");
    fail(Fault::type, "needs real numbers, not ", dtype, "; take real(), imag() or abs() first");
  }
  std::string names;
  for (DType each : kDTypes) {
    if (kind_of(each) & wanted) names += text(names.empty() ? "" : ", ", each);
  }
  if (const size_t last = names.rfind(','); last != std::string::npos) names.replace(last, 1, " or");
  fail(Fault::type, "needs ", names, ", not ", dtype);
}

const char* dtype_name(DType dtype) {
  constexpr const char* kNames[] = {"bool", "int32", "int64", "float32", "float64", "complex64", "complex128"};
  return kNames[static_cast<size_t>(dtype)];
}

std::string to_text(const Shape& shape) {
  if (!shape.ranked) return "(...)";
  const auto show = [](int64_t dim) { return dim == kUnknown ? text("None") : text(dim); };
  return text("(", join(shape.dims, show), shape.rank() == 1 ? ",)" : ")");
}

std::string to_text(const Spec& spec) { return text(spec.dtype, spec.shape); }

}  // namespace tapegrad
