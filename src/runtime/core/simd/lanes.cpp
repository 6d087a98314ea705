// softmax and the other functions that make a few passes over each lane, while it is in the cache.
#include "core/simd/elementary.h"
#include "core/simd/kernels.h"
#include "core/strided.h"

namespace tapegrad {
namespace simd {
namespace {

// The functions below see a lane through one of two layouts. Both call `f` with the offset of each vector, and give a
// lane's total in every place of a vector that belongs to that lane.

// One lane, whose elements lie side by side. The last vector overlaps the one before it.
template <class T>
struct Row {
  using V = Vector<T>;
  static constexpr int64_t kStep = kWidth<T>, kChunk = 64 * kStep;
  int64_t length;

  TAPEGRAD_INLINE V max(const T* x) const {
    const Extremum<true> larger;
    V top = load(x + length - kStep);
    int64_t i = 0;
    for (; i + 4 * kStep <= length; i += 4 * kStep) {
      const V a = larger(load(x + i), load(x + i + kStep)),
              b = larger(load(x + i + 2 * kStep), load(x + i + 3 * kStep));
      top = larger(larger(a, b), top);
    }
    for (; i + kStep < length; i += kStep) top = larger(load(x + i), top);
    return splat<V>(fold<Extremum<true>>(top));
  }

  TAPEGRAD_INLINE V sum(auto&& f) const {
    const int64_t whole = length / kStep * kStep;
    double total = 0;
    for (int64_t first = 0; first < whole; first += kChunk) {
      V part{};
      for (int64_t i = first, end = std::min(first + kChunk, whole); i < end; i += kStep) part += f(i);
      total += fold<std::plus<>>(part);
    }
    if (whole < length) total += fold<std::plus<>>(only(last_lanes<V>(length - whole), f(length - kStep)));
    return splat<V>(total);
  }

  // `f` may read `result`.
  TAPEGRAD_INLINE void fill(T* result, auto&& f) const {
    const V last = f(length - kStep);
    for (int64_t i = 0; i + kStep < length; i += kStep) store(result + i, f(i));
    store(result + length - kStep, last);
  }

  // A pass that is all arithmetic has time to fetch the next lane for the passes that are not.
  TAPEGRAD_INLINE void fetch_next(const T* x) const { prefetch(x, length * sizeof(T)); }

  TAPEGRAD_INLINE static void give(T* result, V total) { *result = total[0]; }
};

// As many lanes as a vector has places, side by side.
template <class T>
struct Strip {
  using V = Vector<T>;
  static constexpr int64_t kChunk = 64, kLongest = kChunk * kChunk;
  int64_t length, stride;

  TAPEGRAD_INLINE V max(const T* x) const {
    V top = load(x);
    for (int64_t i = 1; i < length; ++i) top = Extremum<true>{}(load(x + i * stride), top);
    return top;
  }

  TAPEGRAD_INLINE V sum(auto&& f) const {
    V total{};
    for (int64_t first = 0; first < length; first += kChunk) {
      V part{};
      for (int64_t i = first, end = std::min(first + kChunk, length); i < end; ++i) part += f(i * stride);
      total += part;
    }
    return total;
  }

  TAPEGRAD_INLINE void fill(T* result, auto&& f) const {
    for (int64_t i = 0; i < length; ++i) store(result + i * stride, f(i * stride));
  }

  TAPEGRAD_INLINE static void fetch_next(const T*) {}
  TAPEGRAD_INLINE static void give(T* result, V total) { store(result, total); }
};

// log(sum(exp(x - top))). Leaving the largest term, which is one, out of the sum keeps the digits of the small ones.
template <class Lanes, class T, class V>
TAPEGRAD_INLINE V log_total(Lanes lanes, const T* x, V top, const T* result) {
  const V rest = lanes.sum([&](int64_t i) {
    lanes.fetch_next(x + i);
    if (result) prefetch(result + i, 0);
    return only(load(x + i) != top, exp(load(x + i) - top));
  });
  const V ties = lanes.sum([&](int64_t i) { return only(load(x + i) == top, splat<V>(1)); });
  return log1p(rest + (ties - 1));
}

template <LaneFunction function, class Lanes, class T>
TAPEGRAD_INLINE void map_lane(Lanes lanes, const T* x, const T* y, T* result) {
  using V = Vector<T>;
  using enum LaneFunction;
  if constexpr (function == softmax) {
    const V top = lanes.max(x);
    const V scale = 1 / lanes.sum([&](int64_t i) {
      const V e = exp(load(x + i) - top);
      store(result + i, e);
      lanes.fetch_next(x + i);
      lanes.fetch_next(result + i);
      return e;
    });
    lanes.fill(result, [&](int64_t i) { return load(result + i) * scale; });
  } else if constexpr (function == log_softmax || function == logsumexp) {
    const V top = lanes.max(x), total = log_total(lanes, x, top, function == log_softmax ? result : nullptr);
    if constexpr (function == logsumexp) {
      lanes.give(result, top + total);
    } else {
      lanes.fill(result, [&](int64_t i) { return load(x + i) - top - total; });
    }
  } else if constexpr (function == spread) {
    const V mean = lanes.sum([&](int64_t i) { return load(x + i); }) / static_cast<T>(lanes.length);
    lanes.give(result, lanes.sum([&](int64_t i) {
      lanes.fetch_next(x + i);
      return (load(x + i) - mean) * (load(x + i) - mean);
    }));
  } else if constexpr (function == softmax_backward) {
    // Where one weight is nearly all, its element nearly equals the mean. A second pass finds what the first rounded
    // off.
    const V scale = 1 / lanes.sum([&](int64_t i) { return load(y + i); });
    const V mean = scale * lanes.sum([&](int64_t i) { return load(x + i) * load(y + i); });
    const V rest = scale * lanes.sum([&](int64_t i) { return (load(x + i) - mean) * load(y + i); });
    lanes.fill(result, [&](int64_t i) { return (load(x + i) - mean - rest) * load(y + i); });
  } else {
    const V total = lanes.sum([&](int64_t i) { return load(x + i); });
    lanes.fill(result, [&](int64_t i) {
      const V g = load(x + i), log_p = load(y + i);
      return abs(log_p) < T(0.25) ? g - total - total * ExpParts(log_p).excess : g - total * exp(log_p);
    });
  }
}

constexpr bool reduces(LaneFunction function) {
  return function == LaneFunction::logsumexp || function == LaneFunction::spread;
}

// `count` lanes that follow each other or, in a strip, lie side by side.
template <LaneFunction function, class T>
[[gnu::flatten]] void map_batch(bool in_rows, int64_t count, int64_t length, const T* x, const T* y, T* result) {
  if (in_rows) {
    const int64_t step = reduces(function) ? 1 : length;
    for (int64_t i = 0; i < count; ++i)
      map_lane<function>(Row<T>{length}, x + i * length, y + i * length, result + i * step);
  } else {
    for (int64_t i = 0; i < count; i += kWidth<T>)
      map_lane<function>(Strip<T>{length, count}, x + i, y + i, result + i);
  }
}

// Rows lie too far apart for the processor to foresee them.
constexpr int64_t kRowsAhead = 8;

template <class T>
void pack_strips(const T* rows, int64_t stride, int64_t length, int64_t width, T* strips) {
  for (int64_t row = 0; row < length; ++row) {
    for (int64_t i = 0; i < width; i += kWidth<T>) {
      prefetch(rows + row * stride + i, kRowsAhead * stride * sizeof(T));
      store(strips + i * length + row * kWidth<T>, load(rows + row * stride + i));
    }
  }
}

template <class T>
void unpack_strips(const T* strips, int64_t length, int64_t width, T* rows, int64_t stride) {
  for (int64_t row = 0; row < length; ++row) {
    for (int64_t i = 0; i < width; i += kWidth<T>) {
      prefetch(rows + row * stride + i, kRowsAhead * stride * sizeof(T));
      store(rows + row * stride + i, load(strips + i * length + row * kWidth<T>));
    }
  }
}

// Lanes in any other layout are copied into one of the two, a batch at a time.
template <class T>
void map_in_batches(LaneFunction function, const AxisSplit& split, const T* x, const T* y, T* result) {
  using enum LaneFunction;
  constexpr decltype(&map_batch<softmax, T>) kByFunction[] = {
      map_batch<softmax, T>, map_batch<log_softmax, T>,      map_batch<logsumexp, T>,
      map_batch<spread, T>,  map_batch<softmax_backward, T>, map_batch<log_softmax_backward, T>};
  constexpr int64_t kItem = sizeof(T), kShortestRow = 32, kBatch = 8192 / kItem, kLeastColumns = 256 / kItem;
  const auto map = kByFunction[static_cast<size_t>(function)];
  const auto [outer, length, inner] = split;
  const bool in_rows = length >= kShortestRow && (inner < 2 * kWidth<T> || length > Strip<T>::kLongest);
  if (in_rows && inner == 1) return map(true, outer, length, x, y ? y : x, result);

  const int64_t columns = std::min(inner, std::max(kBatch / length / kLeastColumns, int64_t{1}) * kLeastColumns);
  const int64_t blocks = columns < inner ? 1 : std::clamp<int64_t>(kBatch / (length * inner), 1, outer);
  const auto padded = [&](int64_t lanes) { return in_rows ? lanes : (lanes + kWidth<T> - 1) / kWidth<T> * kWidth<T>; };
  const int64_t room = padded(blocks * columns) * length, result_length = reduces(function) ? 1 : length;
  const Tensor scratch = Tensor::scratch((y ? 3 : 2) * room * kItem);
  T *const results = static_cast<T*>(scratch.data()), *const xs = results + room, *const ys = y ? xs + room : xs;
  // Padding is computed with, and then dropped.
  if (!in_rows) std::fill(xs, ys + room, 1);

  for (int64_t block = 0; block < outer; block += blocks) {
    for (int64_t column = 0; column < inner; column += columns) {
      const int64_t height = std::min(blocks, outer - block), width = std::min(columns, inner - column);
      const int64_t lanes = padded(height * width);
      if (!in_rows && columns < inner && lanes == width) {
        // Each strip is made contiguous, so that its passes find it in the first-level cache.
        const int64_t from = block * length * inner + column;
        pack_strips(x + from, inner, length, width, xs);
        if (y) pack_strips(y + from, inner, length, width, ys);
        for (int64_t i = 0; i < width; i += kWidth<T>) {
          map(false, kWidth<T>, length, xs + i * length, ys + i * length, results + i * result_length);
        }
        unpack_strips(results, result_length, width, result + block * result_length * inner + column, inner);
        continue;
      }
      const auto copy = [&](int64_t n, const T* from, T* to, bool inward) {
        const Dims whole{n * inner * kItem, inner * kItem, kItem};
        const Dims batch =
            in_rows ? Dims{width * n * kItem, kItem, n * kItem} : Dims{width * kItem, lanes * kItem, kItem};
        const int64_t offset = block * n * inner + column;
        inward ? copy_strided({{height, n, width}}, kItem, from + offset, whole, to, batch)
               : copy_strided({{height, n, width}}, kItem, from, batch, to + offset, whole);
      };
      copy(length, x, xs, true);
      if (y) copy(length, y, ys, true);
      map(in_rows, lanes, length, xs, ys, results);
      copy(result_length, results, result, false);
    }
  }
}

}  // namespace
}  // namespace simd

void map_lanes(LaneFunction function, DType dtype, const AxisSplit& split, const void* x, const void* y, void* result) {
  visit_float(dtype, [&]<class T>(T) {
    simd::map_in_batches(function, split, static_cast<const T*>(x), static_cast<const T*>(y), static_cast<T*>(result));
  });
}

}  // namespace tapegrad
