// Ops that keep their input's shape and do no arithmetic.
#include <cmath>
#include <limits>

#include "core/ops/elementwise.h"
#include "core/ops/families.h"

namespace tapegrad {
namespace {

Specs same_specs(Args in, const Attrs&) {
  Specs specs;
  for (const Arg& arg : in) specs.push_back(*arg.spec);
  return specs;
}

Tensors pass_through(const Backward& b) { return Tensors(b.cotangents.begin(), b.cotangents.end()); }

template <int value>
Op fill_op(const char* name) {
  const auto loop = [](Args in, const Attrs&) {
    return visit_dtype(in[0].dtype(), []<class T>(T) -> Loop {
      return [](int64_t count, const void* const*, void* out) { std::fill_n(static_cast<T*>(out), count, T(value)); };
    });
  };
  return {
      .name = name, .inputs = {"x"}, .first_shape_only = 0, .shape = same_specs, .loop = loop, .differentiable = false};
}

template <class To>
struct Convert {
  template <class From>
  To operator()(From x) const {
    using Limits = std::numeric_limits<To>;
    if constexpr (std::is_same_v<To, Bool> || std::is_same_v<From, Bool>) {
      return convert_item<To>(x != From{});
    } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
      // C++ leaves these undefined, and CPUs disagree.
      constexpr From kEnd = -static_cast<From>(Limits::min());
      return x >= kEnd ? Limits::max() : x <= -kEnd ? Limits::min() : x != x ? 0 : static_cast<To>(x);
    } else {
      return convert_item<To>(x);
    }
  }
};

Loop cast_loop(Args in, const Attrs& attrs) {
  return visit_dtype(in[0].dtype(), [&]<class From>(From) {
    return visit_dtype(attrs.get<DType>("dtype"),
                       []<class To>(To) -> Loop { return unary_loop<Convert<To>, From, To>; });
  });
}

Op cast_op() {
  return {
      .name = "cast",
      .inputs = {"x"},
      .attrs = {{"dtype", AttrType::dtype}},
      .shape =
          [](Args in, const Attrs& attrs) {
            const DType dtype = attrs.get<DType>("dtype");
            if (kind_of(dtype) & kNumbers) require_kinds(in[0], kOrdered);
            return one_spec(dtype, in[0].shape());
          },
      .loop = cast_loop,
      .gradient = [](const Backward& b) -> Tensors {
        return {cast(is_complex(b.x().dtype()) ? b.grad() : real(b.grad()), b.x().dtype())};
      },
  };
}

void check_numerics_kernel(Args in, Args out, const Attrs& attrs) {
  const int64_t parts = is_complex(in[0].dtype()) ? 2 : 1;
  visit_float(real_dtype(in[0].dtype()), [&]<class T>(T) {
    const std::span x(in[0].as<const T>(), in[0].size() * parts);
    const auto bad = std::ranges::find_if_not(x, [](T item) { return std::isfinite(item); });
    if (bad != x.end()) {
      const std::string& message = attrs.get<std::string>("message");
      fail(Fault::numerics, message, message.empty() ? "" : ": ", "found ", format_number(*bad), " at position ",
           (bad - x.begin()) / parts);
    }
    std::ranges::copy(x, out[0].as<T>());
  });
}

Op check_numerics_op() {
  return {
      .name = "check_numerics",
      .inputs = {"x"},
      .attrs = {{"message", AttrType::string, std::string()}},
      .shape =
          [](Args in, const Attrs& attrs) {
            require_kinds(in[0], kInexact);
            return same_specs(in, attrs);
          },
      .kernel = check_numerics_kernel,
      .checks_values = true,
      .gradient = [](const Backward& b) -> Tensors {
        const std::string& message = b.attrs.get<std::string>("message");
        const Attrs attrs{{"message", text("gradient", message.empty() ? "" : " of ", message)}};
        return apply_op(builtin<"check_numerics">(), b.cotangents, attrs, b.name);
      },
  };
}

}  // namespace

std::vector<Op> identity_ops() {
  return {
      {.name = "identity", .inputs = {"x"}, .shape = same_specs, .gradient = pass_through},
      {.name = "identity_n", .inputs = {"xs"}, .variadic = true, .shape = same_specs, .gradient = pass_through},
      {.name = "stop_gradient", .inputs = {"x"}, .shape = same_specs, .differentiable = false},
      fill_op<0>("zeros_like"),
      fill_op<1>("ones_like"),
      cast_op(),
      check_numerics_op(),
  };
}

}  // namespace tapegrad
