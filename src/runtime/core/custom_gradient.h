#pragma once

#include "core/reads.h"

namespace tapegrad {

// Takes one cotangent per result, and gives one gradient, or null, per argument.
using CustomRule = std::function<Tensors(TensorSpan cotangents)>;

// The function must get its arguments through this, so that tapes can tell them from what it closes over.
Tensor fresh_argument(const Tensor& argument);

// Returns `results` again, differentiated by `rule` instead of through the ops that made them from `arguments`.
// Those ops stay on the tapes, so a rule that reuses their values has the right higher derivatives. Where it reuses
// a result, it gets the one that this returns, which the rule itself differentiates. `reads` are the function's, and
// `stamp` is that of the floats that it may have used beside its arguments.
Tensors with_custom_gradient(TensorSpan arguments, TensorSpan results, CustomRule rule, std::string_view name,
                             Reads reads, uint64_t stamp);

// Its inputs are the results and then the arguments.
const Op& custom_gradient_op();
const Reads& reads_of_function(const Attrs& attrs);

}  // namespace tapegrad
