// Determinants, and their derivatives of any order, which singular matrices have too.
#include <numbers>
#include <numeric>

#include "core/linalg/elimination.h"

namespace tapegrad::linalg {
namespace {

// A product that overflows or underflows only if its final value does.
template <class T>
class ScaledProduct {
 public:
  void multiply(T factor) { mantissa_ = rescaled(times(mantissa_, rescaled(factor))); }

  T value() const { return convert_item<T>(exponent_ == 0 ? mantissa_ : shifted(mantissa_, exponent_)); }
  T sign() const { return mantissa_ == Wide{} ? T{} : convert_item<T>(unit(mantissa_)); }
  Real<T> logarithm() const { return std::log(std::abs(mantissa_)) + exponent_ * std::numbers::ln2; }

 private:
  using Wide = std::conditional_t<Complex<T>, std::complex<double>, double>;

  static double unit(double x) { return x != x ? x : std::copysign(1.0, x); }
  static std::complex<double> unit(std::complex<double> x) { return x / std::abs(x); }
  static double shifted(double x, int by) { return std::ldexp(x, by); }
  static std::complex<double> shifted(std::complex<double> x, int by) {
    return {std::ldexp(x.real(), by), std::ldexp(x.imag(), by)};
  }

  Wide rescaled(Wide x) {
    const double size = std::max(std::abs(real(x)), std::abs(imag(x)));
    if ((size > 1e-100 && size < 1e100) || size == 0 || !std::isfinite(size)) return x;
    const int by = std::ilogb(size);
    exponent_ += by;
    return shifted(x, -by);
  }

  Wide mantissa_ = 1;
  int exponent_ = 0;
};

template <class T>
ScaledProduct<T> determinant_of(const Matrix<T> x, Elimination<T>& elimination) {
  elimination.factor(x);
  ScaledProduct<T> product;
  for (int64_t i = 0; i < x.rows; ++i) {
    product.multiply(elimination.factors[i][i] * Real<T>(elimination.pivots[i] == i ? 1 : -1));
  }
  return product;
}

// Complete pivoting writes a matrix as P L D U Q, where only the diagonal D can be singular. At a diagonal matrix,
// each derivative of the determinant is a sum of products that needs no division.
template <class T>
class Cofactors {
 public:
  Cofactors(int64_t n, size_t directions)
      : n_(n),
        factors_(space_.matrix<T>(n, n)),
        left_(space_.matrix<T>(n, n)),
        right_(space_.matrix<T>(n, n)),
        sums_(space_.matrix<T>(n, n)),
        spare_(space_.matrix<T>(n, n)),
        rows_(n),
        columns_(n) {
    for (size_t i = 0; i < directions; ++i) directions_.push_back(space_.matrix<T>(n, n));
  }

  void compute(Args in, int64_t index, const Matrix<T> result) {
    const Matrix<T> x = Batch<T>(in[0])[index];
    if (std::isnan(largest(x))) return fill(result, T{std::numeric_limits<Real<T>>::quiet_NaN()});
    const Real<T> sign = factor(x);
    set_identity(left_);
    set_identity(right_);
    substitute(factors_, {.upper = false, .unit = true}, left_);
    substitute(factors_, {.upper = true, .unit = true}, right_);
    for (size_t k = 0; k < directions_.size(); ++k) {
      const Matrix<T> direction = Batch<T>(in[k + 1])[index];
      for (int64_t i = 0; i < n_; ++i) {
        for (int64_t j = 0; j < n_; ++j) directions_[k][i][j] = direction[rows_[i]][columns_[j]];
      }
      transform(directions_[k], kPlain);
    }
    fill(sums_, T{});
    choose();
    transform(sums_, kTransposed);
    for (int64_t i = 0; i < n_; ++i) {
      for (int64_t j = 0; j < n_; ++j) result[rows_[i]][columns_[j]] = sums_[i][j] * sign;
    }
  }

 private:
  // Returns the determinant of P times Q.
  Real<T> factor(const Matrix<T> x) {
    const Matrix<T> a = factors_;
    copy(x, a);
    std::iota(rows_.begin(), rows_.end(), 0);
    std::iota(columns_.begin(), columns_.end(), 0);
    Real<T> sign = 1;
    for (int64_t k = 0; k < n_; ++k) {
      int64_t row = k, column = k;
      for (int64_t i = k; i < n_; ++i) {
        for (int64_t j = k; j < n_; ++j) {
          if (magnitude(a[i][j]) > magnitude(a[row][column])) row = i, column = j;
        }
      }
      if (a[row][column] == T{}) break;
      if ((row != k) != (column != k)) sign = -sign;
      swap_rows(a, k, row);
      for (int64_t i = 0; i < n_; ++i) std::swap(a[i][k], a[i][column]);
      std::swap(rows_[k], rows_[row]);
      std::swap(columns_[k], columns_[column]);
      for (int64_t i = k + 1; i < n_; ++i) add_multiple(a[i] + k + 1, -(a[i][k] /= a[k][k]), a[k] + k + 1, n_ - k - 1);
      divide(a[k] + k + 1, a[k][k], n_ - k - 1);
    }
    return sign;
  }

  // Puts x between the inverses of L and U, or between their transposes.
  void transform(const Matrix<T> x, Form form) const {
    fill(spare_, T{});
    subtract_product(spare_, left_, x, form);
    fill(x, T{});
    subtract_product(x, spare_, right_, kPlain, form);
  }

  // Picks a different row for each direction and for the result, in every way; the diagonal supplies the other rows.
  void choose() {
    if (chosen_.size() > directions_.size()) return add_terms();
    for (int64_t i = 0; i < n_; ++i) {
      if (std::ranges::count(chosen_, i)) continue;
      chosen_.push_back(i);
      choose();
      chosen_.pop_back();
    }
  }

  void add_terms() {
    ScaledProduct<T> rest;
    for (int64_t i = 0; i < n_; ++i) {
      if (!std::ranges::count(chosen_, i)) rest.multiply(factors_[i][i]);
    }
    Dims order;
    while (order.size() < chosen_.size()) order.push_back(order.size());
    do {
      T term = rest.value();
      for (size_t k = 0; k < directions_.size(); ++k) {
        term = times(term, directions_[k][chosen_[k]][chosen_[order[k]]]);
        for (size_t later = k + 1; later < order.size(); ++later) term = order[later] < order[k] ? -term : term;
      }
      sums_[chosen_.back()][chosen_[order.back()]] += term;
    } while (std::next_permutation(order.begin(), order.end()));
  }

  Workspace space_;
  const int64_t n_;
  const Matrix<T> factors_, left_, right_, sums_, spare_;
  std::vector<Matrix<T>> directions_;
  std::vector<int64_t> rows_, columns_, chosen_;
};

// The determinant times the inverse's transpose is quicker, and as accurate wherever both are in range.
template <class T>
bool cofactors_by_inverse(const Matrix<T> x, Elimination<T>& elimination, const Matrix<T> result) {
  const T determinant = determinant_of(x, elimination).value();
  if (!std::isnormal(magnitude(determinant))) return false;
  elimination.invert(result);
  for (int64_t i = 0; i < x.rows; ++i) {
    for (int64_t j = 0; j <= i; ++j) {
      const T lower = times(result[i][j], determinant), upper = times(result[j][i], determinant);
      result[i][j] = upper;
      result[j][i] = lower;
    }
  }
  return !std::isnan(largest(result));
}

}  // namespace

void determinant(const Arg& x, const Arg& result) {
  visit_inexact(x.dtype(), [&]<class T>(T) {
    const Batch<T> matrices(x);
    Elimination<T> elimination(matrices.rows);
    for (int64_t i = 0; i < matrices.count; ++i) result.as<T>()[i] = determinant_of(matrices[i], elimination).value();
  });
}

void log_determinant(const Arg& x, const Arg& sign, const Arg& logarithm) {
  visit_inexact(x.dtype(), [&]<class T>(T) {
    const Batch<T> matrices(x);
    Elimination<T> elimination(matrices.rows);
    for (int64_t i = 0; i < matrices.count; ++i) {
      const ScaledProduct<T> product = determinant_of(matrices[i], elimination);
      sign.as<T>()[i] = product.sign();
      logarithm.as<Real<T>>()[i] = product.logarithm();
    }
  });
}

void cofactors(Args in, const Arg& result) {
  visit_inexact(result.dtype(), [&]<class T>(T) {
    const Batch<T> matrices(in[0]), results(result);
    Elimination<T> elimination(matrices.rows);
    std::unique_ptr<Cofactors<T>> general;
    for (int64_t i = 0; i < matrices.count; ++i) {
      if (in.size() == 1 && cofactors_by_inverse(matrices[i], elimination, results[i])) continue;
      if (!general) general = std::make_unique<Cofactors<T>>(matrices.rows, in.size() - 1);
      general->compute(in, i, results[i]);
    }
  });
}

}  // namespace tapegrad::linalg
