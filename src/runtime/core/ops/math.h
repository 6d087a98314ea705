// Builds ops from the vector functions for floats, and from scalar functions for complex numbers.
#pragma once

#include "core/ops/elementwise.h"

namespace tapegrad {

inline Op fetching(Op op) {
  op.loop_fetches = true;
  return op;
}

template <MathFunction function>
Op real_math_op(const char* name, PlainRule gradient, size_t arity = 1) {
  const auto loop = [](Args in, const Attrs&) { return math_loop(function, in[0].dtype()); };
  return fetching(elementwise(name, arity, kFloats, Promotion::floating, loop, gradient));
}

// complex64 is computed in double precision too, which halves the code and costs little beside the C library's time.
using ComplexFunction = std::complex<double> (*)(const std::complex<double>&);
void map_complex(ComplexFunction f, DType dtype, int64_t count, const void* in, void* out);

template <MathFunction function, ComplexFunction on_complex, PlainRule gradient>
Op math_op(const char* name) {
  const auto loop = [](Args in, const Attrs&) {
    if (is_float(in[0].dtype())) return math_loop(function, in[0].dtype());
    return visit_kinds<kComplexes>(in[0].dtype(), []<class T>(T) -> Loop {
      return
          [](int64_t count, const void* const* x, void* out) { map_complex(on_complex, kDTypeOf<T>, count, *x, out); };
    });
  };
  return fetching(elementwise(name, 1, kInexact, Promotion::floating, loop, holomorphic<gradient>));
}

}  // namespace tapegrad
