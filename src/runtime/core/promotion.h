// NumPy's rules for mixing dtypes, Python scalars included.
#pragma once

#include "core/op.h"

namespace tapegrad {

// Gives a weak tensor the dtype, unless that is of a lower kind, as an integer is beside a float.
Tensor adopt_dtype(const Tensor& tensor, DType dtype);

bool needs_promotion(const Op& op, TensorSpan inputs);
// Casts with ops, so that each gradient comes back in its input's own dtype.
Tensors promote(const Op& op, TensorSpan inputs);

}  // namespace tapegrad
