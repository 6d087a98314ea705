#include <Eigen/Core>

#include "core/eigen/kernels.h"

namespace tapegrad {
namespace {

template <class T>
void multiply(const MatrixProduct& p, const T* a, const T* b, T* result) {
  using Rows = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  using Plain = Eigen::Map<const Rows>;
  using Transposed = Eigen::Map<const Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::ColMajor>>;
  Eigen::Map<Rows> out(result, p.rows, p.columns);
  const auto times_b = [&](const auto& left) {
    if (p.transpose_b) {
      out.noalias() = left * Transposed(b, p.depth, p.columns);
    } else {
      out.noalias() = left * Plain(b, p.depth, p.columns);
    }
  };
  p.transpose_a ? times_b(Transposed(a, p.rows, p.depth)) : times_b(Plain(a, p.rows, p.depth));
}

}  // namespace

void multiply_matrices(const MatrixProduct& product, const float* a, const float* b, float* result) {
  multiply(product, a, b, result);
}

void multiply_matrices(const MatrixProduct& product, const double* a, const double* b, double* result) {
  multiply(product, a, b, result);
}

}  // namespace tapegrad
