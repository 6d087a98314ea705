// Everything that Eigen computes. Its headers are slow to compile, so the ops reach it through here.
#pragma once

#include "core/op.h"

namespace tapegrad {

enum class MathFunction { exp, log, log1p, sqrt, tanh, sigmoid };

// A result depends on its element alone, never on its position, so every engine gives the same bits.
Loop math_loop(MathFunction function, DType dtype);

struct MatrixProduct {
  int64_t rows, depth, columns;
  bool transpose_a, transpose_b;
};

// On dense row-major matrices, none of them empty.
void multiply_matrices(const MatrixProduct& product, const float* a, const float* b, float* result);
void multiply_matrices(const MatrixProduct& product, const double* a, const double* b, double* result);
template <Complex T>
void multiply_matrices(const MatrixProduct& product, const T* a, const T* b, T* result);

}  // namespace tapegrad
