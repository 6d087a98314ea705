// softmax, log_softmax and cross-entropy. Their slopes are ops of their own, since a formula in plain ops would cancel
// to nothing where one class has nearly all the probability.
#include "core/ops/elementwise.h"
#include "core/ops/families.h"

namespace tapegrad {
namespace {

template <LaneFunction function>
void lane_kernel(Args in, Args out, const Attrs& attrs) {
  const AxisSplit split(in[0].shape(), resolve_axis(attrs.get<int64_t>("axis"), in[0].shape().rank()));
  map_lanes(function, in[0].dtype(), split, in[0].data, in.size() > 1 ? in[1].data : nullptr, out[0].data);
}

Op lane_op(const char* name, std::vector<std::string> inputs, Kernel kernel, PlainRule gradient) {
  return {.name = name,
          .inputs = std::move(inputs),
          .attrs = {{"axis", AttrType::integer, int64_t{-1}}},
          .promotion = Promotion::floating,
          .shape =
              [](Args in, const Attrs& attrs) {
                require_float(in[0]);
                require_shape(in.back(), in[0].shape(), "y");
                if (in[0].shape().ranked) resolve_axis(attrs.get<int64_t>("axis"), in[0].shape().rank());
                return Specs{*in[0].spec};
              },
          .kernel = std::move(kernel),
          .gradient = gradient};
}

Tensor sum_along(const Tensor& x, const Attrs& attrs) { return sum(x, Dims{attrs.get<int64_t>("axis")}, true); }

Tensors softmax_gradient(const Backward& b) { return {op<"softmax_backward">({b.grad(), b.result()}, b.attrs)}; }
Tensors log_softmax_gradient(const Backward& b) {
  return {op<"log_softmax_backward">({b.grad(), b.result()}, b.attrs)};
}

// Of y (x - mean), where y weighs the mean of x.
Tensors softmax_backward_gradient(const Backward& b) {
  const Tensor& y = b.inputs[1];
  const auto centred = [&](const Tensor& x) { return x - sum_along(x * y, b.attrs) / sum_along(y, b.attrs); };
  // The second time finds what the first rounded off.
  return {b.needs[0] ? op<"softmax_backward">({b.grad(), y}, b.attrs) : Tensor(),
          b.needs[1] ? centred(centred(b.grad())) * centred(centred(b.x())) : Tensor()};
}

// Of x - exp(y) sum(x).
Tensors log_softmax_backward_gradient(const Backward& b) {
  const Tensor weighed = b.grad() * op<"exp">({b.inputs[1]});
  return {b.needs[0] ? b.grad() - sum_along(weighed, b.attrs) : Tensor(),
          b.needs[1] ? -weighed * sum_along(b.x(), b.attrs) : Tensor()};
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

AxisSplit rows_of(const Arg& logits) { return {logits.shape(), logits.shape().rank() - 1}; }

void cross_entropy_kernel(Args in, Args out, const Attrs&) {
  const Tensor logs = Tensor::scratch(in[0].spec->bytes());
  if (in[0].size() > 0)
    map_lanes(LaneFunction::log_softmax, in[0].dtype(), rows_of(in[0]), in[0].data, nullptr, logs.data());
  visit_float(in[0].dtype(), [&]<class T>(T) {
    for_each_label(in[1], in[0].shape().dims.back(),
                   [&](int64_t row, int64_t i) { out[0].as<T>()[row] = 0 - static_cast<const T*>(logs.data())[i]; });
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
        return {expand_dims(b.grad(), {-1}) * op<"cross_entropy_slope">({b.x(), b.inputs[1]})};
      },
  };
}

void cross_entropy_slope_kernel(Args in, Args out, const Attrs&) {
  const int64_t classes = in[0].shape().dims.back();
  if (in[0].size() > 0)
    map_lanes(LaneFunction::softmax, in[0].dtype(), rows_of(in[0]), in[0].data, nullptr, out[0].data);
  visit_float(in[0].dtype(), [&]<class T>(T) {
    T* const slopes = out[0].as<T>();
    for_each_label(in[1], classes, [&](int64_t row, int64_t i) {
      T others = 1 - std::exchange(slopes[i], 0);
      if (others < T(0.25)) reduce_lanes(Reduction::sum, kDTypeOf<T>, {1, classes, 1}, slopes + row * classes, &others);
      slopes[i] = 0 - others;
    });
  });
}

// The probabilities, less one at each label.
Op cross_entropy_slope_op() {
  return {
      .name = "cross_entropy_slope",
      .inputs = {"logits", "labels"},
      .shape =
          [](Args in, const Attrs&) {
            check_label_shape(in[0], in[1]);
            return Specs{*in[0].spec};
          },
      .kernel = cross_entropy_slope_kernel,
      .checks_values = true,
      .gradient = [](const Backward& b) -> Tensors {
        const Attrs last{{"axis", int64_t{-1}}};
        return {op<"softmax_backward">({b.grad(), op<"softmax">({b.x()}, last)}, last)};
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

std::vector<Op> softmax_ops() {
  using F = LaneFunction;
  return {
      lane_op("softmax", {"logits"}, lane_kernel<F::softmax>, softmax_gradient),
      lane_op("log_softmax", {"logits"}, lane_kernel<F::log_softmax>, log_softmax_gradient),
      lane_op("softmax_backward", {"x", "y"}, lane_kernel<F::softmax_backward>, softmax_backward_gradient),
      lane_op("log_softmax_backward", {"x", "y"}, lane_kernel<F::log_softmax_backward>, log_softmax_backward_gradient),
      cross_entropy_op(),
      cross_entropy_slope_op(),
      one_hot_like_op(),
  };
}

}  // namespace tapegrad
