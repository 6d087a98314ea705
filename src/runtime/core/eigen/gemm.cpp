// Matrix products, on Eigen's vector types. Eigen's own product copies both operands and clears the result first.
// That is as fast on large matrices, but slower at the sizes of a small network.
#include <Eigen/Core>
#include <cstring>

#include "core/eigen/kernels.h"

// Vector types carry an aliasing attribute, which GCC warns of wherever they are template arguments.
#pragma GCC diagnostic ignored "-Wignored-attributes"

namespace tapegrad {
namespace {

namespace simd = Eigen::internal;

template <class T>
struct Strided {
  const T* data;
  int64_t row, column;

  Strided at(int64_t i, int64_t j) const { return {data + i * row + j * column, row, column}; }
};

// The result is computed a tile at a time, in registers. A tile's rows of `a` stay in the first-level cache, while a
// block of `b`, copied into panels as wide as a tile, streams from the second.
template <class T>
class TiledProduct {
 public:
  static void run(const MatrixProduct& p, Strided<T> a, Strided<T> b, T* result) {
    const int64_t block_depth = even_part(p.depth, kMostDepth, kWidth);
    const int64_t block_columns = even_part(p.columns, kBlockBytes / sizeof(T) / block_depth, kTileColumns);
    const Tensor scratch = Tensor::scratch((block_columns + kPaddedRows) * block_depth * sizeof(T));
    T* const panels = static_cast<T*>(scratch.data());
    T* const strip = panels + block_columns * block_depth;

    for (int64_t j = 0; j < p.columns; j += block_columns) {
      const int64_t columns = std::min(block_columns, p.columns - j);
      for (int64_t k = 0; k < p.depth; k += block_depth) {
        const int64_t depth = std::min(block_depth, p.depth - k);
        pack_panels(b.at(k, j), depth, columns, panels);
        for (int64_t i = 0, rows; i < p.rows; i += rows) {
          rows = rows_for(p.rows - i);
          // Otherwise each step of a tile would be on another cache line, and perhaps all in one set.
          const bool gather = p.transpose_a && columns > 4 * kTileColumns && rows == kTileRows;
          const Strided<T> left = gather ? pack_strip(a.at(i, k), depth, strip) : a.at(i, k);
          kStrips[rows - 1]({left, panels, result + i * p.columns + j, p.columns, depth, columns, k > 0});
        }
      }
    }
  }

 private:
  using Packet = typename simd::packet_traits<T>::type;
  static constexpr int64_t kWidth = simd::packet_traits<T>::size;
  // Twelve sums, two packets of `b` and one of `a` fit in sixteen registers.
  static constexpr int64_t kTileRows = 6, kTileColumns = 2 * kWidth, kPaddedRows = 8;
  static constexpr int64_t kMostDepth = 1024 / sizeof(T) * 3 / 2, kBlockBytes = 384 << 10;

  struct Strip {
    Strided<T> a;
    const T* panels;
    T* result;
    int64_t result_row, depth, columns;
    bool accumulate;
  };

  // The length, a multiple of `unit`, that cuts `total` into the fewest even parts of about `most` or less.
  static int64_t even_part(int64_t total, int64_t most, int64_t unit) {
    const int64_t parts = (total + most - 1) / most;
    return ((total + parts - 1) / parts + unit - 1) / unit * unit;
  }

  // A tile of fewer than four rows has too few sums to hide the latency of an addition.
  static int64_t rows_for(int64_t left) { return left <= kTileRows ? left : left < kTileRows + 4 ? 4 : kTileRows; }

  static Strided<T> pack_strip(Strided<T> a, int64_t depth, T* strip) {
    for (int64_t k = 0; k < depth; ++k) std::memcpy(strip + k * kPaddedRows, a.at(0, k).data, kTileRows * sizeof(T));
    return {strip, 1, kPaddedRows};
  }

  // A square of one packet's width at a time, so that reads and writes both use whole cache lines.
  static void pack_panels(Strided<T> b, int64_t depth, int64_t columns, T* panels) {
    const auto pack = [=](int64_t k, int64_t j) {
      T* const to = panels + (j & -kTileColumns) * depth + k * kTileColumns + (j & kWidth);
      const int64_t rows = std::min(kWidth, depth - k), width = std::min(kWidth, columns - j);
      rows == kWidth&& width == kWidth ? pack_square(b.at(k, j), to) : pack_edge(b.at(k, j), rows, width, to);
    };
    if (b.column == 1) {
      for (int64_t k = 0; k < depth; k += kWidth) {
        for (int64_t j = 0; j < columns; j += kWidth) pack(k, j);
      }
    } else {
      for (int64_t j = 0; j < columns; j += kWidth) {
        for (int64_t k = 0; k < depth; k += kWidth) pack(k, j);
      }
    }
  }

  [[gnu::always_inline]] static void pack_square(Strided<T> b, T* to) {
    if (b.column == 1) {
      for (int i = 0; i < kWidth; ++i) simd::pstore(to + i * kTileColumns, simd::ploadu<Packet>(b.data + i * b.row));
      return;
    }
    simd::PacketBlock<Packet, kWidth> square;
    for (int i = 0; i < kWidth; ++i) square.packet[i] = simd::ploadu<Packet>(b.data + i * b.column);
    simd::ptranspose(square);
    for (int i = 0; i < kWidth; ++i) simd::pstore(to + i * kTileColumns, square.packet[i]);
  }

  // Pads with zeros.
  static void pack_edge(Strided<T> b, int64_t rows, int64_t width, T* to) {
    for (int64_t k = 0; k < rows; ++k, to += kTileColumns) {
      simd::pstore(to, simd::pset1<Packet>(0));
#pragma GCC unroll 16
      for (int64_t j = 0; j < kWidth; ++j) {
        if (j == width) break;
        to[j] = *b.at(k, j).data;
      }
    }
  }

  template <int rows, int packets>
  [[gnu::always_inline]] static void multiply_tile(const Strip& s, int64_t first) {
    Packet sums[rows][packets];
#pragma GCC unroll 12
    for (int i = 0; i < rows * packets; ++i) sums[i / packets][i % packets] = simd::pset1<Packet>(0);
    const T *a = s.a.data, *b = s.panels + first * s.depth;
    const int64_t a_row = s.a.row, a_column = s.a.column;
#pragma GCC unroll 4
    for (const T* const end = b + s.depth * kTileColumns; b != end; a += a_column, b += kTileColumns) {
#pragma GCC unroll 6
      for (int i = 0; i < rows; ++i) {
        const Packet factor = simd::pset1<Packet>(a[i * a_row]);
#pragma GCC unroll 2
        for (int j = 0; j < packets; ++j) {
          sums[i][j] = simd::pmadd(factor, simd::pload<Packet>(b + j * kWidth), sums[i][j]);
        }
      }
    }
    T* const corner = s.result + first;
    const int64_t result_row = s.result_row, columns = s.columns - first;
    const bool accumulate = s.accumulate;
#pragma GCC unroll 12
    for (int i = 0; i < rows * packets; ++i) {
      const int64_t offset = i % packets * kWidth;
      store(sums[i / packets][i % packets], corner + i / packets * result_row + offset, columns - offset, accumulate);
    }
  }

  [[gnu::always_inline]] static void store(Packet sum, T* to, int64_t count, bool accumulate) {
    if (count >= kWidth) return simd::pstoreu(to, accumulate ? simd::padd(sum, simd::ploadu<Packet>(to)) : sum);
    T lanes[kWidth];
    simd::pstoreu(lanes, sum);
#pragma GCC unroll 16
    for (int64_t i = 0; i < kWidth - 1; ++i) {
      if (i == count) break;
      to[i] = accumulate ? lanes[i] + to[i] : lanes[i];
    }
  }

  template <int rows>
  static void multiply_strip(const Strip& s) {
    int64_t first = 0;
    for (; s.columns - first > kWidth; first += kTileColumns) multiply_tile<rows, 2>(s, first);
    if (first < s.columns) multiply_tile<rows, 1>(s, first);
  }

  static constexpr void (*kStrips[kTileRows])(const Strip&) = {multiply_strip<1>, multiply_strip<2>, multiply_strip<3>,
                                                               multiply_strip<4>, multiply_strip<5>, multiply_strip<6>};
};

// A tile would waste all but one of its rows or columns on this.
template <class T>
void multiply_by_vector(const T* matrix, int64_t rows, int64_t depth, bool transposed, const T* vector, T* result) {
  using Vector = Eigen::Matrix<T, Eigen::Dynamic, 1>;
  using Columns = Eigen::Map<const Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>>;
  const Eigen::Map<const Vector> x(vector, depth);
  Eigen::Map<Vector> y(result, rows);
  if (transposed) {
    y.noalias() = Columns(matrix, rows, depth) * x;
  } else {
    y.noalias() = Columns(matrix, depth, rows).transpose() * x;
  }
}

template <class T>
void multiply(const MatrixProduct& p, const T* a, const T* b, T* result) {
  if (p.columns == 1) return multiply_by_vector(a, p.rows, p.depth, p.transpose_a, b, result);
  if (p.rows == 1) return multiply_by_vector(b, p.columns, p.depth, !p.transpose_b, a, result);
  TiledProduct<T>::run(p, p.transpose_a ? Strided<T>{a, 1, p.rows} : Strided<T>{a, p.depth, 1},
                       p.transpose_b ? Strided<T>{b, 1, p.depth} : Strided<T>{b, p.columns, 1}, result);
}

}  // namespace

void multiply_matrices(const MatrixProduct& product, const float* a, const float* b, float* result) {
  multiply(product, a, b, result);
}

void multiply_matrices(const MatrixProduct& product, const double* a, const double* b, double* result) {
  multiply(product, a, b, result);
}

// A row of complex numbers is a real row of twice the length, and multiplying by x + iy is the matrix (x y; -y x).
template <Complex T>
void multiply_matrices(const MatrixProduct& p, const T* a, const T* b, T* result) {
  using Real = typename T::value_type;
  const Tensor scratch = Tensor::scratch((2 * p.columns + (p.transpose_a ? p.rows : 0)) * p.depth * sizeof(T));
  T *const right = static_cast<T*>(scratch.data()), *const left = right + 2 * p.columns * p.depth;
  for (int64_t k = 0; k < p.depth; ++k) {
    for (int64_t j = 0; j < p.columns; ++j) {
      const T z = b[p.transpose_b ? j * p.depth + k : k * p.columns + j];
      right[2 * k * p.columns + j] = z;
      right[(2 * k + 1) * p.columns + j] = {-z.imag(), z.real()};
    }
    for (int64_t i = 0; p.transpose_a && i < p.rows; ++i) left[i * p.depth + k] = a[k * p.rows + i];
  }
  multiply({p.rows, 2 * p.depth, 2 * p.columns, false, false}, reinterpret_cast<const Real*>(p.transpose_a ? left : a),
           reinterpret_cast<const Real*>(right), reinterpret_cast<Real*>(result));
}
template void multiply_matrices(const MatrixProduct&, const std::complex<float>*, const std::complex<float>*,
                                std::complex<float>*);
template void multiply_matrices(const MatrixProduct&, const std::complex<double>*, const std::complex<double>*,
                                std::complex<double>*);

}  // namespace tapegrad
