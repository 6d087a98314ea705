#include "core/linalg/iteration.h"

namespace tapegrad::linalg {
namespace {

// Two or three are usual.
constexpr int64_t kMostSweepsPerValue = 60;
// Beside a norm near one.
constexpr double kNegligible = 1e-34;

// The rotation that maps (x, y) to (length, 0).
struct Givens {
  Givens(double x, double y) {
    const double square = x * x + y * y;
    if (square > 1e-290) [[likely]] {
      // The root and the reciprocal do not wait for each other.
      length = std::sqrt(square);
      const double inverse = 1 / square;
      c = x * inverse * length, s = y * inverse * length;
    } else if (x != 0 || y != 0) {
      const Givens scaled(x * 0x1p600, y * 0x1p600);
      c = scaled.c, s = scaled.s, length = scaled.length * 0x1p-600;
    }
  }
  double c = 1, s = 0, length = 0;
};

// Calls `sweep` with the ends of the last block that is not yet diagonal, until there is none.
void sweep_blocks(int64_t n, const double* d, double* e, double epsilon, auto&& sweep) {
  const auto splits = [&](int64_t i) {
    return std::abs(e[i]) <= std::max(epsilon / 2 * (std::abs(d[i]) + std::abs(d[i + 1])), kNegligible);
  };
  int64_t sweeps = 0;
  for (int64_t last = n - 1; last > 0;) {
    int64_t first = last;
    while (first > 0 && !splits(first - 1)) --first;
    if (first > 0) e[first - 1] = 0;
    if (first == last) {
      --last;
      continue;
    }
    if (++sweeps > kMostSweepsPerValue * n) fail(Fault::numerics, "the iteration did not converge");
    sweep(first, last);
  }
}

// Of the matrix (f g; 0 h).
double smaller_singular_value(double f, double g, double h) {
  f = std::abs(f), h = std::abs(h);
  return 2 * f * h / (std::sqrt((f + h) * (f + h) + g * g) + std::sqrt((f - h) * (f - h) + g * g));
}

// Demmel and Kahan's sweep without a shift, which moves a zero on the diagonal to the end and splits it off.
void sweep_unshifted(int64_t first, int64_t last, double* d, double* e, Rotations& left, Rotations& right) {
  Givens across(1, 0), down(1, 0);
  for (int64_t i = first; i < last; ++i) {
    across = Givens(d[i] * across.c, e[i]);
    if (i > first) e[i - 1] = down.s * across.length;
    down = Givens(down.c * across.length, d[i + 1] * across.s);
    d[i] = down.length;
    right.add(across.c, across.s);
    left.add(down.c, down.s);
  }
  const double end = d[last] * across.c;
  d[last] = end * down.c;
  e[last - 1] = end * down.s;
}

void sweep_shifted(int64_t first, int64_t last, double* d, double* e, Rotations& left, Rotations& right) {
  const double shift = smaller_singular_value(d[last - 1], e[last - 1], d[last]);
  double x = (d[first] - shift) * (d[first] + shift), bulge = d[first] * e[first];
  for (int64_t i = first; i < last; ++i) {
    const Givens across(x, bulge);
    if (i > first) e[i - 1] = across.length;
    const double beside = across.c * e[i] - across.s * d[i], next = across.c * d[i + 1];
    const Givens down(across.c * d[i] + across.s * e[i], across.s * d[i + 1]);
    d[i] = down.length;
    x = down.c * beside + down.s * next;
    d[i + 1] = down.c * next - down.s * beside;
    if (i + 1 < last) {
      bulge = down.s * e[i + 1];
      e[i + 1] *= down.c;
    }
    right.add(across.c, across.s);
    left.add(down.c, down.s);
  }
  e[last - 1] = x;
}

}  // namespace

void Rotations::begin_sweep(int64_t first, int64_t last) {
  if (!data_) return;
  if (count_ + 2 * (last - first) > angles_.size()) flush();
  sweeps_.push_back({first, last});
}

template <int packets, class R>
void Rotations::rotate_strip(R* strip, const R* angles) const {
  constexpr int64_t width = kWidth<R>;
  const int64_t stride = stride_;
  for (const Sweep sweep : sweeps_) {
    R* row = strip + sweep.first * stride;
    Packet<R> carried[packets];
#pragma GCC unroll 8
    for (int p = 0; p < packets; ++p) carried[p] = load(row + p * width);
    for (int64_t i = sweep.first; i < sweep.last; ++i, row += stride, angles += 2) {
      const Packet<R> c = splat(angles[0]), s = splat(angles[1]), minus_s = splat(-angles[1]);
#pragma GCC unroll 8
      for (int p = 0; p < packets; ++p) {
        const Packet<R> next = load(row + stride + p * width);
        eigen::pstoreu(row + p * width, eigen::pmadd(c, carried[p], eigen::pmul(s, next)));
        carried[p] = eigen::pmadd(minus_s, carried[p], eigen::pmul(c, next));
      }
    }
#pragma GCC unroll 8
    for (int p = 0; p < packets; ++p) eigen::pstoreu(row + p * width, carried[p]);
  }
}

template <class R>
void Rotations::rotate() {
  constexpr int64_t width = kWidth<R>;
  const R* angles;
  if constexpr (std::same_as<R, float>) {
    narrow_angles_.assign(angles_.begin(), angles_.begin() + count_);
    angles = narrow_angles_.data();
  } else {
    angles = angles_.data();
  }
  R* const data = static_cast<R*>(data_);
  int64_t at = 0;
  for (; length_ - at > 3 * width; at += 4 * width) rotate_strip<4>(data + at, angles);
  for (; length_ - at > width; at += 2 * width) rotate_strip<2>(data + at, angles);
  if (at < length_) rotate_strip<1>(data + at, angles);
}

void Rotations::flush() {
  if (count_ > 0) narrow_ ? rotate<float>() : rotate<double>();
  sweeps_.clear();
  count_ = 0;
}

void diagonalize_tridiagonal(int64_t n, double* d, double* e, double epsilon, Rotations& basis) {
  sweep_blocks(n, d, e, epsilon, [&](int64_t first, int64_t last) {
    // Wilkinson's shift: the eigenvalue of the last two rows that is nearer the last element.
    const double half = (d[last - 1] - d[last]) / 2, square = e[last - 1] * e[last - 1];
    const double shift = d[last] - square / (half + std::copysign(std::sqrt(half * half + square), half));
    double x = d[first] - shift, bulge = e[first], here = d[first], beside = e[first];
    basis.begin_sweep(first, last);
    for (int64_t i = first; i < last; ++i) {
      const Givens g(x, bulge);
      if (i > first) e[i - 1] = g.length;
      const double mixed = (d[i + 1] - here) * g.s + 2 * beside * g.c, moved = g.s * mixed;
      d[i] = here + moved;
      here = d[i + 1] - moved;
      x = g.c * mixed - beside;
      if (i + 1 < last) bulge = g.s * e[i + 1], beside = g.c * e[i + 1];
      basis.add(g.c, g.s);
    }
    d[last] = here;
    e[last - 1] = x;
  });
  basis.flush();
}

void diagonalize_bidiagonal(int64_t n, double* d, double* e, double epsilon, Rotations& left, Rotations& right) {
  sweep_blocks(n, d, e, epsilon, [&](int64_t first, int64_t last) {
    double most = std::abs(d[last]);
    for (int64_t i = first; i < last; ++i) most = std::max({most, std::abs(d[i]), std::abs(e[i])});
    bool singular = false;
    for (int64_t i = first; i <= last; ++i) {
      if (std::abs(d[i]) <= kEpsilon<double> / 4 * most) d[i] = 0, singular = true;
    }
    left.begin_sweep(first, last);
    right.begin_sweep(first, last);
    (singular ? sweep_unshifted : sweep_shifted)(first, last, d, e, left, right);
  });
  left.flush();
  right.flush();
}

}  // namespace tapegrad::linalg
