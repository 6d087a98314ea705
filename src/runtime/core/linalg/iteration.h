// The implicit QR iterations that diagonalise a real tridiagonal or bidiagonal matrix, whose norm must be near one.
#pragma once

#include "core/linalg/matrix.h"

namespace tapegrad::linalg {

// The rotations of rows (first, first + 1) up to (last - 1, last), in that order.
struct Sweep {
  int64_t first, last;
};

// Plane rotations of neighbouring rows of a basis. They are put off, and then all applied to one tile after
// another, which stays in the first-level cache.
class Rotations {
 public:
  // Keeps nothing.
  Rotations() = default;
  // The rows must be padded to whole cache lines, as those of a Workspace are.
  template <class T>
  explicit Rotations(const Matrix<T> basis)
      : data_(basis.data),
        rows_(basis.rows),
        length_(basis.columns * sizeof(T) / sizeof(Real<T>)),
        stride_(basis.stride * sizeof(T) / sizeof(Real<T>)),
        narrow_(sizeof(Real<T>) == sizeof(float)),
        angles_(128 * basis.rows) {}

  void begin_sweep(int64_t first, int64_t last);
  void add(double cosine, double sine) {
    if (data_) angles_[count_++] = cosine, angles_[count_++] = sine;
  }
  void flush();

 private:
  template <class R>
  void rotate(const R* angles) const;

  void* data_ = nullptr;
  int64_t rows_ = 0, length_ = 0, stride_ = 0;
  bool narrow_ = false;
  // Cosines and sines, in turn.
  std::vector<double> angles_;
  std::vector<float> narrow_angles_;
  std::vector<Sweep> sweeps_;
  size_t count_ = 0;
};

// `d` is the diagonal, and becomes the eigenvalues; `e` lies beside it. `epsilon` is the precision that is wanted.
void diagonalize_tridiagonal(int64_t n, double* d, double* e, double epsilon, Rotations& basis);
// `e` lies above `d`, which becomes the singular values, some perhaps negated.
void diagonalize_bidiagonal(int64_t n, double* d, double* e, double epsilon, Rotations& left, Rotations& right);

}  // namespace tapegrad::linalg
