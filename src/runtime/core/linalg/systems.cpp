// Cholesky's and LU factors, and linear systems.
#include "core/linalg/elimination.h"

namespace tapegrad::linalg {
namespace {

// Replaces the upper triangle by U, where it was that of U's adjoint times U. False if there is no such U.
template <class T>
bool factor_upper(const Matrix<T> u) {
  const int64_t n = u.rows;
  for (int64_t k = 0; k < n; k += kPanel) {
    const int64_t height = std::min(kPanel, n - k);
    if (k > 0)
      subtract_product(u.block(k, k, height, n - k), u.block(0, k, k, height), u.block(0, k, k, n - k), kAdjoint);
    for (int64_t i = k; i < k + height; ++i) {
      T weights[kPanel];
      for (int64_t j = k; j < i; ++j) weights[j - k] = conj(u[j][i]);
      subtract_rows(u[i] + i, weights, u.block(k, i, i - k, n - i));
      if (real(u[i][i]) <= 0) return false;
      const Real<T> root = std::sqrt(real(u[i][i]));
      u[i][i] = root;
      divide(u[i] + i + 1, root, n - i - 1);
    }
  }
  return true;
}

// Straight from x to its lower factor, since rows this short gain nothing from vectors.
template <class T>
bool factor_short(const Matrix<T> x, const Matrix<T> l) {
  for (int64_t j = 0, n = x.rows; j < n; ++j) {
    const auto reduced = [&](int64_t i) {
      T sum = x[i][j] + (conj(x[j][i]) - x[i][j]) * Real<T>{0.5};
      for (int64_t k = 0; k < j; ++k) sum -= times(l[i][k], conj(l[j][k]));
      return sum;
    };
    const Real<T> square = real(reduced(j)), root = std::sqrt(square);
    if (square <= 0) return false;
    l[j][j] = root;
    for (int64_t i = j + 1; i < n; ++i) l[i][j] = reduced(i) / root, l[j][i] = 0;
  }
  return true;
}

template <class T>
bool factor_lower(const Matrix<T> x, const Matrix<T> upper, const Matrix<T> lower) {
  transposed_hermitian_part(x, upper);
  if (!factor_upper(upper)) return false;
  for (int64_t row = 1; row < x.rows; ++row) std::fill_n(upper[row], row, T{});
  copy(upper, lower, true);
  return true;
}

template <class T>
void require_regular(const Matrix<T> factors, int64_t index, int64_t count) {
  for (int64_t i = 0; i < factors.rows; ++i) {
    if (factors[i][i] == T{}) fail(Fault::value, which(index, count), " is singular");
  }
}

// The place in an operand's batch of each matrix in the result's.
class Broadcast {
 public:
  Broadcast(const Arg& operand, const Arg& result) : to_(batch_of(result)) {
    if (const Shape from = batch_of(operand); from.size() != to_.size()) strides_ = broadcast_strides(from, to_, 1);
  }

  int64_t operator[](int64_t i) const {
    if (strides_.empty()) return i;
    int64_t place = 0;
    for (size_t axis = to_.rank(); axis-- > 0; i /= to_[axis]) place += i % to_[axis] * strides_[axis];
    return place;
  }

 private:
  static Shape batch_of(const Arg& x) { return {Dims(x.shape().dims.begin(), x.shape().dims.end() - 2)}; }

  Shape to_;
  Dims strides_;
};

// Calls `solve` with each matrix of `a`, or its transpose; that matrix's place; and a copy of b for it to replace.
template <class T>
void for_each_system(const Arg& a, const Arg& b, bool transpose, const Arg& x, auto&& solve) {
  if (x.size() == 0) return;
  const Batch<T> matrices(a), sides(b), solutions(x);
  const Broadcast a_places(a, x), b_places(b, x);
  Workspace space;
  const Matrix<T> transposed = transpose ? space.matrix<T>(matrices.rows, matrices.rows) : Matrix<T>{};
  for (int64_t i = 0, last = -1; i < solutions.count; ++i) {
    const int64_t place = a_places[i];
    if (transpose && std::exchange(last, place) != place) copy(matrices[place], transposed, true);
    copy(sides[b_places[i]], solutions[i]);
    solve(transpose ? transposed : matrices[place], place, solutions[i]);
  }
}

}  // namespace

void cholesky(const Arg& x, const Arg& factor) {
  if (x.size() == 0) return;
  visit_inexact(x.dtype(), [&]<class T>(T) {
    const Batch<T> matrices(x), factors(factor);
    const int64_t n = matrices.rows;
    Workspace space;
    const Matrix<T> upper = space.matrix<T>(n, n);
    for (int64_t i = 0; i < matrices.count; ++i) {
      const bool definite =
          n <= 10 ? factor_short(matrices[i], factors[i]) : factor_lower(matrices[i], upper, factors[i]);
      if (!definite) fail(Fault::value, which(i, matrices.count), " is not positive definite");
    }
  });
}

void lu(const Arg& x, const Arg& factors, const Arg& pivots) {
  visit_inexact(x.dtype(), [&]<class T>(T) {
    const Batch<T> matrices(x), results(factors);
    const Elimination<T> elimination(matrices.rows);
    for (int64_t i = 0; i < matrices.count; ++i) {
      elimination.factor(matrices[i], results[i], pivots.as<int32_t>() + i * matrices.rows);
    }
  });
}

void solve(const Arg& factors, const Arg& pivots, const Arg& b, bool transpose, const Arg& x) {
  visit_inexact(x.dtype(), [&]<class T>(T) {
    const int64_t count = Batch<T>(factors).count;
    for_each_system<T>(factors, b, transpose, x, [&](const Matrix<T> a, int64_t place, const Matrix<T> side) {
      const int64_t n = a.rows;
      const auto exchange = [&](int64_t i) {
        const int64_t other = pivots.as<int32_t>()[place * n + i];
        if (other < 0 || other >= n) fail(Fault::index, "pivot ", other, " is out of range for ", n, " rows");
        swap_rows(side, i, other);
      };
      require_regular(a, place, count);
      for (int64_t i = 0; !transpose && i < n; ++i) exchange(i);
      substitute_both(a, !transpose, side);
      for (int64_t i = n; transpose && i-- > 0;) exchange(i);
    });
  });
}

void solve_triangular(const Arg& a, const Arg& b, bool upper, bool transpose, const Arg& x) {
  visit_inexact(x.dtype(), [&]<class T>(T) {
    for_each_system<T>(a, b, transpose, x, [&](const Matrix<T> matrix, int64_t, const Matrix<T> side) {
      substitute(matrix, {.upper = upper != transpose, .unit = false}, side);
    });
  });
}

void inverse(const Arg& x, const Arg& result) {
  if (x.size() == 0) return;
  visit_inexact(x.dtype(), [&]<class T>(T) {
    const Batch<T> matrices(x), inverses(result);
    Elimination<T> elimination(matrices.rows);
    for (int64_t i = 0; i < matrices.count; ++i) {
      elimination.factor(matrices[i]);
      require_regular(elimination.factors, i, matrices.count);
      elimination.invert(inverses[i]);
    }
  });
}

}  // namespace tapegrad::linalg
