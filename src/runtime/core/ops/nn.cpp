#include <cmath>

#include "core/eigen/kernels.h"
#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/ops/reduce.h"

namespace tapegrad {
namespace {

struct Relu {
  template <class T>
  T operator()(T x) const {
    return x <= 0 ? 0 : x;
  }
};

Tensors relu_gradient(const Backward& b) { return {op<"relu_backward">({b.grad(), b.result()})}; }

struct ReluBackward {
  template <class T>
  T operator()(T x, T y) const {
    return y > 0 ? x : 0;
  }
};

Tensors relu_backward_gradient(const Backward& b) {
  return {partial(b, 0, [&] { return op<"relu_backward">({b.grad(), b.inputs[1]}); })};
}

AttrSchema data_format() { return {"data_format", AttrType::string, std::string("NHWC"), {"NHWC", "NCHW"}}; }
bool channels_last(const Attrs& attrs) { return attrs.get<std::string>("data_format") == "NHWC"; }
size_t channel_axis(const Shape& shape, const Attrs& attrs) { return channels_last(attrs) ? shape.rank() - 1 : 1; }

int64_t channels(const Arg& x, const Attrs& attrs) {
  require_kinds(x, kArithmetic);
  require_rank_at_least(x, channels_last(attrs) ? 1 : 2, "x");
  return x.shape().ranked ? x.shape()[channel_axis(x.shape(), attrs)] : kUnknown;
}

Op bias_add_op() {
  return {
      .name = "bias_add",
      .inputs = {"x", "bias"},
      .attrs = {data_format()},
      .promotion = Promotion::common,
      .shape =
          [](Args in, const Attrs& attrs) {
            require_shape(in[1], {{channels(in[0], attrs)}}, "the bias");
            Shape shape = in[0].shape();
            if (shape.ranked && in[1].shape().ranked) {
              int64_t& length = shape.dims[channel_axis(shape, attrs)];
              length = std::max(length, in[1].shape()[0]);
            }
            return one_spec(in[0].dtype(), shape);
          },
      .kernel =
          [](Args in, Args out, const Attrs& attrs) {
            Spec column = *in[1].spec;
            while (column.shape.rank() + 1 < in[0].shape().rank()) column.shape.dims.push_back(1);
            run_loop(loop_of<std::plus<>, kArithmetic, 2>(in, attrs), ArgList{in[0], {&column, in[1].data}}, out[0]);
          },
      .loop =
          [](Args in, const Attrs& attrs) {
            return channels_last(attrs) ? loop_of<std::plus<>, kArithmetic, 2>(in, attrs) : nullptr;
          },
      .gradient = [](const Backward& b) -> Tensors {
        return {b.grad(), b.needs[1] ? op<"sum_to_channels">({b.grad()}, b.attrs) : Tensor()};
      },
  };
}

Op sum_to_channels_op() {
  return {
      .name = "sum_to_channels",
      .inputs = {"x"},
      .attrs = {data_format()},
      .shape = [](Args in, const Attrs& attrs) { return one_spec(in[0].dtype(), {{channels(in[0], attrs)}}); },
      .kernel =
          [](Args in, Args out, const Attrs& attrs) {
            const Shape& shape = in[0].shape();
            sum_axes(in[0], (uint64_t{1} << shape.rank()) - 1 - (uint64_t{1} << channel_axis(shape, attrs)), out[0]);
          },
      .gradient = [](const Backward& b) -> Tensors {
        return {op<"bias_add">({op<"zeros_like">({b.x()}), b.grad()}, b.attrs)};
      },
  };
}

// What softmax, log_softmax and cross-entropy share. Subtracting each lane's maximum keeps exp in range.
template <class T>
struct Exponentials {
  Exponentials(const Arg& x, size_t axis)
      : split(x.shape(), axis),
        memory(new T[2 * x.size() + x.size() / split.length]),
        shifted(memory.get()),
        values(shifted + x.size()),
        sums(values + x.size()) {
    const T* logits = x.as<T>();
    reduce<Maximum>(logits);
    for_each([&](int64_t i, T largest) { shifted[i] = logits[i] - largest; });
    const void* in = shifted;
    math_loop(MathFunction::exp, x.dtype())(x.size(), &in, values);
    reduce<std::plus<>>(values);
  }

  template <class F>
  void reduce(const T* x) {
    reduce_blocks<F>(x, split.outer, split.length, split.inner, sums);
  }

  void take_logs_of_sums() {
    for (T& total : std::span(sums, split.outer * split.inner)) total = std::log(total);
  }

  // Visits each element's index with its lane's entry in `sums`.
  void for_each(auto&& visit) const {
    const auto [outer, length, inner] = split;
    for (int64_t i = 0; i < outer; ++i) {
      if (inner == 1) {
        const T total = sums[i];
        for (int64_t j = 0; j < length; ++j) visit(i * length + j, total);
        continue;
      }
      for (int64_t j = 0; j < length; ++j) {
        for (int64_t k = 0; k < inner; ++k) visit((i * length + j) * inner + k, sums[i * inner + k]);
      }
    }
  }

  AxisSplit split;
  std::unique_ptr<T[]> memory;
  T *shifted, *values, *sums;
};

template <bool logarithm>
void softmax_kernel(Args in, Args out, const Attrs& attrs) {
  visit_float(in[0].dtype(), [&]<class T>(T) {
    Exponentials<T> e(in[0], resolve_axis(attrs.get<int64_t>("axis"), in[0].shape().rank()));
    T* result = out[0].as<T>();
    if (logarithm) e.take_logs_of_sums();
    e.for_each([&](int64_t i, T total) { result[i] = logarithm ? e.shifted[i] - total : e.values[i] / total; });
  });
}

Tensor sum_along(const Tensor& x, const Attrs& attrs) { return sum(x, Dims{attrs.get<int64_t>("axis")}, true); }

Tensors softmax_gradient(const Backward& b) {
  return {b.result() * (b.grad() - sum_along(b.grad() * b.result(), b.attrs))};
}

Tensors log_softmax_gradient(const Backward& b) {
  return {b.grad() - op<"exp">({b.result()}) * sum_along(b.grad(), b.attrs)};
}

Op softmax_op(const char* name, Kernel kernel, PlainRule gradient) {
  return {.name = name,
          .inputs = {"logits"},
          .attrs = {{"axis", AttrType::integer, int64_t{-1}}},
          .promotion = Promotion::floating,
          .shape =
              [](Args in, const Attrs& attrs) {
                require_float(in[0]);
                if (in[0].shape().ranked) resolve_axis(attrs.get<int64_t>("axis"), in[0].shape().rank());
                return Specs{*in[0].spec};
              },
          .kernel = std::move(kernel),
          .gradient = gradient};
}

void check_label_shape(const Arg& logits, const Arg& labels) {
  require_float(logits);
  require_rank_at_least(logits, 1, "the logits");
  require_indices(labels, "the labels");
  if (!logits.shape().ranked) return;
  Shape batch = logits.shape();
  batch.dims.pop_back();
  require_shape(labels, batch, "the labels");
}

// Visits each row with the position of its label among all the logits.
void for_each_label(const Arg& labels, int64_t classes, auto&& visit) {
  visit_integer(labels.dtype(), [&]<class I>(I) {
    for (int64_t row = 0, rows = labels.size(); row < rows; ++row) {
      const int64_t label = labels.as<I>()[row];
      if (label < 0 || label >= classes) {
        fail(Fault::index, "label ", label, " at position ", row, " is out of range for ", classes, " classes");
      }
      visit(row, row * classes + label);
    }
  });
}

void cross_entropy_kernel(Args in, Args out, const Attrs&) {
  const int64_t classes = in[0].shape().dims.back();
  if (in[0].size() == 0) return for_each_label(in[1], classes, [](int64_t, int64_t) {});
  visit_float(in[0].dtype(), [&]<class T>(T) {
    Exponentials<T> e(in[0], in[0].shape().rank() - 1);
    e.take_logs_of_sums();
    for_each_label(in[1], classes, [&](int64_t row, int64_t i) { out[0].as<T>()[row] = e.sums[row] - e.shifted[i]; });
  });
}

Op cross_entropy_op() {
  return {
      .name = "sparse_softmax_cross_entropy",
      .inputs = {"logits", "labels"},
      .shape =
          [](Args in, const Attrs&) {
            check_label_shape(in[0], in[1]);
            Shape batch = in[0].shape();
            if (batch.ranked) batch.dims.pop_back();
            return one_spec(in[0].dtype(), merge(batch, in[1].shape()));
          },
      .kernel = cross_entropy_kernel,
      .checks_values = true,
      .gradient = [](const Backward& b) -> Tensors {
        const Tensor probabilities = op<"softmax">({b.x()}, {{"axis", int64_t{-1}}});
        return {expand_dims(b.grad(), {-1}) * (probabilities - op<"one_hot_like">({b.inputs[1], b.x()}))};
      },
  };
}

Op one_hot_like_op() {
  return {
      .name = "one_hot_like",
      .inputs = {"labels", "like"},
      .first_shape_only = 1,
      .shape =
          [](Args in, const Attrs&) {
            check_label_shape(in[1], in[0]);
            return Specs{*in[1].spec};
          },
      .kernel =
          [](Args in, Args out, const Attrs&) {
            visit_float(out[0].dtype(), [&]<class T>(T) {
              std::fill_n(out[0].as<T>(), out[0].size(), 0);
              for_each_label(in[0], out[0].shape().dims.back(), [&](int64_t, int64_t i) { out[0].as<T>()[i] = 1; });
            });
          },
      .checks_values = true,
      .differentiable = false,
  };
}

}  // namespace

std::vector<Op> nn_ops() {
  return {
      unary_op<Relu, kNumbers>("relu", Promotion::common, relu_gradient),
      binary_op<ReluBackward, kFloats>("relu_backward", Promotion::floating, relu_backward_gradient),
      bias_add_op(),
      sum_to_channels_op(),
      softmax_op("softmax", softmax_kernel<false>, softmax_gradient),
      softmax_op("log_softmax", softmax_kernel<true>, log_softmax_gradient),
      cross_entropy_op(),
      one_hot_like_op(),
  };
}

}  // namespace tapegrad
