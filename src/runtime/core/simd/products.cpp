// Matrix products. Eigen's own copies both operands and clears the result first. That is as fast on large matrices, but
// slower at the sizes of a small network, and its long sums drift.
#include "core/simd/tiles.h"

namespace tapegrad {
namespace simd {
namespace {

// One of the products of a batch, or a part of its depth.
template <class T>
struct Product {
  Strided<T> a, b;
  int64_t rows, depth, columns;
  int64_t count, a_step, b_step;
};

// For rotations and the like, where setting up a tile would cost more than the arithmetic.
template <class T, int depth, int columns>
void multiply_tiny(const Product<T>& product, T* __restrict result) {
  const Product<T> p = product;
  for (int64_t n = 0; n < p.count; ++n) {
    T b[depth][columns];
    for (int i = 0; i < depth * columns; ++i)
      b[i / columns][i % columns] = p.b.at(i / columns, i % columns).data[n * p.b_step];
    const T* a = p.a.data + n * p.a_step;
    prefetch(a);
    prefetch(p.b.data + n * p.b_step);
    prefetch(result);
    for (const T* const end = result + p.rows * columns; result != end; result += columns, a += p.a.row) {
      // Vectorising across so few rows would only add shuffles.
      asm("");
      for (int j = 0; j < columns; ++j) {
        T sum = a[0] * b[0][j];
        for (int k = 1; k < depth; ++k) sum += a[k * p.a.column] * b[k][j];
        result[j] = sum;
      }
    }
  }
}

constexpr int kTinySide = 4;

template <class T, int... i>
auto tiny_kernel(const Product<T>& p, std::integer_sequence<int, i...>) {
  static constexpr decltype(&multiply_tiny<T, 1, 1>) kKernels[] = {
      multiply_tiny<T, i / kTinySide + 1, i % kTinySide + 1>...};
  return kKernels[(p.depth - 1) * kTinySide + p.columns - 1];
}

// The total of each of `count` vectors, in neighbouring places of one.
template <int count, class V>
TAPEGRAD_INLINE V totals(const V* sums) {
  if constexpr (count == 1) {
    return sums[0];
  } else {
    const V a = totals<count / 2>(sums), b = totals<count / 2>(sums + count / 2);
    return pick<0, 2, kLanes<V>>(a, b) + pick<1, 2, kLanes<V>>(a, b);
  }
}

template <class T>
T dot(const T* a, const T* x, int64_t depth) {
  constexpr int64_t kStep = kWidth<T>;
  Vector<T> sums[4] = {};
  int64_t k = 0;
  for (; k + 4 * kStep <= depth; k += 4 * kStep) {
    for (int i = 0; i < 4; ++i) sums[i] += load(a + k + i * kStep) * load(x + k + i * kStep);
  }
  for (; k + kStep <= depth; k += kStep) sums[0] += load(a + k) * load(x + k);
  T total = fold<std::plus<>>((sums[0] + sums[1]) + (sums[2] + sums[3]));
  for (; k < depth; ++k) total += a[k] * x[k];
  return total;
}

// How far on to fetch, in a pass that reads `count` rows at once.
int64_t distance_ahead(int64_t row_bytes, int count) {
  return row_bytes > 8192 ? 512 : std::max<int64_t>(count * row_bytes, 2048);
}

// A matrix whose rows lie side by side, times a vector.
template <class T>
void dot_rows(const T* a, int64_t stride, int64_t rows, int64_t depth, const T* x, T* result) {
  using V = Vector<T>;
  constexpr int kStep = kWidth<T>;
  const auto unseen = last_lanes<V>(depth % kStep);
  const int64_t ahead = distance_ahead(stride * sizeof(T), kStep);
  int64_t row = 0;
  for (; depth >= kStep && row + kStep <= rows; row += kStep) {
    const T* const first = a + row * stride;
    V sums[kStep];
    const auto term = [&](int i, int64_t k) {
      prefetch(first + i * stride + k, ahead);
      return load(first + i * stride + k) * load(x + k);
    };
    for (int i = 0; i < kStep; ++i) sums[i] = term(i, 0);
    int64_t k = kStep;
    for (; k + kStep <= depth; k += kStep) {
      for (int i = 0; i < kStep; ++i) sums[i] += term(i, k);
    }
    if (k < depth) {
      for (int i = 0; i < kStep; ++i)
        sums[i] += only(unseen, load(first + i * stride + depth - kStep) * load(x + depth - kStep));
    }
    store(result + row, totals<kStep>(sums));
  }
  for (; row < rows; ++row) result[row] = dot(a + row * stride, x, depth);
}

// A vector times a matrix whose rows lie side by side.
template <class T>
void weigh_rows(const T* a, int64_t stride, int64_t width, int64_t depth, const T* x, T* result) {
  const int64_t ahead = distance_ahead(stride * sizeof(T), 8);
  const auto add = [&]<int count>(std::integral_constant<int, count>, const T* rows, const T* weights) {
    T w[count];
    std::copy_n(weights, count, w);
    const auto weighed = [&](auto at) {
      auto sum = w[0] * at(rows);
      for (int k = 1; k < count; ++k) sum += w[k] * at(rows + k * stride);
      return at(result) + sum;
    };
    int64_t j = 0;
    for (; j + kWidth<T> <= width; j += kWidth<T>)
      store(result + j, weighed([=](const T* row) {
              prefetch(row + j, ahead);
              return load(row + j);
            }));
    for (; j < width; ++j) result[j] = weighed([j](const T* row) { return row[j]; });
  };
  std::fill_n(result, width, 0);
  int64_t k = 0;
  for (; k + 8 <= depth; k += 8) add(std::integral_constant<int, 8>(), a + k * stride, x + k);
  for (; k < depth; ++k) add(std::integral_constant<int, 1>(), a + k * stride, x + k);
}

// A tile would waste all but one of its rows or columns on this.
template <class T>
void multiply_by_vector(Strided<T> a, int64_t rows, int64_t depth, const T* x, T* result) {
  a.column == 1 ? dot_rows(a.data, a.row, rows, depth, x, result)
                : weigh_rows(a.data, a.column, rows, depth, x, result);
}

template <class T>
void multiply(const Product<T>& p, T* result);

template <class T>
void multiply_in_halves(const Product<T>& p, T* result) {
  Product<T> first = p, second = p;
  first.depth = p.depth / 128 * 64;
  second.depth -= first.depth;
  second.a = p.a.at(0, first.depth);
  second.b = p.b.at(first.depth, 0);
  const int64_t size = p.count * p.rows * p.columns;
  const Tensor scratch = Tensor::scratch(size * sizeof(T));
  T* const __restrict rest = static_cast<T*>(scratch.data());
  multiply(first, result);
  multiply(second, rest);
  for (int64_t i = 0; i < size; ++i) result[i] += rest[i];
}

template <class T>
void multiply(const Product<T>& p, T* result) {
  if (p.depth <= kTinySide && p.columns <= kTinySide) {
    return tiny_kernel(p, std::make_integer_sequence<int, kTinySide * kTinySide>())(p, result);
  }
  const bool has_vector = p.rows == 1 || p.columns == 1;
  // No sum then has more than a few hundred terms in a row, in single precision.
  if (p.depth > (has_vector && sizeof(T) == 4 ? 2048 : 16384)) return multiply_in_halves(p, result);

  std::optional<TiledProduct<T>> tiled;
  if (!has_vector) tiled.emplace(p.rows, p.depth, p.columns, p.b);
  Strided<T> a = p.a, b = p.b;
  for (int64_t n = 0; n < p.count; ++n, a.data += p.a_step, b.data += p.b_step, result += p.rows * p.columns) {
    if (tiled) {
      (*tiled)(a, b, result);
    } else if (p.columns == 1) {
      multiply_by_vector(a, p.rows, p.depth, b.data, result);
    } else {
      multiply_by_vector<T>({b.data, b.column, b.row}, p.columns, p.depth, a.data, result);
    }
  }
}

template <class T>
void multiply(const MatrixProduct& p, const T* a, const T* b, T* result) {
  multiply<T>({p.transpose_a ? Strided<T>{a, 1, p.rows} : Strided<T>{a, p.depth, 1},
               p.transpose_b ? Strided<T>{b, 1, p.depth} : Strided<T>{b, p.columns, 1}, p.rows, p.depth, p.columns,
               p.count, p.a_step, p.b_step},
              result);
}

}  // namespace
}  // namespace simd

void multiply_matrices(const MatrixProduct& product, const float* a, const float* b, float* result) {
  simd::multiply(product, a, b, result);
}

void multiply_matrices(const MatrixProduct& product, const double* a, const double* b, double* result) {
  simd::multiply(product, a, b, result);
}

template <std::floating_point T>
void subtract_product(const MatrixProduct& p, const T* a, int64_t a_stride, const T* b, int64_t b_stride, T* c,
                      int64_t c_stride) {
  using Block = simd::Strided<T>;
  const Block left = p.transpose_a ? Block{a, 1, a_stride} : Block{a, a_stride, 1};
  const Block right = p.transpose_b ? Block{b, 1, b_stride} : Block{b, b_stride, 1};
  simd::TiledProduct<T>(p.rows, p.depth, p.columns, right).run(left, right, c, c_stride, true);
}
template void subtract_product(const MatrixProduct&, const float*, int64_t, const float*, int64_t, float*, int64_t);
template void subtract_product(const MatrixProduct&, const double*, int64_t, const double*, int64_t, double*, int64_t);

// A row of complex numbers is a real row of twice the length, and multiplying by x + iy is the matrix (x y; -y x).
template <Complex T>
void multiply_matrices(const MatrixProduct& p, const T* a, const T* b, T* result) {
  using Real = typename T::value_type;
  const Tensor scratch = Tensor::scratch((2 * p.columns + (p.transpose_a ? p.rows : 0)) * p.depth * sizeof(T));
  T *const right = static_cast<T*>(scratch.data()), *const left = right + 2 * p.columns * p.depth;
  for (int64_t n = 0; n < p.count; ++n, a += p.a_step, b += p.b_step, result += p.rows * p.columns) {
    for (int64_t k = 0; k < p.depth; ++k) {
      for (int64_t j = 0; j < p.columns; ++j) {
        const T z = b[p.transpose_b ? j * p.depth + k : k * p.columns + j];
        right[2 * k * p.columns + j] = z;
        right[(2 * k + 1) * p.columns + j] = {-z.imag(), z.real()};
      }
      for (int64_t i = 0; p.transpose_a && i < p.rows; ++i) left[i * p.depth + k] = a[k * p.rows + i];
    }
    multiply_matrices({p.rows, 2 * p.depth, 2 * p.columns, false, false},
                      reinterpret_cast<const Real*>(p.transpose_a ? left : a), reinterpret_cast<const Real*>(right),
                      reinterpret_cast<Real*>(result));
  }
}
template void multiply_matrices(const MatrixProduct&, const std::complex<float>*, const std::complex<float>*,
                                std::complex<float>*);
template void multiply_matrices(const MatrixProduct&, const std::complex<double>*, const std::complex<double>*,
                                std::complex<double>*);

}  // namespace tapegrad
