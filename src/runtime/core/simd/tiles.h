// The product of two matrices, computed a tile at a time in registers. A tile's rows of `a` stay in the first-level
// cache, while a block of `b`, copied into panels as wide as a tile, streams from the second.
#pragma once

#include "core/simd/kernels.h"
#include "core/simd/vector.h"

namespace tapegrad::simd {

template <class T>
struct Strided {
  const T* data;
  int64_t row, column;

  Strided at(int64_t i, int64_t j) const { return {data + i * row + j * column, row, column}; }
};

inline constexpr int kTileRows = 6;

// Up to `kTileRows` rows of the result, from all of a block of `b`.
template <class T>
struct TileRow {
  Strided<T> a;
  const T* panels;
  // From one row of a panel to the next, and from one column of `b` to the panel that it would start.
  int64_t panel_row, panel_column;
  T* result;
  int64_t result_row, rows, depth, columns;
  bool accumulate;
  // Of the product, where it is accumulated.
  T sign;
};

template <class T>
[[gnu::noinline]] void store_partial_tile(const TileRow<T>& s, int64_t first, int64_t width, const T* sums) {
  const int64_t columns = std::min(width, s.columns - first);
  for (int64_t i = 0; i < s.rows; ++i) {
    T* const __restrict to = s.result + i * s.result_row + first;
    const T* const from = sums + i * width;
    int64_t j = 0;
    for (; j + kWidth<T> <= columns; j += kWidth<T>)
      store(to + j, s.accumulate ? s.sign * load(from + j) + load(to + j) : load(from + j));
    for (; j < columns; ++j) to[j] = s.accumulate ? s.sign * from[j] + to[j] : from[j];
  }
}

// Vectors are local here, never arguments, so that this can be inlined into a function for a wider instruction set.
template <class T, int bytes, int rows, int vectors>
TAPEGRAD_INLINE void multiply_tile(const TileRow<T>& s, int64_t first) {
  using V = Vector<T, bytes>;
  constexpr int kStep = bytes / sizeof(T);
  V sums[rows][vectors];
#pragma GCC unroll 24
  for (int i = 0; i < rows * vectors; ++i) sums[i / vectors][i % vectors] = V{};
  // Rows that the strip lacks repeat its last one, and are dropped.
  const T* a[rows];
#pragma GCC unroll 6
  for (int i = 0; i < rows; ++i) a[i] = s.a.data + std::min<int64_t>(i, s.rows - 1) * s.a.row;
  const T* b = s.panels + first * s.panel_column;
  const int64_t a_step = s.a.column, b_step = s.panel_row;
#pragma GCC unroll 2
  for (int64_t left = s.depth, k = 0; left > 0; --left, k += a_step, b += b_step) {
    V right[vectors];
#pragma GCC unroll 4
    for (int j = 0; j < vectors; ++j) std::memcpy(&right[j], b + j * kStep, bytes);
#pragma GCC unroll 24
    for (int i = 0; i < rows * vectors; ++i) sums[i / vectors][i % vectors] += a[i / vectors][k] * right[i % vectors];
  }

  const bool whole = s.rows == rows && s.columns - first >= vectors * kStep, accumulate = whole && s.accumulate;
  T partial[rows * vectors * kStep];
  T* const corner = whole ? s.result + first : partial;
  const int64_t stride = whole ? s.result_row : vectors * kStep;
  if (accumulate) {
#pragma GCC unroll 24
    for (int i = 0; i < rows * vectors; ++i) {
      V before;
      std::memcpy(&before, corner + i / vectors * stride + i % vectors * kStep, bytes);
      sums[i / vectors][i % vectors] = s.sign * sums[i / vectors][i % vectors] + before;
    }
  }
#pragma GCC unroll 24
  for (int i = 0; i < rows * vectors; ++i) {
    const V sum = sums[i / vectors][i % vectors];
    std::memcpy(corner + i / vectors * stride + i % vectors * kStep, &sum, bytes);
  }
  if (!whole) store_partial_tile(s, first, vectors * kStep, partial);
}

// The last tile is as narrow as will do.
template <class T, int bytes, int rows, int vectors>
TAPEGRAD_INLINE void multiply_tiles(const TileRow<T>& s, int64_t first = 0) {
  constexpr int64_t kStep = bytes / sizeof(T);
  for (; s.columns - first > vectors / 2 * kStep; first += vectors * kStep)
    multiply_tile<T, bytes, rows, vectors>(s, first);
  if constexpr (vectors > 1) multiply_tiles<T, bytes, rows, vectors / 2>(s, first);
}

template <class T>
struct Tiling {
  // Elements in a vector, and in a row of a tile.
  int64_t step, columns;
  void (*four_rows)(const TileRow<T>&);
  void (*six_rows)(const TileRow<T>&);
};

// Twelve sums, two vectors of `b` and one of `a` fit in sixteen registers.
template <class T, int rows>
void narrow_tiles(const TileRow<T>& s) {
  multiply_tiles<T, kVectorBytes, rows, 2>(s);
}

#if defined(__AVX2__) && defined(__FMA__)
// AVX-512 doubles the speed of a product, and of nothing else here. Each element is still the same chain of fused
// multiply-adds, so the result has the same bits on every processor.
template <class T, int rows>
[[gnu::target("avx512f")]] void wide_tiles(const TileRow<T>& s) {
  multiply_tiles<T, 64, rows, 4>(s);
}
#endif

template <class T>
Tiling<T> tiling_for([[maybe_unused]] int64_t columns) {
#if defined(__AVX2__) && defined(__FMA__)
  if (columns > kWidth<T> && __builtin_cpu_supports("avx512f")) {
    return {2 * kWidth<T>, 8 * kWidth<T>, wide_tiles<T, 4>, wide_tiles<T, kTileRows>};
  }
#endif
  return {kWidth<T>, 2 * kWidth<T>, narrow_tiles<T, 4>, narrow_tiles<T, kTileRows>};
}

template <class T>
class TiledProduct {
 public:
  TiledProduct(int64_t rows, int64_t depth, int64_t columns, Strided<T> b)
      : rows_(rows),
        depth_(depth),
        columns_(columns),
        tiling_(tiling_for<T>(columns)),
        block_depth_(even_part(depth, kMostDepth, 8)),
        block_columns_(even_part(columns, kBlockBytes / sizeof(T) / block_depth_, tiling_.columns)) {
    // A small `b` is as good as its panels, if no tile would read beyond a row of it.
    const int64_t rest = columns % tiling_.columns;
    in_place_ = b.column == 1 && depth * b.row * sizeof(T) <= kSmallBytes &&
                (rest == 0 || rest == tiling_.step || rest == 2 * tiling_.step);
    scratch_ = Tensor::scratch(((in_place_ ? 0 : block_columns_) + kPaddedRows) * block_depth_ * sizeof(T));
  }

  void operator()(Strided<T> a, Strided<T> b, T* result) const { run(a, b, result, columns_, false); }

  // The rows of the result are `stride` apart.
  void run(Strided<T> a, Strided<T> b, T* result, int64_t stride, bool subtract) const {
    T* const strip = static_cast<T*>(scratch_.data());
    T* const panels = strip + kPaddedRows * block_depth_;
    for (int64_t j = 0; j < columns_; j += block_columns_) {
      for (int64_t k = 0; k < depth_; k += block_depth_) {
        const int64_t columns = std::min(block_columns_, columns_ - j), depth = std::min(block_depth_, depth_ - k);
        if (!in_place_) pack_panels(b.at(k, j), depth, columns, panels);
        TileRow<T> s{a,
                     in_place_ ? b.at(k, j).data : panels,
                     in_place_ ? b.row : tiling_.columns,
                     in_place_ ? 1 : depth,
                     result,
                     stride,
                     0,
                     depth,
                     columns,
                     subtract || k > 0,
                     subtract ? T{-1} : T{1}};
        for (int64_t i = 0; i < rows_; i += s.rows) {
          s.rows = rows_for(rows_ - i);
          // Otherwise each step of a tile would be on another cache line, and perhaps all in one set.
          const bool gather = a.column > 64 && columns > tiling_.columns && s.rows == kTileRows;
          s.a = gather ? pack_strip(a.at(i, k), depth, strip) : a.at(i, k);
          s.result = result + i * stride + j;
          (s.rows <= 4 ? tiling_.four_rows : tiling_.six_rows)(s);
        }
      }
    }
  }

 private:
  static constexpr int64_t kMostDepth = 1536 / sizeof(T), kBlockBytes = 384 << 10, kPaddedRows = 8;
  static constexpr size_t kSmallBytes = 16 << 10;

  // The length, a multiple of `unit`, that cuts `total` into the fewest even parts of about `most` or less.
  static int64_t even_part(int64_t total, int64_t most, int64_t unit) {
    const int64_t parts = (total + most - 1) / most;
    return ((total + parts - 1) / parts + unit - 1) / unit * unit;
  }

  static int64_t rows_for(int64_t left) { return left <= kTileRows ? left : left <= 8 ? 4 : kTileRows; }

  static Strided<T> pack_strip(Strided<T> a, int64_t depth, T* strip) {
    for (int64_t k = 0; k < depth; ++k) std::memcpy(strip + k * kPaddedRows, a.at(0, k).data, kTileRows * sizeof(T));
    return {strip, 1, kPaddedRows};
  }

  void pack_panels(Strided<T> b, int64_t depth, int64_t columns, T* panels) const {
    constexpr int64_t kItem = sizeof(T), kRowsAtOnce = 8;
    const int64_t width = tiling_.columns, whole = columns / width * width;
    // The padding is multiplied too, and a subnormal there would be slow.
    if (whole < columns) std::fill_n(panels + whole * depth, width * depth, 0);
    if (b.column != 1) {
      for (int64_t j = 0; j < columns; j += width) {
        transpose_items(kItem, std::min(width, columns - j), depth, b.at(0, j).data, b.column * kItem,
                        panels + j * depth, width * kItem);
      }
      return;
    }
    for (int64_t top = 0; top < depth; top += kRowsAtOnce) {
      for (int64_t j = 0; j < columns; j += width) {
        const int64_t count = std::min(width, columns - j);
        for (int64_t k = top; k < std::min(top + kRowsAtOnce, depth); ++k) {
          copy_short(b.at(k, j).data, count, panels + j * depth + k * width);
        }
      }
    }
  }

  TAPEGRAD_INLINE static void copy_short(const T* from, int64_t count, T* to) {
    if (count < kWidth<T>) return static_cast<void>(std::copy_n(from, count, to));
    // The last vector overlaps the one before it. Written so, the loop also does not become a call of memcpy.
    for (int64_t i = 0; i < count; i += kWidth<T>) {
      const int64_t start = std::min(i, count - kWidth<T>);
      store(to + start, load(from + start));
    }
  }

  int64_t rows_, depth_, columns_;
  Tiling<T> tiling_;
  int64_t block_depth_, block_columns_;
  bool in_place_;
  Tensor scratch_;
};

}  // namespace tapegrad::simd
