// Views of row-major matrices, and the few loops over their rows that the decompositions spend their time in.
#pragma once

#include <Eigen/Core>
#include <cmath>
#include <limits>

#include "core/linalg/linalg.h"
#include "core/simd/kernels.h"
#include "core/strided.h"

// Vector types carry an aliasing attribute, which GCC warns of wherever they are template arguments.
#pragma GCC diagnostic ignored "-Wignored-attributes"

namespace tapegrad::linalg {

namespace eigen = Eigen::internal;
using Eigen::numext::abs2;
using Eigen::numext::conj;
using Eigen::numext::imag;
using Eigen::numext::real;

template <class T>
using Real = typename Eigen::NumTraits<T>::Real;
template <class T>
using Packet = typename eigen::packet_traits<T>::type;
template <class T>
inline constexpr int64_t kWidth = eigen::packet_traits<T>::size;
template <class T>
inline constexpr Real<T> kEpsilon = std::numeric_limits<Real<T>>::epsilon();

// Blocked algorithms treat this many rows one by one, and then update the rest with a matrix product.
inline constexpr int64_t kPanel = 32;

template <class T>
struct Matrix {
  T* data = nullptr;
  int64_t rows = 0, columns = 0, stride = 0;

  T* operator[](int64_t i) const { return data + i * stride; }
  Matrix block(int64_t i, int64_t j, int64_t height, int64_t width) const {
    return {data + i * stride + j, height, width, stride};
  }
  Matrix from(int64_t i, int64_t j) const { return block(i, j, rows - i, columns - j); }
};

template <class T>
struct Batch {
  explicit Batch(const Arg& x)
      : data(x.as<T>()),
        count(x.shape().size(0, x.shape().rank() - 2)),
        rows(x.shape()[x.shape().rank() - 2]),
        columns(x.shape().dims.back()) {}
  Matrix<T> operator[](int64_t i) const { return {data + i * rows * columns, rows, columns, columns}; }

  T* data;
  int64_t count, rows, columns;
};

// Owns the working space of one kernel.
class Workspace {
 public:
  template <class T>
  T* vector(int64_t length) {
    return static_cast<T*>(take(length * sizeof(T)));
  }

  // Rows are an odd number of cache lines apart, so that a column does not crowd into a few of the cache's sets.
  template <class T>
  Matrix<T> matrix(int64_t rows, int64_t columns) {
    constexpr int64_t kLine = kAlignment / sizeof(T);
    const int64_t stride = ((columns + kLine - 1) / kLine | 1) * kLine;
    return {vector<T>(rows * stride), rows, columns, stride};
  }

 private:
  [[gnu::noinline]] void* take(int64_t bytes) { return blocks_.emplace_back(Tensor::scratch(bytes)).data(); }

  std::vector<Tensor> blocks_;
};

// Without C's search for infinities among the NaNs of a complex product.
template <class T>
T times(T x, T y) {
  if constexpr (Complex<T>) {
    return {x.real() * y.real() - x.imag() * y.imag(), x.real() * y.imag() + x.imag() * y.real()};
  } else {
    return x * y;
  }
}

// A norm that is cheaper than the modulus.
template <class T>
Real<T> magnitude(T x) {
  return Complex<T> ? std::abs(real(x)) + std::abs(imag(x)) : std::abs(real(x));
}

template <class T>
Packet<T> load(const T* x) {
  return eigen::ploadu<Packet<T>>(x);
}
template <class T>
Packet<T> splat(const T& x) {
  return eigen::pset1<Packet<T>>(x);
}

// y += factor * x
template <class T>
inline void add_multiple(T* y, T factor, const T* x, int64_t length) {
  const Packet<T> factors = splat(factor);
  int64_t i = 0;
  for (; i + kWidth<T> <= length; i += kWidth<T>)
    eigen::pstoreu(y + i, eigen::pmadd(factors, load(x + i), load(y + i)));
  for (; i < length; ++i) y[i] += times(factor, x[i]);
}

template <class T>
inline void copy_times(const T* from, T factor, int64_t length, T* to) {
  const Packet<T> factors = splat(factor);
  int64_t i = 0;
  for (; i + kWidth<T> <= length; i += kWidth<T>) eigen::pstoreu(to + i, eigen::pmul(factors, load(from + i)));
  for (; i < length; ++i) to[i] = times(factor, from[i]);
}

template <class T, class Divisor>
inline void divide(T* y, Divisor divisor, int64_t length) {
  if constexpr (Complex<Divisor>) {
    // A complex division is a call that takes as long as dozens of products.
    const Divisor inverse = length > 2 ? Divisor{1} / divisor : Divisor{};
    if (std::isnormal(magnitude(inverse))) return copy_times(y, inverse, length, y);
    for (int64_t i = 0; i < length; ++i) y[i] /= divisor;
  } else {
    auto* const parts = reinterpret_cast<Divisor*>(y);
    const int64_t count = length * (Complex<T> ? 2 : 1), width = kWidth<Divisor>;
    int64_t i = 0;
    for (; i + width <= count; i += width) eigen::pstoreu(parts + i, eigen::pdiv(load(parts + i), splat(divisor)));
    for (; i < count; ++i) parts[i] /= divisor;
  }
}

// The sum of conj(x) * y, or of x * y.
template <bool conjugate = true, class T>
inline T dot(const T* x, const T* y, int64_t length) {
  constexpr int64_t width = kWidth<T>;
  T total{};
  int64_t i = 0;
  if (length >= width) {
    const auto add = [&](int64_t at, Packet<T> sum) {
      return eigen::pmadd(conjugate ? eigen::pconj(load(x + at)) : load(x + at), load(y + at), sum);
    };
    Packet<T> a = splat(T{}), b = a, c = a, d = a;
    for (; i + 4 * width <= length; i += 4 * width) {
      a = add(i, a), b = add(i + width, b), c = add(i + 2 * width, c), d = add(i + 3 * width, d);
    }
    for (; i + width <= length; i += width) a = add(i, a);
    total = eigen::predux(eigen::padd(eigen::padd(a, b), eigen::padd(c, d)));
  }
  for (; i < length; ++i) total += times(conjugate ? conj(x[i]) : x[i], y[i]);
  return total;
}

template <int packets, class T>
[[gnu::always_inline]] inline void subtract_rows_at(int64_t at, T* y, const T* weights, const Matrix<T>& rows) {
  Packet<T> sums[packets];
#pragma GCC unroll 8
  for (int p = 0; p < packets; ++p) sums[p] = load(y + at + p * kWidth<T>);
  for (int64_t i = 0; i < rows.rows; ++i) {
    const Packet<T> weight = eigen::pnegate(splat(weights[i]));
#pragma GCC unroll 8
    for (int p = 0; p < packets; ++p) sums[p] = eigen::pmadd(weight, load(rows[i] + at + p * kWidth<T>), sums[p]);
  }
#pragma GCC unroll 8
  for (int p = 0; p < packets; ++p) eigen::pstoreu(y + at + p * kWidth<T>, sums[p]);
}

// Returns how many elements it has done.
template <class T>
[[gnu::noinline]] int64_t subtract_rows_in_packets(T* y, const T* weights, const Matrix<T> rows) {
  constexpr int64_t width = kWidth<T>;
  int64_t at = 0;
  for (; at + 8 * width <= rows.columns; at += 8 * width) subtract_rows_at<8>(at, y, weights, rows);
  if (at + 4 * width <= rows.columns) subtract_rows_at<4>(std::exchange(at, at + 4 * width), y, weights, rows);
  if (at + 2 * width <= rows.columns) subtract_rows_at<2>(std::exchange(at, at + 2 * width), y, weights, rows);
  if (at + width <= rows.columns) subtract_rows_at<1>(std::exchange(at, at + width), y, weights, rows);
  return at;
}

// y -= weights @ rows
template <class T>
inline void subtract_rows(T* y, const T* weights, const Matrix<T> rows) {
  if (rows.rows == 0) return;
  for (int64_t at = rows.columns < kWidth<T> ? 0 : subtract_rows_in_packets(y, weights, rows); at < rows.columns;
       ++at) {
    T sum = y[at];
    for (int64_t i = 0; i < rows.rows; ++i) sum -= times(weights[i], rows[i][at]);
    y[at] = sum;
  }
}

template <class T>
void copy(const Matrix<T> from, const Matrix<T> to, bool transpose = false, bool conjugate = false) {
  const int64_t down = transpose ? 1 : from.stride, across = transpose ? from.stride : 1, item = sizeof(T);
  if (to.rows * to.columns > 256) {
    copy_strided({{to.rows, to.columns}}, item, from.data, {down * item, across * item}, to.data,
                 {to.stride * item, item});
  } else {
    for (int64_t i = 0; i < to.rows; ++i) {
      for (int64_t j = 0; j < to.columns; ++j) to[i][j] = from.data[i * down + j * across];
    }
  }
  for (int64_t i = 0; Complex<T> && conjugate && i < to.rows; ++i) {
    for (int64_t j = 0; j < to.columns; ++j) to[i][j] = conj(to[i][j]);
  }
}

// Fills the padding of the rows too, so `x` must be a whole matrix and not a block.
template <class T>
void fill(const Matrix<T> x, T value) {
  std::fill_n(x.data, x.rows * x.stride, value);
}

template <class T>
void set_identity(const Matrix<T> x) {
  fill(x, T{});
  for (int64_t i = 0; i < std::min(x.rows, x.columns); ++i) x[i][i] = 1;
}

// The largest magnitude of a real or imaginary part, or else NaN if one is not finite.
template <class T>
Real<T> largest(const Matrix<T> x) {
  using R = Real<T>;
  const int64_t length = x.columns * (Complex<T> ? 2 : 1);
  Packet<R> maxima = splat(R{}), zeros = maxima;
  R most = 0, zero = 0;
  for (int64_t i = 0; i < x.rows; ++i) {
    const R* const row = reinterpret_cast<const R*>(x[i]);
    int64_t j = 0;
    for (; j + kWidth<R> <= length; j += kWidth<R>) {
      maxima = eigen::pmax(maxima, eigen::pabs(load(row + j)));
      zeros = eigen::padd(zeros, eigen::psub(load(row + j), load(row + j)));
    }
    for (; j < length; ++j) most = std::max(most, std::abs(row[j])), zero += row[j] - row[j];
  }
  return std::max(most, eigen::predux_max(maxima)) + (zero + eigen::predux(zeros));
}

// The transpose of x's Hermitian part, in the upper triangle. It is exact for a matrix that is Hermitian already.
template <class T>
void transposed_hermitian_part(const Matrix<T> x, const Matrix<T> to) {
  copy(x, to, true);
  for (int64_t i = 0; i < x.rows; ++i) {
    T* const row = to[i];
    const T* const other = x[i];
    int64_t j = i;
    for (const Packet<T> half = splat(T{0.5}); j + kWidth<T> <= x.rows; j += kWidth<T>) {
      eigen::pstoreu(row + j,
                     eigen::pmadd(eigen::psub(eigen::pconj(load(other + j)), load(row + j)), half, load(row + j)));
    }
    for (; j < x.rows; ++j) row[j] += (conj(other[j]) - row[j]) * Real<T>{0.5};
  }
}

// How a factor enters a product.
enum Form { kPlain = 0, kTransposed = 1, kConjugated = 2, kAdjoint = 3 };

// c -= a @ b
template <class T>
[[gnu::noinline]] void subtract_product(const Matrix<T> c, const Matrix<T> a, const Matrix<T> b, Form a_form = kPlain,
                                        Form b_form = kPlain) {
  const int64_t depth = a_form & kTransposed ? a.rows : a.columns;
  if (c.rows == 0 || c.columns == 0 || depth == 0) return;
  const bool transpose_a = a_form & kTransposed, transpose_b = b_form & kTransposed;
  if constexpr (Complex<T>) {
    // As in `multiply_matrices`, each element of b becomes a real matrix of two rows.
    Workspace space;
    const Matrix<T> left = a_form == kPlain ? a : space.matrix<T>(c.rows, depth);
    const Matrix<T> right = space.matrix<T>(2 * depth, c.columns);
    if (a_form != kPlain) copy(a, left, transpose_a, a_form & kConjugated);
    copy(b, {right.data, depth, c.columns, 2 * right.stride}, transpose_b, b_form & kConjugated);
    for (int64_t k = 0; k < depth; ++k) copy_times(right[2 * k], T{0, 1}, c.columns, right[2 * k + 1]);
    const auto parts = [](const Matrix<T>& x) { return reinterpret_cast<Real<T>*>(x.data); };
    tapegrad::subtract_product({c.rows, 2 * depth, 2 * c.columns, false, false}, parts(left), 2 * left.stride,
                               parts(right), 2 * right.stride, parts(c), 2 * c.stride);
  } else {
    tapegrad::subtract_product({c.rows, depth, c.columns, transpose_a, transpose_b}, a.data, a.stride, b.data, b.stride,
                               c.data, c.stride);
  }
}

}  // namespace tapegrad::linalg
