// What other families use of reductions and scans.
#pragma once

#include "core/op.h"

namespace tapegrad {

// Sums over the axes whose bits are set in `mask`.
void sum_axes(const Arg& x, uint64_t mask, const Arg& result);

// For each element, the product of the others along the axis. It is written in ops, and does not divide.
Tensor product_of_others(const Tensor& x, int64_t axis);

}  // namespace tapegrad
