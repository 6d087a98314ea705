#include "core/ops/elementwise.h"
#include "core/ops/families.h"

namespace tapegrad {
namespace {

// Any byte but zero is true.
template <class F>
struct OnTruth {
  auto operator()(auto x, auto y) const { return F{}(x, y); }
  bool operator()(Bool x, Bool y) const { return F{}(x != 0, y != 0); }
};

template <class Compare, Kinds kinds = kOrdered>
Op comparison(const char* name) {
  return binary_op<OnTruth<Compare>, kinds>(name, Promotion::common);
}

struct Invert {
  auto operator()(auto x) const { return ~x; }
  bool operator()(Bool x) const { return !x; }
};

// C++ leaves a shift by the width or more undefined. Here every bit moves out, as in NumPy.
template <class T>
bool within_width(T count) {
  return static_cast<std::make_unsigned_t<T>>(count) < 8 * sizeof(T);
}
struct LeftShift {
  auto operator()(auto x, auto count) const { return within_width(count) ? x << count : 0; }
};
struct RightShift {
  auto operator()(auto x, auto count) const { return x >> (within_width(count) ? count : 8 * sizeof(x) - 1); }
};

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
      comparison<std::equal_to<>, kAllKinds>("equal"),
      comparison<std::not_equal_to<>, kAllKinds>("not_equal"),
      comparison<std::less<>>("less"),
      comparison<std::less_equal<>>("less_equal"),
      comparison<std::greater<>>("greater"),
      comparison<std::greater_equal<>>("greater_equal"),
      binary_op<OnTruth<std::bit_and<>>, kBooleans>("logical_and", Promotion::none),
      binary_op<OnTruth<std::bit_or<>>, kBooleans>("logical_or", Promotion::none),
      unary_op<std::logical_not<>, kBooleans>("logical_not", Promotion::none),
      binary_op<OnTruth<std::bit_xor<>>, kBooleans>("logical_xor", Promotion::none),
      binary_op<OnTruth<std::bit_and<>>, kBitwise>("bitwise_and", Promotion::common),
      binary_op<OnTruth<std::bit_or<>>, kBitwise>("bitwise_or", Promotion::common),
      binary_op<OnTruth<std::bit_xor<>>, kBitwise>("bitwise_xor", Promotion::common),
      unary_op<Invert, kBitwise>("bitwise_invert", Promotion::none),
      binary_op<LeftShift, kIntegers>("bitwise_left_shift", Promotion::common),
      binary_op<RightShift, kIntegers>("bitwise_right_shift", Promotion::common),
      where_op(),
  };
}

}  // namespace tapegrad
