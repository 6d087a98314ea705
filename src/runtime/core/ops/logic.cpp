#include "core/ops/elementwise.h"
#include "core/ops/families.h"

namespace tapegrad {
namespace {

Specs comparison_shape(Args in, const Attrs&) { return one_spec(DType::boolean, broadcast_all(in)); }

template <class Compare>
struct OnTruth {
  bool operator()(Bool x, Bool y) const { return Compare{}(x != 0, y != 0); }
};

template <class Compare>
Loop comparison_loop(Args in, const Attrs&) {
  if (in[0].dtype() == DType::boolean) return binary_loop<OnTruth<Compare>, Bool>;
  return visit_number(in[0].dtype(), []<class T>(T) -> Loop { return binary_loop<Compare, T, Bool>; });
}

template <class Compare>
Op comparison(const char* name) {
  return {.name = name,
          .inputs = {"x", "y"},
          .promotion = Promotion::common,
          .shape = comparison_shape,
          .loop = comparison_loop<Compare>,
          .differentiable = false};
}

Specs logical_shape(Args in, const Attrs& attrs) {
  for (const Arg& arg : in) {
    if (arg.dtype() != DType::boolean) fail(Fault::type, "needs bool, not ", arg.dtype());
  }
  return comparison_shape(in, attrs);
}

template <Loop loop>
Op logical(const char* name, std::vector<std::string> inputs) {
  return {.name = name,
          .inputs = std::move(inputs),
          .shape = logical_shape,
          .loop = [](Args, const Attrs&) { return loop; },
          .differentiable = false};
}

template <class T>
void where_loop(int64_t count, const void* const* in, void* out) {
  const Bool* __restrict condition = static_cast<const Bool*>(in[0]);
  const T* __restrict x = static_cast<const T*>(in[1]);
  const T* __restrict y = static_cast<const T*>(in[2]);
  T* __restrict result = static_cast<T*>(out);
  for (int64_t i = 0; i < count; ++i) {
    // Loading both sides first is what lets this become a blend instead of a branch.
    const T yes = x[i], no = y[i];
    result[i] = condition[i] ? yes : no;
  }
}

Op where_op() {
  return {
      .name = "where",
      .inputs = {"condition", "x", "y"},
      .promotion = Promotion::common,
      .first_promoted = 1,
      .shape =
          [](Args in, const Attrs&) {
            if (in[0].dtype() != DType::boolean) fail(Fault::type, "the condition must be bool, not ", in[0].dtype());
            return one_spec(in[1].dtype(), broadcast_all(in));
          },
      .loop = [](Args in,
                 const Attrs&) { return visit_dtype(in[1].dtype(), []<class T>(T) -> Loop { return where_loop<T>; }); },
      .gradient = [](const Backward& b) -> Tensors {
        const Tensor zero = scalar_like(0, b.grad());
        return {Tensor(), partial(b, 1, [&] { return where(b.inputs[0], b.grad(), zero); }),
                partial(b, 2, [&] { return where(b.inputs[0], zero, b.grad()); })};
      },
  };
}

}  // namespace

std::vector<Op> logic_ops() {
  return {
      comparison<std::equal_to<>>("equal"),
      comparison<std::not_equal_to<>>("not_equal"),
      comparison<std::less<>>("less"),
      comparison<std::less_equal<>>("less_equal"),
      comparison<std::greater<>>("greater"),
      comparison<std::greater_equal<>>("greater_equal"),
      logical<binary_loop<OnTruth<std::bit_and<>>, Bool>>("logical_and", {"x", "y"}),
      logical<binary_loop<OnTruth<std::bit_or<>>, Bool>>("logical_or", {"x", "y"}),
      logical<unary_loop<std::logical_not<>, Bool>>("logical_not", {"x"}),
      where_op(),
  };
}

}  // namespace tapegrad
