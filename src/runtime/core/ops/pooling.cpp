// Pooling over the height and width of images. Padding counts for nothing: neither as a maximum nor in an average.
#include <limits>

#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/ops/windows.h"

namespace tapegrad {
namespace {

Windows pooling_windows(const Arg& images, const Attrs& attrs) {
  const Windows w(images, pair_attr(attrs, "window"), {1, 1}, attrs);
  for (const Sliding& s : {w.rows, w.columns}) {
    if (s.count > 0 && (s.length == 0 || std::max(s.before, s.after) >= s.window)) {
      fail(Fault::value, "a window would hold only padding");
    }
  }
  return w;
}

// One window, over `lanes` channels. A width that the compiler knows keeps a value for each channel in a register.
template <int64_t width>
struct Pool {
  static constexpr int64_t lanes = width;
  int64_t corner, rows, columns, row_step, column_step;

  // Calls `visit` with the offset of each element in the images, and its lane.
  [[gnu::always_inline]] void for_each(auto&& visit) const {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0, pixel = corner + i * row_step; j < columns; ++j, pixel += column_step) {
#pragma GCC ivdep
#pragma GCC unroll 1
        for (int64_t lane = 0; lane < lanes; ++lane) visit(pixel + lane, lane);
      }
    }
  }
};

// Calls `visit` with each pool, and the offset of its first lane in the pooled images.
template <class T>
void for_each_pool(const Windows& w, auto visit) {
  constexpr int64_t kLanes = 32 / sizeof(T);
  const int64_t depth = w.channels, row_step = w.columns.length * depth;
  for (int64_t image = 0, pooled = 0; image < w.batch; ++image) {
    for (int64_t i = 0; i < w.rows.count; ++i) {
      const int64_t top = w.rows.first(i), rows = w.rows.end(i) - top;
      for (int64_t j = 0; j < w.columns.count; ++j, pooled += depth) {
        const int64_t left = w.columns.first(j), columns = w.columns.end(j) - left;
        const int64_t corner = (image * w.rows.length + top) * row_step + left * depth;
        int64_t c = 0;
        for (; c + kLanes <= depth; c += kLanes)
          visit(Pool<kLanes>{corner + c, rows, columns, row_step, depth}, pooled + c);
        for (; c < depth; ++c) visit(Pool<1>{corner + c, rows, columns, row_step, depth}, pooled + c);
      }
    }
  }
}

template <class T, int64_t lanes>
[[gnu::always_inline]] inline std::array<T, lanes> pool_maxima(const Pool<lanes>& pool, const T* x) {
  std::array<T, lanes> most;
  most.fill(-std::numeric_limits<T>::infinity());
  pool.for_each([&](int64_t at, int64_t lane) { most[lane] = Maximum{}(most[lane], x[at]); });
  return most;
}

// Ties share evenly, as for `max`. A window that holds a NaN has no maximum, and a share of NaN for every element.
template <class T, int64_t lanes>
struct Shares {
  [[gnu::always_inline]] Shares(const Pool<lanes>& pool, const T* x) : most(pool_maxima(pool, x)) {
    pool.for_each([&](int64_t at, int64_t lane) { each[lane] += x[at] == most[lane] ? T{1} : T{0}; });
    for (T& share : each) share = 1 / share + 0 * (1 / share);
  }
  bool has_share(T value, int64_t lane) const { return !(value < most[lane]); }

  std::array<T, lanes> most, each{};
};

template <class T>
void max_pool(const Windows& w, Args in, T* result) {
  for_each_pool<T>(w, [=, x = in[0].as<const T>()](const auto& pool, int64_t pooled) {
    std::ranges::copy(pool_maxima(pool, x), result + pooled);
  });
}

template <class T>
void max_pool_backward(const Windows& w, Args in, T* result) {
  for_each_pool<T>(w, [=, g = in[0].as<const T>(), x = in[1].as<const T>()](const auto& pool, int64_t pooled) {
    Shares shares(pool, x);
    for (int64_t lane = 0; lane < pool.lanes; ++lane) shares.each[lane] *= g[pooled + lane];
    pool.for_each([&](int64_t at, int64_t lane) {
      const T part = shares.each[lane];
      result[at] += shares.has_share(x[at], lane) ? part : 0;
    });
  });
}

template <class T>
void max_pool_select(const Windows& w, Args in, T* result) {
  for_each_pool<T>(w, [=, h = in[0].as<const T>(), x = in[1].as<const T>()](const auto& pool, int64_t pooled) {
    const Shares shares(pool, x);
    decltype(shares.each) sums{};
    pool.for_each([&](int64_t at, int64_t lane) {
      const T value = h[at];
      sums[lane] += shares.has_share(x[at], lane) ? value : 0;
    });
    for (int64_t lane = 0; lane < pool.lanes; ++lane) result[pooled + lane] = sums[lane] * shares.each[lane];
  });
}

template <class T>
void avg_pool(const Windows& w, Args in, T* result) {
  for_each_pool<T>(w, [=, x = in[0].as<const T>()]<int64_t lanes>(const Pool<lanes>& pool, int64_t pooled) {
    // Whole images are pooled too, and so many terms would lose digits in float32.
    std::array<double, lanes> sums{};
    pool.for_each([&](int64_t at, int64_t lane) { sums[lane] += x[at]; });
    const double share = 1.0 / (pool.rows * pool.columns);
    for (int64_t lane = 0; lane < lanes; ++lane) result[pooled + lane] = sums[lane] * share;
  });
}

template <class T>
void avg_pool_backward(const Windows& w, Args in, T* result) {
  for_each_pool<T>(w, [=, g = in[0].as<const T>()](const auto& pool, int64_t pooled) {
    const T share = T{1} / (pool.rows * pool.columns);
    pool.for_each([&](int64_t at, int64_t lane) { result[at] += g[pooled + lane] * share; });
  });
}

template <class T>
using PoolingKernel = void (*)(const Windows&, Args, T*);

// The last input is the images. An op that `spreads` takes pooled images first, and adds into zeros like the images.
Op pooling_op(const char* name, std::vector<std::string> inputs, bool spreads, PoolingKernel<float> narrow,
              PoolingKernel<double> wide, PlainRule gradient) {
  return {
      .name = name,
      .inputs = std::move(inputs),
      .attrs = {{"window", AttrType::integers},
                {"stride", AttrType::integers},
                {"padding", AttrType::optional_integers, Dims{0}}},
      .promotion = Promotion::floating,
      .shape =
          [=](Args in, const Attrs& attrs) {
            require_float(in[0]);
            const Windows w = pooling_windows(in.back(), attrs);
            const Shape pooled = w.result(w.channels), &images = in.back().shape();
            require_shape(in[0], spreads ? pooled : images, "the first input");
            return one_spec(in[0].dtype(), spreads ? images : pooled);
          },
      .kernel =
          [=](Args in, Args out, const Attrs& attrs) {
            if (spreads) std::fill_n(out[0].as<std::byte>(), out[0].spec->bytes(), std::byte{});
            const Windows w = pooling_windows(in.back(), attrs);
            out[0].dtype() == DType::float32 ? narrow(w, in, out[0].as<float>()) : wide(w, in, out[0].as<double>());
          },
      .gradient = gradient,
  };
}

template <OpName transpose>
Tensors pooling_gradient(const Backward& b) {
  return {op<transpose>({b.grad(), b.inputs.back()}, b.attrs)};
}

}  // namespace

std::vector<Op> pooling_ops() {
  return {
      pooling_op("max_pool2d", {"x"}, false, max_pool, max_pool, pooling_gradient<"max_pool2d_backward">),
      pooling_op("max_pool2d_backward", {"cotangent", "x"}, true, max_pool_backward, max_pool_backward,
                 pooling_gradient<"max_pool2d_select">),
      // The elements of `values` where `x` has its maxima.
      pooling_op("max_pool2d_select", {"values", "x"}, false, max_pool_select, max_pool_select,
                 pooling_gradient<"max_pool2d_backward">),
      pooling_op("avg_pool2d", {"x"}, false, avg_pool, avg_pool, pooling_gradient<"avg_pool2d_backward">),
      pooling_op("avg_pool2d_backward", {"cotangent", "x"}, true, avg_pool_backward, avg_pool_backward,
                 [](const Backward& b) -> Tensors { return {op<"avg_pool2d">({b.grad()}, b.attrs)}; }),
  };
}

}  // namespace tapegrad
