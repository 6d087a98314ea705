// Ops on single axes, and on the diagonals and triangles of the last two. None needs the rank to be known.
#include <cstring>

#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/strided.h"

namespace tapegrad {
namespace {

Dims moved(const Dims& dims, const Attrs& attrs) {
  const Dims &source = attrs.get<Dims>("source"), &destination = attrs.get<Dims>("destination");
  const size_t rank = dims.size();
  const uint64_t leaving = axis_mask(source, rank), arriving = axis_mask(destination, rank);
  Dims result(rank);
  for (size_t i = 0; i < source.size(); ++i) {
    result[resolve_axis(destination[i], rank)] = dims[resolve_axis(source[i], rank)];
  }
  for (size_t from = 0, to = 0; from < rank; ++from) {
    if (leaving >> from & 1) continue;
    while (arriving >> to & 1) ++to;
    result[to++] = dims[from];
  }
  return result;
}

Op moveaxis_op() {
  return {
      .name = "moveaxis",
      .inputs = {"x"},
      .attrs = {{"source", AttrType::integers}, {"destination", AttrType::integers}},
      .shape =
          [](Args in, const Attrs& attrs) {
            if (attrs.get<Dims>("source").size() != attrs.get<Dims>("destination").size()) {
              fail(Fault::value, "source and destination must list as many axes");
            }
            const Shape& shape = in[0].shape();
            return one_spec(in[0].dtype(), shape.ranked ? Shape{moved(shape.dims, attrs)} : shape);
          },
      .kernel =
          [](Args in, Args out, const Attrs& attrs) {
            const int64_t item = item_size(in[0].dtype());
            copy_strided(out[0].shape(), item, in[0].data, moved(dense_strides(in[0].shape(), item), attrs),
                         out[0].data, dense_strides(out[0].shape(), item));
          },
      .gradient = [](const Backward& b) -> Tensors {
        return {op<"moveaxis">({b.grad()}, {{"source", b.attrs["destination"]}, {"destination", b.attrs["source"]}})};
      },
  };
}

Op squeeze_op() {
  return {
      .name = "squeeze",
      .inputs = {"x"},
      .attrs = {{"axis", AttrType::integers}},
      .shape =
          [](Args in, const Attrs& attrs) {
            const Shape& from = in[0].shape();
            if (!from.ranked) return Specs{*in[0].spec};
            const uint64_t mask = axis_mask(attrs.get<Dims>("axis"), from.rank());
            Shape to;
            for (size_t axis = 0; axis < from.rank(); ++axis) {
              if (!(mask >> axis & 1)) {
                to.dims.push_back(from[axis]);
              } else if (!compatible(from[axis], 1)) {
                fail(Fault::value, "axis ", axis, " has length ", from[axis], ", not 1");
              }
            }
            return one_spec(in[0].dtype(), to);
          },
      .gradient = [](const Backward& b) -> Tensors { return {reshape_like(b.grad(), b.x())}; },
  };
}

template <bool upper>
void triangle_kernel(Args in, Args out, const Attrs& attrs) {
  const Shape& shape = in[0].shape();
  const int64_t rows = shape[shape.rank() - 2], columns = shape[shape.rank() - 1], item = item_size(in[0].dtype());
  const int64_t k = std::clamp(attrs.get<int64_t>("k"), -rows, columns), width = columns * item;
  std::memset(out[0].data, 0, out[0].spec->bytes());
  for (int64_t offset = 0; offset < out[0].spec->bytes();) {
    for (int64_t i = 0; i < rows; ++i, offset += width) {
      const int64_t edge = std::clamp<int64_t>(i + k + !upper, 0, columns) * item, first = offset + (upper ? edge : 0);
      std::memcpy(out[0].as<std::byte>() + first, in[0].as<std::byte>() + first, upper ? width - edge : edge);
    }
  }
}

template <OpName name, bool upper>
Op triangle_op() {
  return {
      .name = name.letters,
      .inputs = {"x"},
      .attrs = {{"k", AttrType::integer, int64_t{0}}},
      .shape =
          [](Args in, const Attrs&) {
            require_rank_at_least(in[0], 2, "x");
            return Specs{*in[0].spec};
          },
      .kernel = triangle_kernel<upper>,
      .gradient = [](const Backward& b) -> Tensors { return {op<name>({b.grad()}, b.attrs)}; },
  };
}

// Where one diagonal of each matrix lies in a dense array. Offset and strides mean something only for a static shape.
struct Diagonals {
  Diagonals(const Arg& whole, const Attrs& attrs) : shape(whole.shape()) {
    require_rank_at_least(whole, 2, "a batch of matrices");
    if (!shape.ranked) return;
    const int64_t item = item_size(whole.dtype()), columns = shape.dims.back();
    strides = dense_strides(shape, item);
    strides.pop_back();
    strides.back() += item;
    shape.dims.pop_back();
    const int64_t rows = std::exchange(shape.dims.back(), kUnknown);
    if (rows == kUnknown || columns == kUnknown) return;
    const int64_t k = std::clamp(attrs.get<int64_t>("offset"), -rows, columns);
    shape.dims.back() = k > 0 ? std::min(rows, columns - k) : std::min(rows + k, columns);
    if (shape.size() > 0) offset = (k > 0 ? k : -k * columns) * item;
  }

  Shape shape;
  Dims strides;
  int64_t offset = 0;
};

Op diagonal_op() {
  return {
      .name = "diagonal",
      .inputs = {"x"},
      .attrs = {{"offset", AttrType::integer, int64_t{0}}},
      .shape = [](Args in, const Attrs& attrs) { return one_spec(in[0].dtype(), Diagonals(in[0], attrs).shape); },
      .kernel =
          [](Args in, Args out, const Attrs& attrs) {
            const Diagonals part(in[0], attrs);
            const int64_t item = item_size(in[0].dtype());
            copy_strided(part.shape, item, in[0].as<std::byte>() + part.offset, part.strides, out[0].data,
                         dense_strides(part.shape, item));
          },
      .gradient = [](const Backward& b) -> Tensors { return {op<"undiagonal_like">({b.grad(), b.x()}, b.attrs)}; },
  };
}

// Zeros, with `x` on one diagonal of each matrix.
Op undiagonal_like_op() {
  return {
      .name = "undiagonal_like",
      .inputs = {"x", "like"},
      .first_shape_only = 1,
      .attrs = {{"offset", AttrType::integer, int64_t{0}}},
      .shape =
          [](Args in, const Attrs& attrs) {
            require_shape(in[0], Diagonals(in[1], attrs).shape, "x");
            return one_spec(in[0].dtype(), in[1].shape());
          },
      .kernel =
          [](Args in, Args out, const Attrs& attrs) {
            const Diagonals part(out[0], attrs);
            const int64_t item = item_size(in[0].dtype());
            std::memset(out[0].data, 0, out[0].spec->bytes());
            copy_strided(part.shape, item, in[0].data, dense_strides(part.shape, item),
                         out[0].as<std::byte>() + part.offset, part.strides);
          },
      .gradient = [](const Backward& b) -> Tensors { return {op<"diagonal">({b.grad()}, b.attrs)}; },
  };
}

}  // namespace

std::vector<Op> rearrange_ops() {
  return {moveaxis_op(), squeeze_op(),        triangle_op<"tril", false>(), triangle_op<"triu", true>(),
          diagonal_op(), undiagonal_like_op()};
}

}  // namespace tapegrad
