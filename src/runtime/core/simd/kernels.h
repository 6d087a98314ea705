// The kernels that are written in vectors. No result depends on an address, so every engine gives the same bits.
#pragma once

#include "core/op.h"

namespace tapegrad {

// clang-format off
enum class MathFunction {
  exp, expm1, log, log1p, log2, log10, sqrt, pow, hypot, logaddexp,
  sin, cos, tan, asin, acos, atan, atan2, sinh, cosh, tanh, asinh, acosh, atanh,
  sigmoid, softplus, erf, lgamma,
  // The first input times the function's slope at the second.
  tanh_grad, sigmoid_grad,
};
// clang-format on

// For float32 and float64. A result depends on its elements alone, never on their position.
Loop math_loop(MathFunction function, DType dtype);

// An array seen as three axes, with the one of interest in the middle. A lane is a line of elements along that one.
struct AxisSplit {
  AxisSplit(int64_t outer, int64_t length, int64_t inner) : outer(outer), length(length), inner(inner) {}
  AxisSplit(const Shape& shape, size_t axis)
      : AxisSplit(shape.size(0, axis), shape[axis], shape.size(axis + 1, shape.rank())) {}
  int64_t outer, length, inner;
};

// `max` and `min` give NaN for a lane that holds one. The rounding error of a sum grows with the logarithm of its
// length.
enum class Reduction { sum, prod, max, min };
// For an array that is neither empty nor complex. Booleans have only `max` and `min`, which compare their bytes.
void reduce_lanes(Reduction reduction, DType dtype, const AxisSplit& split, const void* x, void* result);

// These are for floats, and arrays that are not empty. A backward one takes the cotangent and the forward result.
// `logsumexp` and `spread`, the summed squares of the distances from the mean, give one number for each lane.
enum class LaneFunction { softmax, log_softmax, logsumexp, spread, softmax_backward, log_softmax_backward };
void map_lanes(LaneFunction function, DType dtype, const AxisSplit& split, const void* x, const void* y, void* result);

// Element (i, j) of `from` goes to (j, i) of `to`. Items take 4 or 8 bytes and lie side by side; strides are in bytes.
void transpose_items(int64_t item, int64_t rows, int64_t columns, const void* from, int64_t from_stride, void* to,
                     int64_t to_stride);

struct MatrixProduct {
  int64_t rows, depth, columns;
  bool transpose_a, transpose_b;
  // This many products, whose results follow each other. Each operand moves on by its step, in elements.
  int64_t count = 1, a_step = 0, b_step = 0;
};

// On dense row-major matrices, none of them empty. Long sums are halved, as in a reduction.
void multiply_matrices(const MatrixProduct& product, const float* a, const float* b, float* result);
void multiply_matrices(const MatrixProduct& product, const double* a, const double* b, double* result);
template <Complex T>
void multiply_matrices(const MatrixProduct& product, const T* a, const T* b, T* result);

// c -= a @ b, once, for blocks of larger matrices. A stride is the distance between two rows, in elements.
template <std::floating_point T>
void subtract_product(const MatrixProduct& product, const T* a, int64_t a_stride, const T* b, int64_t b_stride, T* c,
                      int64_t c_stride);

}  // namespace tapegrad
