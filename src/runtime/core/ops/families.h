#pragma once

#include "core/op.h"

namespace tapegrad {

std::vector<Op> arithmetic_ops();
std::vector<Op> math_ops();
std::vector<Op> logic_ops();
std::vector<Op> reduction_ops();
std::vector<Op> matmul_ops();
std::vector<Op> nn_ops();
std::vector<Op> identity_ops();
std::vector<Op> layout_ops();
std::vector<Op> slicing_ops();
std::vector<Op> gather_ops();

inline constexpr std::vector<Op> (*kFamilies[])() = {arithmetic_ops, math_ops,  logic_ops,    reduction_ops,
                                                     matmul_ops,     nn_ops,    identity_ops, layout_ops,
                                                     slicing_ops,    gather_ops};

}  // namespace tapegrad
