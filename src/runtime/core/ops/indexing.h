// NumPy's conveniences that are several ops each.
#pragma once

#include "core/op.h"

namespace tapegrad {

using Subscript = std::variant<IndexItem, Tensor>;

// `x[parts]`, where at most one part is an array of indices.
Tensor subscript(const Tensor& x, std::span<const Subscript> parts);

// Joins tensors of one shape along a new first axis.
Tensor stack(TensorSpan parts);

}  // namespace tapegrad
