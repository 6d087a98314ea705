// Reductions over dense memory. They halve long runs, so the rounding error of a sum grows with the logarithm of its
// length, and their order of operations never depends on an address.
#pragma once

#include "core/op.h"

namespace tapegrad {

// `count` is at least one.
template <class F, class T>
T reduce_run(const T* x, int64_t count) {
  constexpr int64_t kLanes = 16, kLongestRun = 512;
  if (count > kLongestRun) {
    const int64_t half = count / (2 * kLanes) * kLanes;
    return F{}(reduce_run<F>(x, half), reduce_run<F>(x + half, count - half));
  }
  T total = x[0];
  int64_t i = 1;
  if (count >= kLanes) {
    T lanes[kLanes];
    std::copy_n(x, kLanes, lanes);
    for (i = kLanes; i + kLanes <= count; i += kLanes) {
#pragma GCC unroll 1
      for (int64_t lane = 0; lane < kLanes; ++lane) lanes[lane] = F{}(lanes[lane], x[i + lane]);
    }
    for (int64_t width = kLanes / 2; width > 0; width /= 2) {
      for (int64_t lane = 0; lane < width; ++lane) lanes[lane] = F{}(lanes[lane], lanes[lane + width]);
    }
    total = lanes[0];
  }
  for (; i < count; ++i) total = F{}(total, x[i]);
  return total;
}

// Combines `rows` rows, at least one, of `width` elements each.
template <class F, class T>
void reduce_rows(const T* __restrict x, int64_t rows, int64_t width, T* __restrict result) {
  constexpr int64_t kMostRows = 128;
  if (width == 1) {
    *result = reduce_run<F>(x, rows);
  } else if (rows > kMostRows) {
    std::vector<T> rest(width);
    reduce_rows<F>(x, rows / 2, width, result);
    reduce_rows<F>(x + rows / 2 * width, rows - rows / 2, width, rest.data());
    for (int64_t i = 0; i < width; ++i) result[i] = F{}(result[i], rest[i]);
  } else {
    std::copy_n(x, width, result);
    for (int64_t row = 1; row < rows; ++row) {
      for (int64_t i = 0; i < width; ++i) result[i] = F{}(result[i], x[row * width + i]);
    }
  }
}

// Sums over the axes whose bits are set in `mask`.
void sum_axes(const Arg& x, uint64_t mask, const Arg& result);

}  // namespace tapegrad
