// Reductions along one axis. They halve long runs, which keeps sums accurate.
#include <numeric>

#include "core/simd/kernels.h"
#include "core/simd/vector.h"

namespace tapegrad {
namespace simd {
namespace {

template <class F, class T>
class Reducer {
 public:
  static void run(const AxisSplit& split, const void* in, void* out) {
    const auto [outer, length, inner] = split;
    const T* x = static_cast<const T*>(in);
    T* result = static_cast<T*>(out);
    if (inner > 1) {
      for (int64_t i = 0; i < outer; ++i) columns(x + i * length * inner, length, inner, result + i * inner);
    } else if (length > kLongestRun) {
      for (int64_t i = 0; i < outer; ++i) result[i] = long_run(x + i * length, length);
    } else if (length >= 2 * kWidth<T>) {
      runs(x, outer, length, result);
    } else {
      short_runs(x, outer, length, result);
    }
  }

 private:
  using V = Vector<T>;
  static constexpr int64_t kStep = kWidth<T>, kLongestRun = 128 * kStep, kMostRows = 256, kBuffer = 8192 / sizeof(T);

  TAPEGRAD_INLINE static auto both(auto x, auto y) { return static_cast<decltype(x)>(F{}(x, y)); }

  [[gnu::noinline]] static void runs(const T* x, int64_t count, int64_t length, T* result) {
    for (int64_t row = 0; row < count; ++row, x += length) {
      prefetch(x);
      V a = load(x), b = load(x + kStep);
      int64_t i = 2 * kStep;
      for (; i + 4 * kStep <= length; i += 4 * kStep) {
        prefetch(x + i);
        prefetch(x + i + 2 * kStep);
        a = both(both(load(x + i), load(x + i + kStep)), a);
        b = both(both(load(x + i + 2 * kStep), load(x + i + 3 * kStep)), b);
      }
      for (; i + kStep <= length; i += kStep) {
        prefetch(x + i);
        a = both(load(x + i), a);
      }
      T total = fold<F>(both(a, b));
      for (; i < length; ++i) total = both(x[i], total);
      result[row] = total;
    }
  }

  static T long_run(const T* x, int64_t length) {
    if (length > kLongestRun) {
      const int64_t half = length / (2 * kStep) * kStep;
      const T first = long_run(x, half);
      return both(first, long_run(x + half, length - half));
    }
    T total;
    runs(x, 1, length, &total);
    return total;
  }

  // Turned on their side, short runs become long rows.
  static void short_runs(const T* x, int64_t count, int64_t length, T* result) {
    if (sizeof(T) == 1 || count < kStep) {
      for (int64_t i = 0; i < count; ++i, x += length) result[i] = std::accumulate(x + 1, x + length, x[0], F{});
      return;
    }
    alignas(kAlignment) T turned[kBuffer / 4];
    const int64_t most = kBuffer / 4 / length / kStep * kStep;
    for (int64_t first = 0; first < count; first += most) {
      const int64_t width = std::min(most, count - first);
      transpose_items(sizeof(T), width, length, x + first * length, length * sizeof(T), turned, width * sizeof(T));
      for (int64_t i = 0; i < kBuffer / 4; i += 64 / sizeof(T)) prefetch(x + first * length + i, sizeof turned);
      rows(turned, length, width, result + first);
    }
  }

  // Combines `count` rows of `width` elements, four at a time so that the result is stored less often.
  [[gnu::noinline]] static void few_rows(const T* x, int64_t count, int64_t width, T* result) {
    // Four rows on, unless rows are long enough to be streams of their own.
    const int64_t bytes = width * sizeof(T), ahead = bytes > 8192 ? 1024 : std::max<int64_t>(4 * bytes, 2048);
    const auto pass = [&](auto&& value) __attribute__((always_inline)) {
      int64_t i = 0;
      for (; i + kStep <= width; i += kStep) {
        store(result + i, value([=](const T* row) {
                prefetch(row + i, ahead);
                return load(row + i);
              }));
      }
      for (; i < width; ++i) result[i] = value([i](const T* row) { return row[i]; });
    };
    const T *const end = x + count * width, *so_far = x;
    for (x += width; end - x >= 4 * width; x += 4 * width, so_far = result) {
      pass([=](auto at) {
        return both(both(both(at(x), at(x + width)), both(at(x + 2 * width), at(x + 3 * width))), at(so_far));
      });
    }
    for (; x != end; x += width, so_far = result) pass([=](auto at) { return both(at(x), at(so_far)); });
    if (count == 1) std::copy_n(so_far, width, result);
  }

  static void rows(const T* x, int64_t count, int64_t width, T* result) {
    if (count <= kMostRows) return few_rows(x, count, width, result);
    const Tensor scratch = Tensor::scratch(2 * width * sizeof(T));
    T* const halves = static_cast<T*>(scratch.data());
    rows(x, count / 2, width, halves);
    rows(x + count / 2 * width, count - count / 2, width, halves + width);
    few_rows(halves, 2, width, result);
  }

  // Narrow rows are taken in groups that fill whole vectors.
  static void columns(const T* x, int64_t count, int64_t width, T* result) {
    const int64_t group = kBuffer / 8 / (width * kStep) * kStep;
    if (group == 0 || count < 4 * group) return rows(x, count, width, result);
    T partial[kBuffer / 4];
    rows(x, count / group, group * width, partial);
    const int64_t left = count % group;
    std::copy_n(x + (count - left) * width, left * width, partial + group * width);
    few_rows(partial, group + left, width, result);
  }
};

}  // namespace
}  // namespace simd

void reduce_lanes(Reduction reduction, DType dtype, const AxisSplit& split, const void* x, void* result) {
  using namespace simd;
  if (reduction == Reduction::sum || reduction == Reduction::prod) {
    return visit_number(dtype, [&]<class T>(T) {
      (reduction == Reduction::sum ? Reducer<std::plus<>, T>::run : Reducer<std::multiplies<>, T>::run)(split, x,
                                                                                                        result);
    });
  }
  visit_kinds<kOrdered>(dtype, [&]<class T>(T) {
    (reduction == Reduction::max ? Reducer<Extremum<true>, T>::run : Reducer<Extremum<false>, T>::run)(split, x,
                                                                                                       result);
  });
}

}  // namespace tapegrad
