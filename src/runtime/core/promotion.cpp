#include "core/promotion.h"

#include "core/ops/ops.h"

namespace tapegrad {
namespace {

DType common(DType a, DType b) {
  if (is_complex(a) || is_complex(b)) return complex_dtype(common(real_dtype(a), real_dtype(b)));
  // float32 cannot hold every int32.
  if ((kind_of(a) | kind_of(b)) == kNumbers) return DType::float64;
  return std::max(a, b);
}

DType with_scalar(DType strong, DType weak) {
  if (kind_of(weak) <= kind_of(strong)) return strong;
  return is_float(strong) ? complex_dtype(strong) : weak;
}

DType adjust(Promotion promotion, DType dtype) {
  if (is_inexact(dtype)) return dtype;
  return promotion == Promotion::floating ? DType::float64 : promotion == Promotion::widening ? DType::int64 : dtype;
}

Tensor convert_literal(const Tensor& literal, DType dtype) {
  return visit_dtype(literal.dtype(), [&]<class T>(T) {
    const T value = *static_cast<const T*>(literal.data());
    if constexpr (std::is_same_v<T, int64_t>) {
      if (dtype == DType::int32 && !std::in_range<int32_t>(value)) fail(Fault::overflow, value, " does not fit int32");
    }
    Tensor result = Tensor::literal(value, dtype);
    result.set_stamp(literal.stamp());
    return result;
  });
}

}  // namespace

Tensor adopt_dtype(const Tensor& tensor, DType dtype) {
  if (!tensor.is_weak() || tensor.dtype() == dtype || kind_of(tensor.dtype()) > kind_of(dtype)) return tensor;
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
  const DType dtype = adjust(op.promotion, with_scalar(strong, weak));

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
