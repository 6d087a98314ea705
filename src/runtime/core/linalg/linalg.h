// The kernels of linear algebra. Each takes batches of row-major matrices of one inexact dtype, whose shapes a shape
// rule has checked, and allocates its working space once for the batch.
//
// They are built on Eigen's vector types and on `multiply_matrices`. Eigen's own decompositions take half a minute to
// compile for each dtype, and twice LAPACK's time for inverses, eigenvectors and singular vectors.
#pragma once

#include "core/op.h"

namespace tapegrad::linalg {

// The lower factor of each matrix's Hermitian part.
void cholesky(const Arg& x, const Arg& factor);

// `factors` holds L below the diagonal and U on and above it. Step i exchanged row i with row `pivots[i]`.
void lu(const Arg& x, const Arg& factors, const Arg& pivots);
// These two broadcast the batches.
void solve(const Arg& factors, const Arg& pivots, const Arg& b, bool transpose, const Arg& x);
void solve_triangular(const Arg& a, const Arg& b, bool upper, bool transpose, const Arg& x);
void inverse(const Arg& x, const Arg& result);

void determinant(const Arg& x, const Arg& result);
void log_determinant(const Arg& x, const Arg& sign, const Arg& logarithm);
// The determinant's gradient at `in[0]`, differentiated once along each of the other inputs.
void cofactors(Args in, const Arg& result);

void qr(const Arg& x, const Arg& q, const Arg& r);
// Orthonormal bases of the columns' span and of its complement, from reflections of which none is skipped.
void complete_basis(const Arg& x, const Arg& span, const Arg& complement);

// The results are the eigenvalues of each matrix's Hermitian part, rising, and perhaps the eigenvectors.
void eigh(const Arg& x, Args results);
// The results are the singular values, falling, or else U, those and V's adjoint.
void svd(const Arg& x, Args results);
// x[i, j] / (values[j] - values[i]), with zeros on the diagonal, and NaN where the gap is lost in rounding.
void divide_by_gaps(const Arg& x, const Arg& values, const Arg& result);
// Marks the entry of each column that `eigh` and `svd` make real and positive.
void leading_entries(const Arg& x, const Arg& mask);

}  // namespace tapegrad::linalg
