// Ops that rearrange whole tensors.
#include <cstring>

#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/strided.h"

namespace tapegrad {
namespace {

Op shape_op() {
  return {
      .name = "shape",
      .inputs = {"x"},
      .first_shape_only = 0,
      .shape =
          [](Args in, const Attrs&) {
            const Shape& shape = in[0].shape();
            return one_spec(DType::int64, {{shape.ranked ? static_cast<int64_t>(shape.rank()) : kUnknown}});
          },
      .kernel = [](Args in, Args out, const Attrs&) { std::ranges::copy(in[0].shape().dims, out[0].as<int64_t>()); },
      .differentiable = false,
  };
}

Tensors reshape_gradient(const Backward& b) { return {reshape_like(b.grad(), b.x())}; }

void check_same_size(const Shape& from, const Shape& to) {
  if (from.is_static() && to.is_static() && from.size() != to.size()) {
    fail(Fault::value, "cannot arrange ", from.size(), " elements as ", to);
  }
}

Specs reshape_shape(Args in, const Attrs& attrs) {
  const Shape& from = in[0].shape();
  Shape to{attrs.get<Dims>("shape")};
  check_limits(to);
  if (std::ranges::count(to.dims, -1) > 1) fail(Fault::value, "only one dimension can be -1");
  if (const auto open = std::ranges::find(to.dims, -1); open != to.dims.end()) {
    const int64_t rest = -to.size();
    if (rest == 0) fail(Fault::value, "-1 is ambiguous beside a dimension of 0");
    if (from.is_static() && from.size() % rest != 0) {
      fail(Fault::value, "cannot arrange ", from.size(), " elements as ", format_attr(attrs["shape"]));
    }
    *open = from.is_static() ? from.size() / rest : kUnknown;
  }
  check_same_size(from, to);
  return one_spec(in[0].dtype(), to);
}

Specs reshape_like_shape(Args in, const Attrs&) {
  check_same_size(in[0].shape(), in[1].shape());
  return one_spec(in[0].dtype(), in[1].shape());
}

Specs expand_dims_shape(Args in, const Attrs& attrs) {
  const Shape& from = in[0].shape();
  if (!from.ranked) return {*in[0].spec};
  const Dims& axes = attrs.get<Dims>("axis");
  const size_t rank = from.rank() + axes.size();
  const uint64_t mask = axis_mask(axes, rank);
  Shape to;
  for (size_t axis = 0, next = 0; axis < rank; ++axis) to.dims.push_back(mask >> axis & 1 ? 1 : from[next++]);
  return one_spec(in[0].dtype(), to);
}

Dims permutation(size_t rank, const Attrs& attrs) {
  const Dims* axes = attrs.get_optional<Dims>("axes");
  if (axes && axes->size() != rank) fail(Fault::value, "axes ", format_attr(*axes), " do not permute ", rank, " axes");
  if (axes) axis_mask(*axes, rank);
  Dims order;
  for (size_t i = 0; i < rank; ++i) order.push_back(axes ? resolve_axis((*axes)[i], rank) : rank - 1 - i);
  return order;
}

Dims permuted(const Dims& dims, const Attrs& attrs) {
  Dims result;
  for (int64_t axis : permutation(dims.size(), attrs)) result.push_back(dims[axis]);
  return result;
}

Op transpose_op() {
  return {
      .name = "transpose",
      .inputs = {"x"},
      .attrs = {{"axes", AttrType::optional_integers, Attr()}},
      .shape =
          [](Args in, const Attrs& attrs) {
            const Dims* axes = attrs.get_optional<Dims>("axes");
            if (!in[0].shape().ranked && !axes) return Specs{*in[0].spec};
            const Dims dims = in[0].shape().ranked ? in[0].shape().dims : Dims(axes->size(), kUnknown);
            return one_spec(in[0].dtype(), {permuted(dims, attrs)});
          },
      .kernel =
          [](Args in, Args out, const Attrs& attrs) {
            const int64_t item = item_size(in[0].dtype());
            copy_strided(out[0].shape(), item, in[0].data, permuted(dense_strides(in[0].shape(), item), attrs),
                         out[0].data, dense_strides(out[0].shape(), item));
          },
      .gradient = [](const Backward& b) -> Tensors {
        const Dims* axes = b.attrs.get_optional<Dims>("axes");
        if (!axes) return {op<"transpose">({b.grad()}, b.attrs)};
        Dims inverse(axes->size());
        for (size_t i = 0; i < axes->size(); ++i) inverse[resolve_axis((*axes)[i], axes->size())] = i;
        return {op<"transpose">({b.grad()}, {{"axes", inverse}})};
      },
  };
}

Loop copy_loop(Args in, const Attrs&) {
  return visit_dtype(in[0].dtype(), []<class T>(T) -> Loop {
    return [](int64_t count, const void* const* x, void* out) { std::memcpy(out, *x, count * sizeof(T)); };
  });
}

Specs broadcast_shape(const Arg& x, const Shape& to) {
  check_broadcasts_to(x.shape(), to);
  return one_spec(x.dtype(), to);
}

Specs broadcast_to_shape(Args in, const Attrs& attrs) {
  const Dims& dims = attrs.get<Dims>("shape");
  for (int64_t dim : dims) {
    if (dim < 0) fail(Fault::value, "a dimension cannot be ", dim);
  }
  return broadcast_shape(in[0], {dims});
}

Tensors broadcast_gradient(const Backward& b) { return {sum_like(b.grad(), b.x())}; }

Shape concatenated(Args parts, const Attrs& attrs) {
  const auto first = std::ranges::find_if(parts, [](const Arg& part) { return part.shape().ranked; });
  if (first == parts.end()) return Shape::unranked();
  Shape shape = first->shape();
  const size_t axis = resolve_axis(attrs.get<int64_t>("axis"), shape.rank());
  int64_t length = 0;
  for (const Arg& part : parts) {
    shape.dims[axis] = kUnknown;
    if (!compatible(part.shape(), shape)) fail(Fault::value, "the shapes may differ only along axis ", axis);
    const int64_t added = part.shape().ranked ? part.shape()[axis] : kUnknown;
    length = length == kUnknown || added == kUnknown ? kUnknown : length + added;
    check_limits({{length}});
    shape = merge(shape, part.shape());
  }
  shape.dims[axis] = length;
  return shape;
}

// Visits each stretch of bytes that a part has in common with the whole.
void for_each_stretch(const Arg& whole, Args parts, const Attrs& attrs, auto&& visit) {
  const size_t axis = resolve_axis(attrs.get<int64_t>("axis"), whole.shape().rank());
  const AxisSplit split(whole.shape(), axis);
  const int64_t unit = split.inner * item_size(whole.dtype());
  std::byte* next = whole.as<std::byte>();
  for (int64_t i = 0; i < split.outer; ++i) {
    for (const Arg& part : parts) {
      const int64_t bytes = part.shape()[axis] * unit;
      visit(next, part.as<std::byte>() + i * bytes, bytes);
      next += bytes;
    }
  }
}

Op concat_op() {
  return {
      .name = "concat",
      .inputs = {"xs"},
      .variadic = true,
      .attrs = {{"axis", AttrType::integer, int64_t{0}}},
      .promotion = Promotion::common,
      .shape = [](Args in, const Attrs& attrs) { return one_spec(in[0].dtype(), concatenated(in, attrs)); },
      .kernel =
          [](Args in, Args out, const Attrs& attrs) {
            for_each_stretch(out[0], in, attrs, [](void* whole, void* part, size_t n) { std::memcpy(whole, part, n); });
          },
      .gradient =
          [](const Backward& b) {
            Tensors inputs{b.grad()};
            for (const Tensor& part : b.inputs) inputs.push_back(part);
            return apply_op(builtin<"split_like">(), inputs, b.attrs);
          },
  };
}

Op split_like_op() {
  return {
      .name = "split_like",
      .inputs = {"x", "likes"},
      .variadic = true,
      .first_shape_only = 1,
      .attrs = {{"axis", AttrType::integer, int64_t{0}}},
      .shape =
          [](Args in, const Attrs& attrs) {
            require_shape(in[0], concatenated(in.subspan(1), attrs), "x");
            Specs specs;
            for (const Arg& like : in.subspan(1)) specs.push_back({in[0].dtype(), like.shape()});
            return specs;
          },
      .kernel =
          [](Args in, Args out, const Attrs& attrs) {
            for_each_stretch(in[0], out, attrs, [](void* whole, void* part, size_t n) { std::memcpy(part, whole, n); });
          },
      .gradient = [](const Backward& b) { return apply_op(builtin<"concat">(), cotangents_or_zeros(b), b.attrs); },
  };
}

}  // namespace

std::vector<Op> layout_ops() {
  return {
      shape_op(),
      {.name = "reshape",
       .inputs = {"x"},
       .attrs = {{"shape", AttrType::integers}},
       .shape = reshape_shape,
       .gradient = reshape_gradient},
      {.name = "reshape_like",
       .inputs = {"x", "like"},
       .first_shape_only = 1,
       .shape = reshape_like_shape,
       .gradient = reshape_gradient},
      {.name = "expand_dims",
       .inputs = {"x"},
       .attrs = {{"axis", AttrType::integers}},
       .shape = expand_dims_shape,
       .gradient = reshape_gradient},
      transpose_op(),
      {.name = "broadcast_to",
       .inputs = {"x"},
       .attrs = {{"shape", AttrType::integers}},
       .shape = broadcast_to_shape,
       .loop = copy_loop,
       .gradient = broadcast_gradient},
      {.name = "broadcast_like",
       .inputs = {"x", "like"},
       .first_shape_only = 1,
       .shape = [](Args in, const Attrs&) { return broadcast_shape(in[0], in[1].shape()); },
       .loop = copy_loop,
       .gradient = broadcast_gradient},
      concat_op(),
      split_like_op(),
  };
}

}  // namespace tapegrad
