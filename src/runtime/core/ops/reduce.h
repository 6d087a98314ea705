// Reductions over dense memory. They halve long runs, so the rounding error of a sum grows with the logarithm of its
// length, and their order of operations never depends on an address.
#pragma once

#include "core/op.h"

namespace tapegrad {

inline constexpr int64_t kReductionLanes = 16;

template <class F, class T>
T reduce_in_order(T total, const T* x, int64_t count) {
  for (int64_t i = 0; i < count; ++i) total = F{}(total, x[i]);
  return total;
}

// `count` is at least `kReductionLanes`.
template <class F, class T>
T reduce_run(const T* x, int64_t count) {
  constexpr int64_t kLanes = kReductionLanes, kLongestRun = 512;
  if (count > kLongestRun) {
    const int64_t half = count / (2 * kLanes) * kLanes;
    return F{}(reduce_run<F>(x, half), reduce_run<F>(x + half, count - half));
  }
  T lanes[kLanes];
  std::copy_n(x, kLanes, lanes);
  int64_t i = kLanes;
  for (; i + kLanes <= count; i += kLanes) {
#pragma GCC unroll 1
    for (int64_t lane = 0; lane < kLanes; ++lane) lanes[lane] = F{}(lanes[lane], x[i + lane]);
  }
  for (int64_t width = kLanes / 2; width > 0; width /= 2) {
    for (int64_t lane = 0; lane < width; ++lane) lanes[lane] = F{}(lanes[lane], lanes[lane + width]);
  }
  return reduce_in_order<F>(lanes[0], x + i, count - i);
}

// Combines `rows` rows, at least one, of `width` elements each.
template <class F, class T>
void reduce_rows(const T* __restrict x, int64_t rows, int64_t width, T* __restrict result) {
  constexpr int64_t kMostRows = 128;
  if (rows > kMostRows) {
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

// Does that for each of `outer` blocks. Short runs, such as the classes of a classifier, take no call each.
template <class F, class T>
void reduce_blocks(const T* x, int64_t outer, int64_t rows, int64_t width, T* result) {
  if (width > 1) {
    for (int64_t i = 0; i < outer; ++i) reduce_rows<F>(x + i * rows * width, rows, width, result + i * width);
  } else if (rows >= kReductionLanes) {
    for (int64_t i = 0; i < outer; ++i) result[i] = reduce_run<F>(x + i * rows, rows);
  } else {
    for (int64_t i = 0; i < outer; ++i) result[i] = reduce_in_order<F>(x[i * rows], x + i * rows + 1, rows - 1);
  }
}

// Sums over the axes whose bits are set in `mask`.
void sum_axes(const Arg& x, uint64_t mask, const Arg& result);

}  // namespace tapegrad
