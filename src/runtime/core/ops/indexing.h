// NumPy's conveniences that are several ops each.
#pragma once

#include "core/op.h"

namespace tapegrad {

using Subscript = std::variant<IndexItem, Tensor>;

// `x[parts]`, by NumPy's rules. A tensor among the parts holds indices or is a mask.
Tensor subscript(const Tensor& x, std::span<const Subscript> parts);

// Joins tensors of one shape along a new axis.
Tensor stack(TensorSpan parts, int64_t axis = 0);

}  // namespace tapegrad
