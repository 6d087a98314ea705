// What is known about a tensor without its values: its dtype, and as much of its shape as tracing can tell.
#pragma once

#include <complex>
#include <cstdint>
#include <optional>
#include <string>

#include "core/error.h"
#include "core/small_vector.h"

namespace tapegrad {

// The C API gives out these numbers, so new ones go last.
enum class DType : uint8_t { boolean, int32, int64, float32, float64, complex64, complex128 };
inline constexpr DType kDTypes[] = {DType::boolean, DType::int32,     DType::int64,     DType::float32,
                                    DType::float64, DType::complex64, DType::complex128};

// Not `bool`: borrowed memory may hold any byte, and loading one other than 0 or 1 as a bool is undefined.
using Bool = uint8_t;

template <class T>
concept Complex = std::same_as<T, std::complex<float>> || std::same_as<T, std::complex<double>>;

// A set of kinds of dtype. The bits rise in the order of promotion.
enum Kinds : unsigned {
  kBooleans = 1,
  kIntegers = 2,
  kFloats = 4,
  kComplexes = 8,
  kBitwise = kBooleans | kIntegers,
  kNumbers = kIntegers | kFloats,
  kOrdered = kBooleans | kNumbers,
  kInexact = kFloats | kComplexes,
  kArithmetic = kNumbers | kComplexes,
  kAllKinds = kBooleans | kArithmetic,
};

constexpr Kinds kind_of(DType dtype) { return static_cast<Kinds>(1u << (static_cast<unsigned>(dtype) + 1) / 2); }
constexpr bool is_integer(DType dtype) { return kind_of(dtype) == kIntegers; }
constexpr bool is_float(DType dtype) { return kind_of(dtype) == kFloats; }
constexpr bool is_complex(DType dtype) { return kind_of(dtype) == kComplexes; }
// Only these have gradients.
constexpr bool is_inexact(DType dtype) { return kind_of(dtype) & kInexact; }

// The dtype of the real part.
constexpr DType real_dtype(DType dtype) {
  return dtype == DType::complex64 ? DType::float32 : dtype == DType::complex128 ? DType::float64 : dtype;
}
// The smallest complex dtype that holds it.
constexpr DType complex_dtype(DType dtype) {
  return real_dtype(dtype) == DType::float32 ? DType::complex64 : DType::complex128;
}

inline constexpr int64_t kItemSizes[] = {1, 4, 8, 4, 8, 8, 16};
inline constexpr int64_t kLargestItem = 16;
constexpr int64_t item_size(DType dtype) { return kItemSizes[static_cast<size_t>(dtype)]; }

template <class T>
inline constexpr DType kDTypeOf = Complex<T>               ? (sizeof(T) == 8 ? DType::complex64 : DType::complex128)
                                  : std::floating_point<T> ? (sizeof(T) == 4 ? DType::float32 : DType::float64)
                                  : sizeof(T) == 1         ? DType::boolean
                                                           : (sizeof(T) == 4 ? DType::int32 : DType::int64);

[[noreturn]] void refuse_dtype(DType dtype, Kinds wanted);

// These call `visitor` with a zero of the dtype's C++ type. A dtype of another kind is a TypeError.
template <Kinds kinds>
constexpr decltype(auto) visit_kinds(DType dtype, auto&& visitor) {
  if constexpr ((kinds & kFloats) != 0) {
    if (dtype == DType::float32) return visitor(float{});
    if (dtype == DType::float64) return visitor(double{});
  }
  if constexpr ((kinds & kIntegers) != 0) {
    if (dtype == DType::int32) return visitor(int32_t{});
    if (dtype == DType::int64) return visitor(int64_t{});
  }
  if constexpr ((kinds & kBooleans) != 0) {
    if (dtype == DType::boolean) return visitor(Bool{});
  }
  if constexpr ((kinds & kComplexes) != 0) {
    if (dtype == DType::complex64) return visitor(std::complex<float>{});
    if (dtype == DType::complex128) return visitor(std::complex<double>{});
  }
  refuse_dtype(dtype, kinds);
}
decltype(auto) visit_float(DType dtype, auto&& visitor) { return visit_kinds<kFloats>(dtype, visitor); }
decltype(auto) visit_integer(DType dtype, auto&& visitor) { return visit_kinds<kIntegers>(dtype, visitor); }
decltype(auto) visit_number(DType dtype, auto&& visitor) { return visit_kinds<kNumbers>(dtype, visitor); }
decltype(auto) visit_inexact(DType dtype, auto&& visitor) { return visit_kinds<kInexact>(dtype, visitor); }
decltype(auto) visit_dtype(DType dtype, auto&& visitor) { return visit_kinds<kAllKinds>(dtype, visitor); }

// As `static_cast`, with an answer for every pair of element types: a complex number gives a real one its real part.
template <class To, class From>
constexpr To convert_item(From x) {
  if constexpr (Complex<To> && Complex<From>) {
    return To(static_cast<typename To::value_type>(x.real()), static_cast<typename To::value_type>(x.imag()));
  } else if constexpr (Complex<To>) {
    return To(static_cast<typename To::value_type>(x));
  } else if constexpr (Complex<From>) {
    return static_cast<To>(x.real());
  } else {
    return static_cast<To>(x);
  }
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
