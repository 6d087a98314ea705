#include "core/linalg/iteration.h"

#include "core/simd/vector.h"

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

template <class R>
struct Strip {
  R* data;
  int64_t rows, stride;
  std::span<const Sweep> sweeps;
  const R* angles;
};

// Each sweep trails the one before it by a row, so all can pass through one stretch of rows before the next is loaded.
template <int bytes, int vectors, class R>
TAPEGRAD_INLINE void rotate_strip(const Strip<R> strip) {
  using V = simd::Vector<R, bytes>;
  constexpr int64_t kStep = bytes / sizeof(R);
  const int64_t end = strip.rows + std::ssize(strip.sweeps), height = strip.rows <= 128 ? end : 64;
  for (int64_t top = 0; top < end; top += height) {
    const R* next_angles = strip.angles;
    int64_t start = top;
    for (const Sweep sweep : strip.sweeps) {
      const int64_t first = std::max(sweep.first, start), last = std::min(sweep.last, start-- + height);
      const R* const own = std::exchange(next_angles, next_angles + 2 * (sweep.last - sweep.first));
      if (first >= last) continue;
      const R* angles = own + 2 * (first - sweep.first);
      R* row = strip.data + first * strip.stride;
      V carried[vectors];
#pragma GCC unroll 4
      for (int j = 0; j < vectors; ++j) std::memcpy(&carried[j], row + j * kStep, bytes);
      for (int64_t i = first; i < last; ++i, row += strip.stride, angles += 2) {
        const R c = angles[0], s = angles[1];
#pragma GCC unroll 4
        for (int j = 0; j < vectors; ++j) {
          V next;
          std::memcpy(&next, row + strip.stride + j * kStep, bytes);
          const V done = s * next + c * carried[j];
          std::memcpy(row + j * kStep, &done, bytes);
          carried[j] = c * next - s * carried[j];
        }
      }
#pragma GCC unroll 4
      for (int j = 0; j < vectors; ++j) {
        const V rest = carried[j];
        std::memcpy(row + j * kStep, &rest, bytes);
      }
    }
  }
}

// The last vector may reach into the padding.
template <int bytes, int vectors, class R>
TAPEGRAD_INLINE void rotate_strips(Strip<R> strip, int64_t length) {
  constexpr int64_t kStep = bytes / sizeof(R);
  for (; length > (vectors - 1) * kStep; length -= vectors * kStep, strip.data += vectors * kStep) {
    rotate_strip<bytes, vectors>(strip);
  }
  if constexpr (vectors > 1) rotate_strips<bytes, vectors / 2>(strip, length);
}

#if defined(__AVX2__) && defined(__FMA__)
// As for a matrix product, each element gets the same arithmetic at either width.
template <class R>
[[gnu::target("avx512f")]] void rotate_wide(const Strip<R> strip, int64_t length) {
  rotate_strips<64, 4>(strip, length);
}
#endif

}  // namespace

void Rotations::begin_sweep(int64_t first, int64_t last) {
  if (!data_) return;
  if (count_ + 2 * (last - first) > angles_.size()) flush();
  sweeps_.push_back({first, last});
}

template <class R>
void Rotations::rotate(const R* angles) const {
  const Strip<R> all{static_cast<R*>(data_), rows_, stride_, sweeps_, angles};
#if defined(__AVX2__) && defined(__FMA__)
  if (length_ > 16 && __builtin_cpu_supports("avx512f")) return rotate_wide(all, length_);
#endif
  rotate_strips<simd::kVectorBytes, 4>(all, length_);
}

void Rotations::flush() {
  if (count_ == 0) return;
  if (narrow_) narrow_angles_.assign(angles_.begin(), angles_.begin() + count_);
  narrow_ ? rotate(narrow_angles_.data()) : rotate(angles_.data());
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
