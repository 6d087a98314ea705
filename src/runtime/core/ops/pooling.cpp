// Pooling over the height and width of images. Padding counts for nothing: neither as a maximum nor in an average.
#include <limits>

#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/ops/windows.h"
#include "core/simd/vector.h"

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

// One window, over as many channels as a vector holds, or over one. That is kept in a vector too, so that choosing
// between two values is never a branch.
template <class T, bool wide>
struct Pool {
  using V = simd::Vector<T, wide ? simd::kVectorBytes : 16>;
  // `pooled` is the offset of its first channel in the pooled images.
  int64_t pooled, corner, rows, columns, row_step, column_step;

  TAPEGRAD_INLINE static V load(const T* x) { return wide ? simd::load_as<V>(x) : simd::splat<V>(*x); }
  TAPEGRAD_INLINE static void store(T* to, V x) { wide ? simd::store(to, x) : void(*to = x[0]); }
  TAPEGRAD_INLINE static void add(T* to, V x) { store(to, load(to) + x); }

  // Calls `visit` with the offset of each pixel in the images.
  TAPEGRAD_INLINE void for_each(auto&& visit) const {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0, at = corner + i * row_step; j < columns; ++j, at += column_step) visit(at);
    }
  }

  TAPEGRAD_INLINE V maxima(const T* x) const {
    V most = simd::splat<V>(-std::numeric_limits<T>::infinity());
    decltype(most != most) nans{};
    for_each([&](int64_t at) {
      const V value = load(x + at);
      most = value > most ? value : most;
      // Apart, so that each maximum waits for one instruction only.
      nans |= value != value;
    });
    return nans ? simd::splat<V>(std::numeric_limits<T>::quiet_NaN()) : most;
  }

  // Ties share evenly, as for `max`. A window that holds a NaN has no maximum, and a share of NaN for every element.
  TAPEGRAD_INLINE V share(const T* x, V most) const {
    V ties{};
    for_each([&](int64_t at) { ties += load(x + at) == most ? V{} + 1 : V{}; });
    return most == most ? 1 / ties : most;
  }

  // Row by row, since whole images are pooled too, and one long sum would lose digits.
  TAPEGRAD_INLINE V sums(const T* x) const {
    V total{};
    for (int64_t i = 0; i < rows; ++i) {
      V row{};
      for (int64_t j = 0; j < columns; ++j) row += load(x + corner + i * row_step + j * column_step);
      total += row;
    }
    return total;
  }
};

template <class T>
[[gnu::flatten]] void for_each_pool(const Windows w, auto visit) {
  constexpr int64_t kStep = simd::kWidth<T>;
  const int64_t depth = w.channels, row_step = w.columns.length * depth;
  for (int64_t image = 0, pooled = 0; image < w.batch; ++image) {
    for (int64_t i = 0; i < w.rows.count; ++i) {
      const int64_t top = w.rows.first(i), rows = w.rows.end(i) - top;
      for (int64_t j = 0; j < w.columns.count; ++j, pooled += depth) {
        const int64_t left = w.columns.first(j), columns = w.columns.end(j) - left;
        const int64_t corner = (image * w.rows.length + top) * row_step + left * depth;
        int64_t c = 0;
        for (; c + kStep <= depth; c += kStep)
          visit(Pool<T, true>{pooled + c, corner + c, rows, columns, row_step, depth});
        for (; c < depth; ++c) visit(Pool<T, false>{pooled + c, corner + c, rows, columns, row_step, depth});
      }
    }
  }
}

template <class T>
void max_pool(const Windows& w, Args in, T* result) {
  for_each_pool<T>(w,
                   [=, x = in[0].as<const T>()](const auto pool) { pool.store(result + pool.pooled, pool.maxima(x)); });
}

template <class T>
void max_pool_backward(const Windows& w, Args in, T* result) {
  for_each_pool<T>(w, [=, g = in[0].as<const T>(), x = in[1].as<const T>()]<class P>(const P pool) {
    const typename P::V most = pool.maxima(x), part = pool.share(x, most) * P::load(g + pool.pooled), none{};
    pool.for_each([&](int64_t at) { P::add(result + at, P::load(x + at) < most ? none : part); });
  });
}

template <class T>
void max_pool_select(const Windows& w, Args in, T* result) {
  for_each_pool<T>(w, [=, h = in[0].as<const T>(), x = in[1].as<const T>()]<class P>(const P pool) {
    typename P::V most = pool.maxima(x), total{}, none{};
    pool.for_each([&](int64_t at) { total += P::load(x + at) < most ? none : P::load(h + at); });
    P::store(result + pool.pooled, total * pool.share(x, most));
  });
}

template <class T>
void avg_pool(const Windows& w, Args in, T* result) {
  for_each_pool<T>(w, [=, x = in[0].as<const T>()](const auto pool) {
    pool.store(result + pool.pooled, pool.sums(x) / static_cast<T>(pool.rows * pool.columns));
  });
}

template <class T>
void avg_pool_backward(const Windows& w, Args in, T* result) {
  for_each_pool<T>(w, [=, g = in[0].as<const T>()]<class P>(const P pool) {
    const typename P::V part = P::load(g + pool.pooled) / static_cast<T>(pool.rows * pool.columns);
    pool.for_each([&](int64_t at) { P::add(result + at, part); });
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
