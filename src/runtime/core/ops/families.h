#pragma once

#include "core/op.h"

namespace tapegrad {

std::vector<Op> arithmetic_ops();
std::vector<Op> math_ops();
std::vector<Op> complex_ops();
std::vector<Op> trigonometry_ops();
std::vector<Op> special_ops();
std::vector<Op> rounding_ops();
std::vector<Op> logic_ops();
std::vector<Op> scan_ops();
std::vector<Op> softmax_ops();
std::vector<Op> reduction_ops();
std::vector<Op> matmul_ops();
std::vector<Op> nn_ops();
std::vector<Op> identity_ops();
std::vector<Op> layout_ops();
std::vector<Op> slicing_ops();
std::vector<Op> gather_ops();
std::vector<Op> rearrange_ops();
std::vector<Op> selection_ops();
std::vector<Op> sorting_ops();
std::vector<Op> convolution_ops();
std::vector<Op> pooling_ops();
std::vector<Op> linear_system_ops();
std::vector<Op> decomposition_ops();
std::vector<Op> norm_ops();

// clang-format off
inline constexpr std::vector<Op> (*kFamilies[])() = {
    arithmetic_ops,
    complex_ops,
    math_ops,
    trigonometry_ops,
    special_ops,
    rounding_ops,
    logic_ops,
    scan_ops,
    softmax_ops,
    reduction_ops,
    matmul_ops,
    nn_ops,
    identity_ops,
    layout_ops,
    slicing_ops,
    gather_ops,
    rearrange_ops,
    selection_ops,
    sorting_ops,
    convolution_ops,
    pooling_ops,
    linear_system_ops,
    decomposition_ops,
    norm_ops,
};
// clang-format on

}  // namespace tapegrad
