#include "core/promotion.h"

#include "core/ops/ops.h"

namespace tapegrad {
namespace {

int kind(DType dtype) { return is_float(dtype) ? 2 : is_integer(dtype) ? 1 : 0; }

DType common(DType a, DType b) {
  // float32 cannot hold every int32.
  if (kind(a) + kind(b) == 3) return DType::float64;
  return std::max(a, b);
}

DType adjust(Promotion promotion, DType dtype) {
  if (is_float(dtype)) return dtype;
  return promotion == Promotion::floating ? DType::float64 : promotion == Promotion::widening ? DType::int64 : dtype;
}

Tensor convert_literal(const Tensor& literal, DType dtype) {
  return visit_dtype(literal.dtype(), [&]<class T>(T) {
    const T value = *static_cast<const T*>(literal.data());
    if constexpr (std::is_same_v<T, int64_t>) {
      if (dtype == DType::int32 && !std::in_range<int32_t>(value)) fail(Fault::overflow, value, " does not fit int32");
    }
    return Tensor::literal(value, dtype);
  });
}

}  // namespace

Tensor adopt_dtype(const Tensor& tensor, DType dtype) {
  if (!tensor.is_weak() || tensor.dtype() == dtype || kind(tensor.dtype()) > kind(dtype)) return tensor;
  const bool needs_op = tensor.is_traced() || Context::current().is_recording(tensor);
  return needs_op ? cast(tensor, dtype) : convert_literal(tensor, dtype);
}

bool needs_promotion(const Op& op, TensorSpan inputs) {
  if (op.promotion == Promotion::none || inputs.size() <= op.first_promoted) return false;
  const DType dtype = adjust(op.promotion, inputs.back().dtype());
  return std::ranges::any_of(inputs.subspan(op.first_promoted), [&](const Tensor& x) { return x.dtype() != dtype; });
}

Tensors promote(const Op& op, TensorSpan inputs) {
  DType strong = DType::boolean, weak = DType::boolean;
  for (const Tensor& input : inputs.subspan(op.first_promoted)) {
    DType& side = input.is_weak() ? weak : strong;
    side = common(side, input.dtype());
  }
  const DType dtype = adjust(op.promotion, kind(weak) > kind(strong) ? weak : strong);

  Tensors promoted;
  for (const Tensor& input : inputs) {
    if (promoted.size() < op.first_promoted || input.dtype() == dtype) {
      promoted.push_back(input);
    } else {
      promoted.push_back(input.is_weak() ? adopt_dtype(input, dtype) : cast(input, dtype));
    }
  }
  return promoted;
}

}  // namespace tapegrad
