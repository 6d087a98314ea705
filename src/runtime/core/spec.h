// What is known about a tensor without its values: its dtype, and as much of its shape as tracing can tell.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/error.h"
#include "core/small_vector.h"

namespace tapegrad {

enum class DType : uint8_t { boolean, int32, int64, float32, float64 };
inline constexpr DType kDTypes[] = {DType::boolean, DType::int32, DType::int64, DType::float32, DType::float64};

// Not `bool`: borrowed memory may hold any byte, and loading one other than 0 or 1 as a bool is undefined.
using Bool = uint8_t;

constexpr bool is_float(DType dtype) { return dtype == DType::float32 || dtype == DType::float64; }
constexpr bool is_integer(DType dtype) { return dtype == DType::int32 || dtype == DType::int64; }
constexpr int64_t item_size(DType dtype) {
  return dtype == DType::boolean ? 1 : dtype == DType::int32 || dtype == DType::float32 ? 4 : 8;
}

// These call `visitor` with a zero of the dtype's C++ type.
decltype(auto) visit_float(DType dtype, auto&& visitor) {
  return dtype == DType::float32 ? visitor(float{}) : visitor(double{});
}
decltype(auto) visit_integer(DType dtype, auto&& visitor) {
  return dtype == DType::int32 ? visitor(int32_t{}) : visitor(int64_t{});
}
decltype(auto) visit_number(DType dtype, auto&& visitor) {
  return is_float(dtype) ? visit_float(dtype, visitor) : visit_integer(dtype, visitor);
}
decltype(auto) visit_dtype(DType dtype, auto&& visitor) {
  return dtype == DType::boolean ? visitor(Bool{}) : visit_number(dtype, visitor);
}

using Dims = SmallVector<int64_t, 4>;
inline constexpr int64_t kUnknown = -1;
inline constexpr size_t kMaxRank = 32;

struct Shape {
  Dims dims{};
  bool ranked = true;

  static Shape unranked() { return {{}, false}; }

  size_t rank() const { return dims.size(); }
  int64_t operator[](size_t axis) const { return dims[axis]; }
  bool is_static() const { return ranked && std::find(dims.begin(), dims.end(), kUnknown) == dims.end(); }

  // The number of elements in axes [first, last) of a static shape.
  int64_t size(size_t first, size_t last) const {
    int64_t product = 1;
    for (size_t axis = first; axis < last; ++axis) product *= dims[axis];
    return product;
  }
  int64_t size() const { return size(0, rank()); }

  bool operator==(const Shape&) const = default;
};

struct Spec {
  DType dtype = DType::float32;
  Shape shape{};

  int64_t bytes() const { return shape.size() * item_size(dtype); }
  bool operator==(const Spec&) const = default;
};
using Specs = SmallVector<Spec, 1>;

// Rejects a shape with too many axes or elements. Every shape passes through here, so no later size overflows.
void check_limits(const Shape& shape);

constexpr bool compatible(int64_t a, int64_t b) { return a == b || a == kUnknown || b == kUnknown; }
bool compatible(const Shape& a, const Shape& b);
inline bool compatible(const Spec& a, const Spec& b) { return a.dtype == b.dtype && compatible(a.shape, b.shape); }

// All that either of two compatible shapes knows.
Shape merge(const Shape& a, const Shape& b);

// Only what two shapes have in common.
Shape generalize(const Shape& a, const Shape& b);

Shape broadcast(const Shape& a, const Shape& b);
void check_broadcasts_to(const Shape& from, const Shape& to);

size_t resolve_axis(int64_t axis, size_t rank);
// One bit per axis. A repeated axis is an error.
uint64_t axis_mask(const Dims& axes, size_t rank);

const char* dtype_name(DType dtype);
inline std::string to_text(DType dtype) { return dtype_name(dtype); }
std::string to_text(const Shape& shape);
std::string to_text(const Spec& spec);

}  // namespace tapegrad
