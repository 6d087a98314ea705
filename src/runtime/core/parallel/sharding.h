// Keeps a program on split tensors equal to the same program on whole ones. An op runs on each component where that
// gives the components of its result; otherwise its operands are first brought together.
#pragma once

#include "core/execute.h"

namespace tapegrad {

// Applies the op to each component, whatever those stand for.
using ApplyToComponents = Tensors (*)(const Call& call, TensorSpan inputs);
// For inputs that are promoted, and of which some are packed.
Tensors apply_sharded(const Call& call, TensorSpan inputs, ApplyToComponents apply);

// The same components as a new tensor.
Tensor with_sharding(const Tensor& tensor, Sharding sharding);
// The ordinary tensor that a split or a partial one stands for. Any other is returned as it is.
Tensor gathered(const Tensor& tensor);
// A value that every device has, as equal terms of a sum across them.
Tensor as_partial(const Tensor& shared, int devices);
// `x`, made partial if it is shared and is to take the place of `other`, which is partial.
Tensor sharded_like(const Tensor& x, const Tensor& other);
// For a value that is one or the other.
Sharding either(Sharding a, Sharding b);
bool is_sharded(const Tensor& tensor);

// What users are told. No device knows the length of the axis that is split, so that none is taken for the batch's.
Shape public_shape(const Tensor& tensor);

// Where the backward pass starts from, given the user's cotangent. Null, in both, stands for ones.
Tensor seed_for(const Tensor& target, const Tensor& cotangent, TensorSpan sources);

}  // namespace tapegrad
