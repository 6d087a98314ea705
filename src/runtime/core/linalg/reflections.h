// Householder reflections, I - tau v v*. The vectors that they act on are the rows of a matrix.
#pragma once

#include "core/linalg/matrix.h"

namespace tapegrad::linalg {

// Finds the reflection whose adjoint maps x to a real multiple of the first axis, with LAPACK's signs, and returns that
// multiple. x becomes v. Where x is such a multiple already, tau is zero unless a reflection is wanted `always`.
template <class T>
Real<T> make_reflection(T* x, int64_t length, T& tau, bool always = false) {
  using Limits = std::numeric_limits<Real<T>>;
  Real<T> tail = real(dot(x + 1, x + 1, length - 1)), scale = 1;
  if (const Real<T> total = tail + abs2(x[0]); !(total > Limits::min() / abs2(kEpsilon<T>) && total < Limits::max())) {
    if (const Real<T> most = largest(Matrix<T>{x, 1, length, length}); most != 0) divide(x, scale = most, length);
    tail = real(dot(x + 1, x + 1, length - 1));
  }
  const T first = std::exchange(x[0], T{1});
  if (tail == 0 && imag(first) == 0) {
    tau = always ? 2 : 0;
    return (always ? -scale : scale) * real(first);
  }
  const Real<T> multiple = -std::copysign(std::sqrt(tail + abs2(first)), real(first));
  tau = (multiple - first) / multiple;
  divide(x + 1, first - multiple, length - 1);
  return scale * multiple;
}

template <class T>
void reflect(const Matrix<T> vectors, const T* v, T tau) {
  for (int64_t i = 0; i < vectors.rows; ++i) {
    add_multiple(vectors[i], -times(tau, dot(v, vectors[i], vectors.columns)), v, vectors.columns);
  }
}

// Whether matrix products are the quicker way to apply `count` reflections to so many vectors of this length.
inline bool pays(int64_t count, int64_t vectors, int64_t length) { return count * vectors * length > 40'000; }

// A product of reflections. Row i of `v` holds the vector of the i-th from column i on.
template <class T>
struct Reflections {
  Matrix<T> v;
  T* taus;

  // Reflections `first` to `first + count`, together, as matrix products.
  void apply_panel(int64_t first, int64_t count, bool adjoint, const Matrix<T> vectors) const {
    const int64_t length = v.columns - first;
    Workspace space;
    const Matrix<T> panel = space.matrix<T>(count, length), overlaps = space.matrix<T>(count, count);
    const Matrix<T> weights = space.matrix<T>(count, vectors.rows);
    copy(v.block(first, first, count, length), panel);
    for (int64_t i = 1; i < count; ++i) std::fill_n(panel[i], i, T{});
    fill(overlaps, T{});
    fill(weights, T{});
    // Both come out negated.
    subtract_product(overlaps, panel, panel, kConjugated, kTransposed);
    subtract_product(weights, panel, vectors, kConjugated, kTransposed);
    // Each reflection sees a vector as those before it have left it.
    for (int64_t done = 0; done < count; ++done) {
      const int64_t i = adjoint ? done : count - 1 - done, earlier = adjoint ? 0 : i + 1;
      subtract_rows(weights[i], overlaps[i] + earlier, weights.block(earlier, 0, done, vectors.rows));
      copy_times(weights[i], -(adjoint ? conj(taus[first + i]) : taus[first + i]), vectors.rows, weights[i]);
    }
    subtract_product(vectors, weights, panel, kTransposed);
  }

  // Multiplies each row of `vectors` by the product. If they start as the identity, the zeros save work.
  void apply(const Matrix<T> vectors, bool from_identity) const {
    for (int64_t end = v.rows, first; end > 0; end = first) {
      first = (end - 1) / kPanel * kPanel;
      if (!from_identity || pays(end - first, vectors.rows - first, v.columns - first)) {
        apply_panel(first, end - first, false, vectors.from(from_identity ? first : 0, first));
        continue;
      }
      for (int64_t i = end; i-- > first;) reflect(vectors.from(i, i), v[i] + i, taus[i]);
    }
  }

  // The first columns of the product, as rows.
  void expand(const Matrix<T> basis) const {
    set_identity(basis);
    apply(basis, true);
  }
};

// The QR factorisation of the matrix whose columns are the rows of `x`. R's diagonal goes to `diagonal`, and the rest
// of its transpose stays below that of `x`.
template <class T>
Reflections<T> triangularize(const Matrix<T> x, T* taus, Real<T>* diagonal, bool always = false,
                             int64_t panel = kPanel) {
  const int64_t steps = std::min(x.rows, x.columns);
  const Reflections<T> product{x.block(0, 0, steps, x.columns), taus};
  for (int64_t first = 0; first < steps; first += panel) {
    const int64_t count = std::min(panel, steps - first), end = first + count, length = x.columns - first;
    const bool blocked = pays(count, x.rows - end, length);
    if ((blocked || end == x.rows) && panel == kPanel && pays(kPanel / 4, count, length)) {
      triangularize(x.block(first, first, count, length), taus + first, diagonal + first, always, kPanel / 4);
    } else {
      for (int64_t i = first; i < end; ++i) {
        diagonal[i] = make_reflection(x[i] + i, x.columns - i, taus[i], always);
        reflect(x.block(i + 1, i, (blocked ? end : x.rows) - i - 1, x.columns - i), x[i] + i, conj(taus[i]));
      }
    }
    if (blocked) product.apply_panel(first, count, true, x.from(end, first));
  }
  return product;
}

}  // namespace tapegrad::linalg
