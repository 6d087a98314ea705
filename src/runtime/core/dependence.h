// Whether a value is computed from another by differentiable ops, even through calls, branches and loops.
#pragma once

#include "core/graph.h"

namespace tapegrad {

// `maybe` turns on which branch runs, or on how often a loop does.
enum class Depends : uint8_t { no, maybe, yes };
using Dependences = SmallVector<Depends, 4>;

// Those of an op's results, given those of its inputs.
Dependences dependences(const Op& op, const Attrs& attrs, std::span<const Depends> inputs, size_t results);

// Whether a child graph of the node may give a variable a value that does not come from the one before.
bool overwrites_within(const Op& op, const Attrs& attrs);

}  // namespace tapegrad
