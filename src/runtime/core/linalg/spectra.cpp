// Eigenvalues of Hermitian matrices, and singular values. Reflections leave two real diagonals, and rotations one.
#include <numeric>

#include "core/linalg/iteration.h"
#include "core/linalg/reflections.h"

namespace tapegrad::linalg {
namespace {

// The first entry that is not far below the largest. The largest itself would jump among the equal entries that
// symmetries make, and so would a threshold that is a simple fraction.
template <class T>
int64_t leading_entry(const T* x, int64_t length, int64_t step = 1) {
  constexpr Real<T> kShare = 0.36788;
  Real<T> most = 0;
  for (int64_t i = 0; i < length; ++i) most = std::max(most, abs2(x[i * step]));
  int64_t i = 0;
  while (i + 1 < length && abs2(x[i * step]) < kShare * most) ++i;
  return i;
}

// The factor that makes the leading entry real and positive.
template <class T>
T unwinding(const T* x, int64_t length) {
  const T entry = x[leading_entry(x, length)];
  return Complex<T> ? conj(entry) / std::sqrt(abs2(entry)) : std::copysign(Real<T>{1}, real(entry));
}

// Scales x exactly, so that no square of an entry that matters is out of range. Returns the factor that undoes it.
template <class T>
double normalize(const Matrix<T> x, Real<T> most) {
  if (most == 0 || (most > 0x1p-8 && most < 0x1p8)) return 1;
  const Real<T> scale = std::ldexp(Real<T>{1}, std::ilogb(most));
  for (int64_t i = 0; i < x.rows; ++i) divide(x[i], scale, x.columns);
  return scale;
}

void fill_with_nan(Args results, int64_t index, int64_t count) {
  for (const Arg& result : results) {
    visit_inexact(result.dtype(), [&]<class T>(T) {
      const int64_t size = result.size() / count;
      std::fill_n(result.as<T>() + index * size, size, T{std::numeric_limits<Real<T>>::quiet_NaN()});
    });
  }
}

// Two real diagonals, and the order of what becomes of the main one.
struct Band {
  explicit Band(int64_t n) : d(n), e(n), order(n) {}

  void sort(bool by_falling_size) {
    const auto key = [&](int64_t i) { return by_falling_size ? -std::abs(d[i]) : d[i]; };
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, [&](int64_t i, int64_t j) { return key(i) < key(j) || (key(i) == key(j) && i < j); });
  }

  std::vector<double> d, e;
  std::vector<int64_t> order;
};

// A product of reflections that leave the first axis alone.
template <class T>
void expand_after_first(const Reflections<T>& product, const Matrix<T> basis) {
  set_identity(basis);
  product.apply(basis.from(1, 1), true);
}

template <class T>
class Eigensolver {
 public:
  Eigensolver(int64_t n, bool vectors)
      : n_(n),
        band_(n),
        a_(space_.matrix<T>(n, n)),
        basis_(space_.matrix<T>(vectors ? n : 0, n)),
        vectors_(space_.matrix<T>(4, n)),
        rotations_(vectors ? Rotations(basis_) : Rotations()) {}

  void solve(const Matrix<T> x, Real<T> most, Args results, int64_t index) {
    transposed_hermitian_part(x, a_);
    const double scale = normalize(a_, most);
    tridiagonalize();
    if (basis_.rows) expand_after_first({a_.block(0, 1, n_ - 1, n_ - 1), vectors_[0]}, basis_);
    diagonalize_tridiagonal(n_, band_.d.data(), band_.e.data(), kEpsilon<T>, rotations_);
    band_.sort(false);
    for (int64_t i = 0; i < n_; ++i) results[0].as<Real<T>>()[index * n_ + i] = band_.d[band_.order[i]] * scale;
    if (!basis_.rows) return;
    for (int64_t i = 0; i < n_; ++i) {
      const T* const vector = basis_[band_.order[i]];
      copy_times(vector, unwinding(vector, n_), n_, a_[i]);
    }
    copy(a_, Batch<T>(results[1])[index], true);
  }

 private:
  // Row j holds column j from the diagonal down. One pass over the rows subtracts the last reflection's update,
  // v w* + w v*, and multiplies by the next reflection's vector u.
  void tridiagonalize() {
    T *const taus = vectors_[0], *w = vectors_[1], *product = vectors_[2];
    const T* v = vectors_[3];
    fill(vectors_, T{});
    for (int64_t k = 0; k < n_; ++k) {
      T* const u = a_[k];
      const int64_t next = k + 1, rest = n_ - next;
      for (int64_t i = k; i < n_; ++i) u[i] -= times(v[i], conj(w[k])) + times(w[i], conj(v[k]));
      band_.d[k] = real(u[k]);
      if (rest == 0) break;
      band_.e[k] = make_reflection(u + next, rest, taus[k]);
      std::fill_n(product + next, rest, T{});
      for (int64_t j = next; j < n_; ++j) update_and_multiply(j, v, w, u, product);
      copy_times(product + next, taus[k], rest, product + next);
      add_multiple(product + next, times(taus[k], dot(product + next, u + next, rest)) * Real<T>{-0.5}, u + next, rest);
      std::swap(w, product);
      v = u;
    }
  }

  void update_and_multiply(int64_t j, const T* v, const T* w, const T* u, T* product) const {
    T* const column = a_[j];
    const T v_weight = -conj(w[j]), w_weight = -conj(v[j]), weight = u[j];
    column[j] = real(column[j] + times(v[j], v_weight) + times(w[j], w_weight));
    T sum = times(column[j], weight);
    // From the end, so that the packets of the vectors are those that the last column stored.
    int64_t i = n_;
    if (i - kWidth<T> > j) {
      Packet<T> sums = splat(T{});
      const Packet<T> v_weights = splat(v_weight), w_weights = splat(w_weight), weights = splat(weight);
      while (i - kWidth<T> > j) {
        i -= kWidth<T>;
        const Packet<T> a =
            eigen::pmadd(load(v + i), v_weights, eigen::pmadd(load(w + i), w_weights, load(column + i)));
        eigen::pstoreu(column + i, a);
        eigen::pstoreu(product + i, eigen::pmadd(a, weights, load(product + i)));
        sums = eigen::pmadd(eigen::pconj(a), load(u + i), sums);
      }
      sum += eigen::predux(sums);
    }
    while (--i > j) {
      const T a = column[i] += times(v[i], v_weight) + times(w[i], w_weight);
      product[i] += times(a, weight);
      sum += times(conj(a), u[i]);
    }
    product[j] += sum;
  }

  Workspace space_;
  const int64_t n_;
  Band band_;
  const Matrix<T> a_, basis_, vectors_;
  Rotations rotations_;
};

// It works on the matrix or on its adjoint, whichever is tall, with `n` columns of length `m` that it keeps as rows.
template <class T>
class SingularSolver {
 public:
  SingularSolver(int64_t rows, int64_t columns, bool vectors)
      : wide_(rows < columns),
        m_(std::max(rows, columns)),
        n_(std::min(rows, columns)),
        very_tall_(m_ >= 2 * n_ && n_ >= 8),
        band_(n_),
        a_(space_.matrix<T>(n_, m_)),
        core_(very_tall_ ? space_.matrix<T>(n_, n_) : a_),
        across_(space_.matrix<T>(n_, n_)),
        left_(space_.matrix<T>(vectors ? n_ : 0, core_.columns)),
        right_(space_.matrix<T>(vectors ? n_ : 0, n_)),
        tall_left_(very_tall_ ? space_.matrix<T>(left_.rows, m_) : left_),
        taus_(space_.matrix<T>(3, n_)),
        combination_(space_.vector<T>(m_)),
        diagonal_(space_.vector<Real<T>>(n_)),
        left_rotations_(vectors ? Rotations(left_) : Rotations()),
        right_rotations_(vectors ? Rotations(right_) : Rotations()) {}

  void solve(const Matrix<T> x, Real<T> most, Args results, int64_t index) {
    copy(x, a_, !wide_, wide_);
    const double scale = normalize(a_, most);
    if (very_tall_) keep_only_r();
    bidiagonalize();
    if (left_.rows) {
      Reflections<T>{core_, taus_[0]}.expand(left_);
      expand_after_first({across_.block(0, 1, n_ - 1, n_ - 1), taus_[1]}, right_);
    }
    diagonalize_bidiagonal(n_, band_.d.data(), band_.e.data(), kEpsilon<T>, left_rotations_, right_rotations_);
    band_.sort(true);
    Real<T>* const values = results[results.size() / 2].as<Real<T>>() + index * n_;
    for (int64_t i = 0; i < n_; ++i) values[i] = std::abs(band_.d[band_.order[i]]) * scale;
    if (!left_.rows) return;
    if (very_tall_) {
      fill(tall_left_, T{});
      copy(left_, tall_left_.block(0, 0, n_, n_));
      Reflections<T>{a_, taus_[2]}.apply(tall_left_, false);
    }
    store(Batch<T>(results[0])[index], Batch<T>(results[2])[index]);
  }

 private:
  // R has the same singular values, and is much smaller.
  void keep_only_r() {
    triangularize(a_, taus_[2], diagonal_);
    fill(core_, T{});
    for (int64_t i = 0; i < n_; ++i) {
      std::copy_n(a_[i], i, core_[i]);
      core_[i][i] = diagonal_[i];
    }
  }

  // A reflection from the right is applied to a column only when the next one from the left visits it.
  void bidiagonalize() {
    const int64_t m = core_.columns;
    for (int64_t k = 0; k < n_; ++k) {
      T *const u = core_[k] + k, *const v = across_[k];
      const int64_t next = k + 1;
      for (int64_t j = k; j < n_; ++j) {
        T* const column = core_[j] + k;
        if (k > 0) add_multiple(column, times(taus_[1][k - 1], conj(across_[k - 1][j])), combination_ + k, m - k);
        if (j == k) {
          band_.d[k] = make_reflection(u, m - k, taus_[0][k]);
          continue;
        }
        add_multiple(column, -times(conj(taus_[0][k]), dot(u, column, m - k)), u, m - k);
        v[j] = conj(column[0]);
      }
      if (next == n_) break;
      band_.e[k] = make_reflection(v + next, n_ - next, taus_[1][k]);
      std::fill_n(combination_ + next, m - next, T{});
      for (int64_t j = next; j < n_; j += kPanel) {
        subtract_rows(combination_ + next, v + j, core_.block(j, next, std::min(kPanel, n_ - j), m - next));
      }
    }
  }

  void store(const Matrix<T> u, const Matrix<T> v_adjoint) const {
    const Matrix<T> us = wide_ ? right_ : tall_left_, vs = wide_ ? tall_left_ : right_;
    for (int64_t i = 0; i < n_; ++i) {
      const int64_t from = band_.order[i];
      const T factor = unwinding(us[from], us.columns);
      copy_times(us[from], factor, us.columns, a_[i]);
      copy_times(vs[from], band_.d[from] < 0 ? -factor : factor, vs.columns, v_adjoint[i]);
      for (int64_t j = 0; Complex<T> && j < vs.columns; ++j) v_adjoint[i][j] = conj(v_adjoint[i][j]);
    }
    copy(a_, u, true);
  }

  Workspace space_;
  const bool wide_;
  const int64_t m_, n_;
  const bool very_tall_;
  Band band_;
  const Matrix<T> a_, core_, across_, left_, right_, tall_left_, taus_;
  T* const combination_;
  Real<T>* const diagonal_;
  Rotations left_rotations_, right_rotations_;
};

template <class T>
void solve_each(const Batch<T>& matrices, auto&& solver, Args results) {
  for (int64_t i = 0; i < matrices.count; ++i) {
    const Real<T> most = largest(matrices[i]);
    std::isnan(most) ? fill_with_nan(results, i, matrices.count) : solver.solve(matrices[i], most, results, i);
  }
}

// Rounding splits equal values by a few units in the last place of the largest. To divide by such a gap would give
// noise of the size of the whole gradient, so the quotient is NaN, unless its numerator is small too. float32 cannot
// afford as wide a margin as float64, since the true gaps of a large matrix come near it.
template <class T>
void divide_by_gaps(const Matrix<T> x, const Real<T>* values, const Matrix<T> result) {
  constexpr Real<T> kUnits = sizeof(Real<T>) == 4 ? 32 : 1024, kNaN = std::numeric_limits<Real<T>>::quiet_NaN();
  const int64_t n = x.rows;
  Real<T> blur = 0;
  for (int64_t i = 0; i < n; ++i) blur = std::max(blur, kUnits * kEpsilon<T> * std::abs(values[i]));
  const Real<T> most = largest(x), per_size = 1 / std::max(most, std::numeric_limits<Real<T>>::min());
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j < n; ++j) {
      const Real<T> gap = values[j] - values[i];
      result[i][j] = x[i][j] / (std::abs(gap) > blur * (magnitude(x[i][j]) * per_size) ? gap : kNaN);
    }
    result[i][i] = 0;
  }
}

}  // namespace

void eigh(const Arg& x, Args results) {
  visit_inexact(x.dtype(), [&]<class T>(T) {
    const Batch<T> matrices(x);
    solve_each(matrices, Eigensolver<T>(matrices.rows, results.size() > 1), results);
  });
}

void svd(const Arg& x, Args results) {
  visit_inexact(x.dtype(), [&]<class T>(T) {
    const Batch<T> matrices(x);
    solve_each(matrices, SingularSolver<T>(matrices.rows, matrices.columns, results.size() > 1), results);
  });
}

void divide_by_gaps(const Arg& x, const Arg& values, const Arg& result) {
  visit_inexact(x.dtype(), [&]<class T>(T) {
    const Batch<T> matrices(x), results(result);
    for (int64_t i = 0; i < matrices.count; ++i) {
      divide_by_gaps(matrices[i], values.as<Real<T>>() + i * matrices.rows, results[i]);
    }
  });
}

void leading_entries(const Arg& x, const Arg& mask) {
  visit_inexact(x.dtype(), [&]<class T>(T) {
    const Batch<T> matrices(x);
    const Batch<Bool> masks(mask);
    for (int64_t i = 0; i < matrices.count; ++i) {
      fill(masks[i], Bool{});
      for (int64_t j = 0; j < masks.columns; ++j)
        masks[i][leading_entry(matrices[i][0] + j, masks.rows, masks.columns)][j] = 1;
    }
  });
}

}  // namespace tapegrad::linalg
