#include "core/parallel/parallel.h"

#include "core/ops/ops.h"
#include "core/parallel/workers.h"
#include "core/profiler.h"

namespace tapegrad {
namespace {

int devices_in(const Attrs& attrs) { return static_cast<int>(attrs.get<int64_t>("devices")); }

void check_device_count(int64_t count) {
  if (count < 1 || count > kMostDevices)
    fail(Fault::value, "there can be 1 to ", kMostDevices, " devices, not ", count);
}

int common_devices(TensorSpan tensors) {
  int devices = 0;
  for (const Tensor& tensor : tensors) {
    if (devices && tensor.devices() && tensor.devices() != devices) {
      fail(Fault::value, "tensors that are packed for ", devices, " and for ", tensor.devices(), " devices do not mix");
    }
    devices = std::max(devices, tensor.devices());
  }
  return devices;
}

Specs pack_shape(Args in, const Attrs&) {
  check_device_count(in.size());
  Spec spec = *in[0].spec;
  for (size_t i = 1; i < in.size(); ++i) {
    if (in[i].dtype() != spec.dtype) {
      fail(Fault::type, "the components must have one dtype, but number 0 is ", spec.dtype, " and number ", i, " is ",
           in[i].dtype());
    }
    spec.shape = generalize(spec.shape, in[i].shape());
  }
  return {spec};
}

const Op& pack_op() {
  static const Op& op = *keep_op({
      .name = "pack",
      .inputs = {"components"},
      .variadic = true,
      .attrs = {{"devices", AttrType::integer}},
      .shape = pack_shape,
      .across = [](TensorSpan inputs, const Attrs&) -> Tensors {
        std::vector<Tensor> components;
        for (const Tensor& input : inputs) components.push_back(input.view(input.spec()));
        return {Tensor::packed(std::move(components))};
      },
      .place =
          [](TensorSpan inputs, const Attrs& attrs, size_t) {
            if (std::ranges::any_of(inputs, &Tensor::devices)) fail(Fault::type, "a component cannot be packed itself");
            return devices_in(attrs);
          },
      .gradient =
          [](const Backward& b) {
            Tensors parts = unpack(b.grad(), devices_in(b.attrs));
            for (size_t i = 0; i < parts.size(); ++i) parts[i] = reshape_like(parts[i], b.inputs[i]);
            return parts;
          },
  });
  return op;
}

Tensors unpack_components(TensorSpan inputs, const Attrs& attrs) {
  Tensors components;
  for (int i = 0; i < inputs[0].devices(); ++i) {
    const Tensor& component = inputs[0].on_device(i);
    if (i > 0 && attrs.get<bool>("equal_shapes") && component.shape() != components[0].shape()) {
      fail(Fault::value, "a sum across devices needs one shape, but component 0 is ", components[0].spec(),
           " and component ", i, " is ", component.spec());
    }
    components.push_back(component.view(component.spec()));
  }
  return components;
}

const Op& unpack_op() {
  static const Op& op = *keep_op({
      .name = "unpack",
      .inputs = {"x"},
      .attrs = {{"devices", AttrType::integer}, {"equal_shapes", AttrType::boolean}},
      .shape = [](Args in, const Attrs& attrs) { return Specs(devices_in(attrs), *in[0].spec); },
      .across = unpack_components,
      .place =
          [](TensorSpan inputs, const Attrs& attrs, size_t) {
            const int devices = inputs[0].devices();
            if (!devices) fail(Fault::type, "the tensor is not packed");
            if (devices != devices_in(attrs)) {
              fail(Fault::value, "the tensor is packed for ", devices, " devices, not ", devices_in(attrs));
            }
            return 0;
          },
      .gradient = [](const Backward& b) -> Tensors { return {pack(cotangents_or_zeros(b))}; },
  });
  return op;
}

}  // namespace

Tensor pack(TensorSpan components) {
  return apply_op(pack_op(), components, {{"devices", static_cast<int64_t>(components.size())}})[0];
}

Tensors unpack(const Tensor& tensor, int devices, bool equal_shapes) {
  check_device_count(devices);
  return apply_op(unpack_op(), {&tensor, 1}, {{"devices", int64_t{devices}}, {"equal_shapes", equal_shapes}});
}

Tensor sum_across(const Tensor& tensor, int devices) {
  const Tensors components = unpack(tensor, devices, true);
  Tensor total = components[0];
  for (const Tensor& component : TensorSpan(components).subspan(1)) total = total + component;
  return total;
}

Tensor move_gradient(const Tensor& gradient, const Tensor& like) {
  if (!like.devices()) return reshape_like(sum_across(gradient, gradient.devices()), like);
  return reshape_like(
      gradient.devices() ? pack(unpack(gradient, like.devices())) : pack(Tensors(like.devices(), gradient)), like);
}

Values result_devices(const Call& call, TensorSpan inputs, size_t results) {
  try {
    if (!call.op.place) return Values(results, common_devices(inputs));
    Values devices;
    for (size_t i = 0; i < results; ++i) devices.push_back(call.op.place(inputs, call.attrs, i));
    return devices;
  } catch (const Error& error) {
    blame(call, args_of(inputs), error);
  }
}

Tensors map_devices(TensorSpan inputs, const std::function<Tensors(TensorSpan)>& run) {
  const int devices = common_devices(inputs);
  if (!devices) return run(inputs);
  std::vector<Tensors> results(devices);
  run_on_devices(devices, [&](int device) {
    Tensors components;
    for (const Tensor& input : inputs) components.push_back(input.on_device(device));
    results[device] = run(components);
  });
  Tensors outputs;
  for (size_t i = 0; i < results[0].size(); ++i) {
    std::vector<Tensor> components;
    for (const Tensors& result : results) components.push_back(result[i]);
    if (std::ranges::count(components, components[0].dtype(), &Tensor::dtype) != devices) {
      fail(Fault::type, "result ", i, " has different dtypes on different devices");
    }
    outputs.push_back(Tensor::packed(std::move(components)));
  }
  return outputs;
}

Tensors execute_in_parallel(const Call& call, TensorSpan inputs) {
  if (!call.op.across) {
    result_devices(call, inputs, 0);
    return map_devices(inputs, [&](TensorSpan components) { return execute(call, components); });
  }
  const Span span("op", call.op.name, call.name);
  result_devices(call, inputs, infer(call, args_of(inputs)).size());
  call.op.runs->add(1);
  try {
    return call.op.across(inputs, call.attrs);
  } catch (const Error& error) {
    if (call.op.children) throw;
    blame(call, args_of(inputs), error);
  }
}

}  // namespace tapegrad
