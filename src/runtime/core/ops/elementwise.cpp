#include "core/ops/elementwise.h"

namespace tapegrad {

Op elementwise(const char* name, size_t arity, Kinds kinds, const ResultDTypes& results, Promotion promotion,
               decltype(Op::loop) loop, PlainRule gradient) {
  Op op{.name = name,
        .inputs = {"x", "y"},
        .promotion = promotion,
        .shape =
            [kinds, results](Args in, const Attrs&) {
              for (const Arg& arg : in) require_kinds(arg, kinds);
              const Shape &x = in[0].shape(), &y = in.back().shape();
              Specs specs(1);
              specs[0].dtype = results[static_cast<size_t>(in[0].dtype())];
              if (x == y || y == Shape{}) {
                specs[0].shape.ranked = x.ranked;
                for (int64_t dim : x.dims) specs[0].shape.dims.push_back(dim);
              } else {
                specs[0].shape = broadcast(x, y);
              }
              return specs;
            },
        .loop = loop,
        .differentiable = gradient != nullptr,
        .gradient = gradient};
  op.inputs.resize(arity);
  return op;
}

Op elementwise(const char* name, size_t arity, Kinds kinds, Promotion promotion, decltype(Op::loop) loop,
               PlainRule gradient) {
  return elementwise(name, arity, kinds, std::to_array(kDTypes), promotion, loop, gradient);
}

Op rejecting_some_integers(Op op) {
  op.checks_values = true;
  op.may_reject = [](Args in, const Attrs&) { return is_integer(in[0].dtype()); };
  return op;
}

}  // namespace tapegrad
