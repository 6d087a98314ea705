// Packed tensors, which have a component on each of several devices. An op runs on every device, and there an
// ordinary tensor stands for itself; only `pack` and `unpack` move values between devices.
#pragma once

#include "core/engines/engine.h"

namespace tapegrad {

inline constexpr int kMostDevices = 255;

Tensor pack(TensorSpan components);
Tensors unpack(const Tensor& tensor, int devices, bool equal_shapes = false);
// An ordinary tensor. The components are added in order, so the result never depends on timing.
Tensor sum_across(const Tensor& tensor, int devices);

Tensor move_gradient(const Tensor& gradient, const Tensor& like);
// The gradient of an ordinary tensor that every device has used is the sum of theirs.
inline Tensor place_like(Tensor gradient, const Tensor& like) {
  return gradient.devices() == like.devices() ? std::move(gradient) : move_gradient(gradient, like);
}

// As `Tensor::devices`, for each result of this call. Rejects inputs that do not go together.
Values result_devices(const Call& call, TensorSpan inputs, size_t results);
// As `execute`, for packed inputs and for ops that move values between devices.
Tensors execute_in_parallel(const Call& call, TensorSpan inputs);
// Calls `run` on each device with its components of the inputs, or just once if none is packed.
Tensors map_devices(TensorSpan inputs, const std::function<Tensors(TensorSpan)>& run);

// As `Engine::compile`, but the result takes packed inputs too.
std::unique_ptr<const Executable> compile_for_devices(const Engine& engine, const Graph& graph);

}  // namespace tapegrad
