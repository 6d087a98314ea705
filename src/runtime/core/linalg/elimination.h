// Triangular systems and Gaussian elimination, on one matrix.
#pragma once

#include "core/linalg/matrix.h"

namespace tapegrad::linalg {

struct Triangle {
  bool upper;
  // The diagonal is taken for ones.
  bool unit;
};

// Replaces b by the solution of a @ x = b. Only one triangle of `a` is read.
template <class T>
void substitute(const Matrix<T> a, const Triangle triangle, const Matrix<T> b) {
  const int64_t n = a.rows;
  const bool vector = b.stride == 1;
  if (n > kPanel && !vector) {
    const int64_t half = (n + kPanel) / (2 * kPanel) * kPanel;
    const int64_t first = triangle.upper ? half : 0, second = half - first;
    const int64_t solved = triangle.upper ? n - half : half, rest = n - solved;
    const Matrix<T> known = b.block(first, 0, solved, b.columns), open = b.block(second, 0, rest, b.columns);
    substitute(a.block(first, first, solved, solved), triangle, known);
    subtract_product(open, a.block(second, first, rest, solved), known);
    return substitute(a.block(second, second, rest, rest), triangle, open);
  }
  // Narrow strips of b stay in the first-level cache.
  for (int64_t j = 0, width; j < b.columns; j += width) {
    width = std::min(16 * kWidth<T>, b.columns - j);
    for (int64_t solved = 0; solved < n; ++solved) {
      const int64_t i = triangle.upper ? n - 1 - solved : solved, first = triangle.upper ? i + 1 : 0;
      if (vector) {
        b.data[i] -= dot<false>(a[i] + first, b.data + first, solved);
      } else {
        subtract_rows(b[i] + j, a[i] + first, b.block(first, j, solved, width));
      }
      if (!triangle.unit) divide(b[i] + j, a[i][i], width);
    }
  }
}

template <class T>
void swap_rows(const Matrix<T> x, int64_t i, int64_t j) {
  T *const a = x[i], *const b = x[j];
  int64_t at = 0;
  for (; at + kWidth<T> <= x.columns; at += kWidth<T>) {
    const Packet<T> kept = load(a + at);
    eigen::pstoreu(a + at, load(b + at));
    eigen::pstoreu(b + at, kept);
  }
  for (; at < x.columns; ++at) std::swap(a[at], b[at]);
}

// Calls `visit` with the size of a square matrix, as a constant to the compiler if it is one that geometry often has.
template <class T>
[[gnu::always_inline]] inline void with_known_size(const Matrix<T> a, auto&& visit) {
  if constexpr (!Complex<T>) {
    if (a.rows == 3) return visit(std::integral_constant<int64_t, 3>());
    if (a.rows == 4) return visit(std::integral_constant<int64_t, 4>());
  }
  visit(a.rows);
}

// Rows this short gain nothing from vectors.
inline constexpr int64_t kShort = 8;

// Replaces each column of b by its product with the inverses of L and then U, which `a` holds together.
template <class T>
void substitute_short(const Matrix<T> a, bool unit_lower, const Matrix<T> b) {
  with_known_size(a, [=](auto size) {
    const int64_t n = size;
    for (T* column = b.data; column != b.data + b.columns; ++column) {
      T x[kShort];
#pragma GCC unroll 4
      for (int64_t i = 0; i < n; ++i) {
        T sum = column[i * b.stride];
        for (int64_t j = 0; j < i; ++j) sum -= times(a[i][j], x[j]);
        x[i] = unit_lower ? sum : sum / a[i][i];
      }
#pragma GCC unroll 4
      for (int64_t i = n - 1; i >= 0; --i) {
        T sum = x[i];
        for (int64_t j = i + 1; j < n; ++j) sum -= times(a[i][j], x[j]);
        column[i * b.stride] = x[i] = unit_lower ? sum / a[i][i] : sum;
      }
    }
  });
}

template <class T>
void substitute_both(const Matrix<T> a, bool unit_lower, const Matrix<T> b) {
  if (!Complex<T> && a.rows <= kShort && b.columns <= 4) return substitute_short(a, unit_lower, b);
  substitute(a, {.upper = false, .unit = unit_lower}, b);
  substitute(a, {.upper = true, .unit = !unit_lower}, b);
}

// LU factorisation with partial pivoting, for matrices of one size.
template <class T>
class Elimination {
 public:
  explicit Elimination(int64_t n)
      : factors(space_.matrix<T>(n, n)),
        pivots(space_.vector<int32_t>(n)),
        panel_(space_.matrix<T>(std::min(n, kPanel), n)) {}

  void factor(const Matrix<T> x) { factor(x, factors, pivots); }

  void factor(const Matrix<T> x, const Matrix<T> a, int32_t* exchanges) const {
    const int64_t n = x.rows;
    if (n <= kShort) return factor_short(x, a, exchanges);
    copy(x, a);
    for (int64_t k = 0; k < n; k += kPanel) {
      const int64_t width = std::min(kPanel, n - k), next = k + width;
      const Matrix<T> columns = a.block(k, k, n - k, width), panel = panel_.block(0, 0, width, n - k);
      copy(columns, panel, true);
      factor_panel(panel, exchanges + k);
      for (int64_t i = k; i < next; ++i) {
        exchanges[i] += k;
        if (width < n && exchanges[i] != i) swap_rows(a, i, exchanges[i]);
      }
      copy(panel, columns, true);
      const Matrix<T> right = a.block(k, next, width, n - next);
      substitute(a.block(k, k, width, width), {.upper = false, .unit = true}, right);
      subtract_product(a.from(next, next), a.block(next, k, n - next, width), right);
    }
  }

  // Of the matrix that was factored last.
  void invert(const Matrix<T> result) const {
    const int64_t n = result.rows;
    set_identity(result);
    const bool tiny = n <= 4;
    if (tiny) substitute_both(factors, true, result);
    // L's inverse is lower triangular too, so each strip of it starts further down.
    for (int64_t j = 0; !tiny && j < n; j += 2 * kPanel) {
      substitute(factors.from(j, j), {.upper = false, .unit = true},
                 result.block(j, j, n - j, std::min(2 * kPanel, n - j)));
    }
    if (!tiny) substitute(factors, {.upper = true, .unit = false}, result);
    for (int64_t i = 0; i < n; ++i) {
      T* const row = result[i];
      for (int64_t j = n - 1; j-- > 0;) std::swap(row[j], row[pivots[j]]);
    }
  }

 private:
  Workspace space_;

  // A NaN wins, so that it spreads instead of passing for a zero pivot.
  [[gnu::always_inline]] static int64_t pivot_of(const T* column, int64_t step, int64_t first, int64_t end) {
    int64_t best = first;
    Real<T> most = 0, total = 0;
    for (int64_t i = first; i < end; ++i) {
      const Real<T> size = magnitude(column[i * step]);
      best = size > most ? i : best;
      most = std::max(most, size);
      total += size;
    }
    while (total != total && most == 0 && column[best * step] == T{}) ++best;
    return best;
  }

  static void factor_short(const Matrix<T> x, const Matrix<T> a, int32_t* exchanges) {
    with_known_size(a, [=](auto size) {
      const int64_t n = size;
      for (int64_t i = 0; i < n; ++i) {
        for (int64_t j = 0; j < n; ++j) a[i][j] = x[i][j];
      }
#pragma GCC unroll 4
      for (int64_t k = 0; k < n; ++k) {
        // Exchanging a row with itself costs less than a branch that cannot be predicted.
        T* const best = a[exchanges[k] = pivot_of(a[0] + k, a.stride, k, n)];
        for (int64_t j = 0; j < n; ++j) std::swap(a[k][j], best[j]);
        const T pivot = a[k][k];
        for (int64_t i = k + 1; i < n; ++i) {
          const T factor = pivot == T{} ? T{} : a[i][k] /= pivot;
          for (int64_t j = k + 1; j < n; ++j) a[i][j] -= times(factor, a[k][j]);
        }
      }
    });
  }

  // The panel is transposed, so that the search for a pivot and the updates both run along rows.
  static void factor_panel(const Matrix<T> panel, int32_t* exchanges) {
    const int64_t length = panel.columns;
    for (int64_t j = 0; j < panel.rows; ++j) {
      T* const column = panel[j];
      for (int64_t i = 0; i + 1 < j; ++i) {
        const T known = column[i], *const multipliers = panel[i];
        for (int64_t l = i + 1; l < j; ++l) column[l] -= times(known, multipliers[l]);
      }
      subtract_rows(column + j, column, panel.block(0, j, j, length - j));
      const int64_t best = exchanges[j] = pivot_of(column, 1, j, length);
      for (int64_t i = 0; i < panel.rows; ++i) std::swap(panel[i][j], panel[i][best]);
      if (column[j] != T{}) divide(column + j + 1, column[j], length - j - 1);
    }
  }

 public:
  const Matrix<T> factors;
  int32_t* const pivots;

 private:
  const Matrix<T> panel_;
};

// Names a matrix in an error.
inline std::string which(int64_t index, int64_t count) {
  return count == 1 ? "the matrix" : text("matrix ", index, " of the batch");
}

}  // namespace tapegrad::linalg
