// Transposing, in squares of 16 bytes a side. Wider vectors would cost more shuffles than they save.
#include "core/simd/kernels.h"
#include "core/simd/vector.h"

namespace tapegrad {
namespace simd {
namespace {

template <class T>
struct Transposition {
  using V = Vector<T, 16>;
  static constexpr int64_t kItem = sizeof(T), kSide = 16 / kItem;

  const std::byte* from;
  int64_t from_stride;
  std::byte* to;
  int64_t to_stride;

  TAPEGRAD_INLINE void square(int64_t i, int64_t j) const {
    const std::byte* const in = from + i * from_stride + j * kItem;
    std::byte* const out = to + j * to_stride + i * kItem;
    const V a = load_as<V>(in), b = load_as<V>(in + from_stride);
    if constexpr (kSide == 2) {
      store(out, __builtin_shufflevector(a, b, 0, 2));
      store(out + to_stride, __builtin_shufflevector(a, b, 1, 3));
    } else {
      const V c = load_as<V>(in + 2 * from_stride), d = load_as<V>(in + 3 * from_stride);
      const V ab_low = __builtin_shufflevector(a, b, 0, 4, 1, 5), ab_high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
      const V cd_low = __builtin_shufflevector(c, d, 0, 4, 1, 5), cd_high = __builtin_shufflevector(c, d, 2, 6, 3, 7);
      store(out, __builtin_shufflevector(ab_low, cd_low, 0, 1, 4, 5));
      store(out + to_stride, __builtin_shufflevector(ab_low, cd_low, 2, 3, 6, 7));
      store(out + 2 * to_stride, __builtin_shufflevector(ab_high, cd_high, 0, 1, 4, 5));
      store(out + 3 * to_stride, __builtin_shufflevector(ab_high, cd_high, 2, 3, 6, 7));
    }
  }

  // Tiles keep both sides' cache lines alive until they are used up. The last squares overlap their neighbours.
  void in_squares(int64_t rows, int64_t columns) const {
    constexpr int64_t kTileRows = 64, kTileColumns = 64;
    const Transposition local = *this;
    const bool large = rows > kTileRows && columns >= kTileColumns && rows * columns * kItem > 256 << 10;
    for (int64_t left = 0; left < columns; left += kTileColumns) {
      const int64_t right = std::min(left + kTileColumns, columns);
      for (int64_t top = 0; top < rows; top += kTileRows) {
        const int64_t bottom = std::min(top + kTileRows, rows);
        for (int64_t j = left; j < right; j += kSide) {
          const int64_t column = std::min(j, columns - kSide);
          // No processor foresees this order, so each pass fetches its share of the next tile.
          for (int64_t k = 0; large && k < kSide; ++k) {
            for (int64_t byte = 0; byte < kTileRows * kItem; byte += 64) {
              prefetch(from, (bottom + j - left + k) * from_stride + left * kItem + byte);
              prefetch(to, (j + k) * to_stride + bottom * kItem + byte);
            }
          }
          int64_t i = top;
          for (; i + kSide <= bottom; i += kSide) local.square(i, column);
          if (i < bottom) local.square(rows - kSide, column);
        }
      }
    }
  }

  // With a length that it knows, the compiler finds the shuffles.
  template <int rows>
  static void interleave(int64_t columns, const std::byte* __restrict from, int64_t stride, std::byte* __restrict to) {
    for (int64_t j = 0; j < columns; ++j) {
      for (int i = 0; i < rows; ++i) store(to + (j * rows + i) * kItem, load_as<T>(from + i * stride + j * kItem));
    }
  }

  template <int columns>
  static void separate(int64_t rows, const std::byte* __restrict from, std::byte* __restrict to, int64_t stride) {
    for (int64_t i = 0; i < rows; ++i) {
      for (int j = 0; j < columns; ++j)
        store(to + j * stride + i * kItem, load_as<T>(from + (i * columns + j) * kItem));
    }
  }

  void run(int64_t rows, int64_t columns) const {
    if (rows >= kSide && columns >= kSide) return in_squares(rows, columns);
    if constexpr (kSide > 2) {
      if (to_stride == rows * kItem && rows > 1 && rows < kSide) {
        return (rows == 2 ? interleave<2> : interleave<3>)(columns, from, from_stride, to);
      }
      if (from_stride == columns * kItem && columns > 1 && columns < kSide) {
        return (columns == 2 ? separate<2> : separate<3>)(rows, from, to, to_stride);
      }
    }
    for (int64_t j = 0; j < columns; ++j) {
      for (int64_t i = 0; i < rows; ++i)
        store(to + j * to_stride + i * kItem, load_as<T>(from + i * from_stride + j * kItem));
    }
  }
};

}  // namespace
}  // namespace simd

void transpose_items(int64_t item, int64_t rows, int64_t columns, const void* from, int64_t from_stride, void* to,
                     int64_t to_stride) {
  const auto* in = static_cast<const std::byte*>(from);
  auto* out = static_cast<std::byte*>(to);
  item == 4 ? simd::Transposition<uint32_t>{in, from_stride, out, to_stride}.run(rows, columns)
            : simd::Transposition<uint64_t>{in, from_stride, out, to_stride}.run(rows, columns);
}

}  // namespace tapegrad
