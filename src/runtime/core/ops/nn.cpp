#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/ops/reduction.h"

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
    return y <= 0 ? 0 : x;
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

// Saved functions may hold these two, which take an activation's slope from its result `y`.
struct TanhBackward {
  auto operator()(auto x, auto y) const { return x * ((1 - y) * (1 + y)); }
};

Tensors tanh_backward_gradient(const Backward& b) {
  const Tensor& y = b.inputs[1];
  return {partial(b, 0, [&] { return op<"tanh_backward">({b.grad(), y}); }),
          partial(b, 1, [&] { return b.grad() * b.x() * y * scalar_like(-2, y); })};
}

struct SigmoidBackward {
  auto operator()(auto x, auto y) const { return x * (y * (1 - y)); }
};

Tensors sigmoid_backward_gradient(const Backward& b) {
  const Tensor& y = b.inputs[1];
  return {partial(b, 0, [&] { return op<"sigmoid_backward">({b.grad(), y}); }),
          partial(b, 1, [&] { return b.grad() * b.x() * (1.0 - (y + y)); })};
}

}  // namespace

std::vector<Op> nn_ops() {
  return {
      unary_op<Relu, kNumbers>("relu", Promotion::common, relu_gradient),
      binary_op<ReluBackward, kFloats>("relu_backward", Promotion::floating, relu_backward_gradient),
      bias_add_op(),
      sum_to_channels_op(),
      binary_op<TanhBackward, kFloats>("tanh_backward", Promotion::floating, tanh_backward_gradient),
      binary_op<SigmoidBackward, kFloats>("sigmoid_backward", Promotion::floating, sigmoid_backward_gradient),
  };
}

}  // namespace tapegrad
