#include "core/linalg/reflections.h"

namespace tapegrad::linalg {
namespace {

// The second result is R, or else the rest of a complete basis.
template <class T>
void orthogonalize(const Arg& x, const Arg& q, const Arg& second, bool complete) {
  const Batch<T> matrices(x), bases(q), seconds(second);
  const int64_t m = matrices.rows, n = matrices.columns, k = std::min(m, n);
  Workspace space;
  const Matrix<T> columns = space.matrix<T>(n, m), basis = space.matrix<T>(complete ? m : k, m);
  T* const taus = space.vector<T>(k);
  Real<T>* const diagonal = space.vector<Real<T>>(k);
  for (int64_t i = 0; i < matrices.count; ++i) {
    copy(matrices[i], columns, true);
    triangularize(columns, taus, diagonal, complete).expand(basis);
    copy(basis, bases[i], true);
    copy(complete ? basis.from(k, 0) : columns, seconds[i], true);
    for (int64_t row = 0; !complete && row < k; ++row) {
      std::fill_n(seconds[i][row], row, T{});
      seconds[i][row][row] = diagonal[row];
    }
  }
}

}  // namespace

void qr(const Arg& x, const Arg& q, const Arg& r) {
  visit_inexact(x.dtype(), [&]<class T>(T) { orthogonalize<T>(x, q, r, false); });
}

void complete_basis(const Arg& x, const Arg& span, const Arg& complement) {
  visit_inexact(x.dtype(), [&]<class T>(T) { orthogonalize<T>(x, span, complement, true); });
}

}  // namespace tapegrad::linalg
