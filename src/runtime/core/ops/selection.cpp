// Selecting by several arrays of indices at once, or by one that has an index for each element of the result.
#include <bit>
#include <cstring>

#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/strided.h"

namespace tapegrad {
namespace {

// A selection is a list of runs of elements. The one numbered (i, j, k) starts at outer[i] + middle[j] + inner[k].
struct Runs {
  std::vector<int64_t> outer{0}, middle, inner{0};
  int64_t length = 1;

  void for_each(auto&& visit) const {
    int64_t selected = 0;
    for (int64_t i : outer) {
      if (length == 1 && inner.size() == 1) {
        for (int64_t j : middle) visit(i + j, selected++, 1);
        continue;
      }
      for (int64_t j : middle) {
        for (int64_t k : inner) visit(i + j + k, std::exchange(selected, selected + length), length);
      }
    }
  }
};

// Turns the offsets of an array's elements into those of the array with one more axis at its end.
void append_axis(std::vector<int64_t>& offsets, int64_t length, int64_t stride) {
  std::vector<int64_t> longer(offsets.size() * length);
  int64_t* next = longer.data();
  for (int64_t offset : offsets) {
    for (int64_t i = 0; i < length; ++i) *next++ = offset + i * stride;
  }
  offsets = std::move(longer);
}

// Adds the distance that each index stands for to its offset. `offsets` has the shape that the indices broadcast to.
void add_indices(std::vector<int64_t>& offsets, const Shape& shape, const Arg& indices, const Shape& whole,
                 size_t axis) {
  const int64_t length = whole[axis], stride = whole.size(axis + 1, whole.rank()), item = item_size(indices.dtype());
  Tensor stretched;
  if (indices.size() != shape.size()) {
    stretched = Tensor::allocate({indices.dtype(), shape});
    copy_strided(shape, item, indices.data, broadcast_strides(indices.shape(), shape, item), stretched.data(),
                 dense_strides(shape, item));
  }
  visit_integer(indices.dtype(), [&]<class I>(I) {
    const I* next = static_cast<const I*>(stretched ? stretched.data() : indices.data);
    for (int64_t& offset : offsets) {
      // Read once, because another thread may write borrowed memory between a check and a use.
      const int64_t index = *next++, position = index < 0 ? index + length : index;
      if (position < 0 || position >= length) {
        fail(Fault::index, "index ", index, " is out of range for axis ", axis, " of length ", length);
      }
      offset += position * stride;
    }
  });
}

Shape broadcast_indices(Args indices) {
  for (const Arg& each : indices) require_indices(each, "the indices");
  try {
    return broadcast_all(indices);
  } catch (const Error& error) {
    fail(Fault::index, "the indices' ", error.what());
  }
}

// NumPy's indexing by arrays, one for each of `axes`. Their common shape goes first, or where the first of them was.
struct ByArrays {
  static std::vector<AttrSchema> attrs() { return {{"axes", AttrType::integers}, {"front", AttrType::boolean, false}}; }

  static size_t place(const Shape& whole, const Attrs& attrs) {
    return attrs.get<bool>("front") ? 0 : std::countr_zero(axis_mask(attrs.get<Dims>("axes"), whole.rank()));
  }

  static Shape shape(const Shape& whole, Args indices, const Attrs& attrs) {
    const Dims& axes = attrs.get<Dims>("axes");
    if (axes.size() != indices.size()) fail(Fault::value, "needs one axis for each array of indices");
    const Shape common = broadcast_indices(indices);
    if (!whole.ranked || !common.ranked) return Shape::unranked();
    const uint64_t indexed = axis_mask(axes, whole.rank());
    Shape result;
    for (size_t axis = 0, first = place(whole, attrs); axis < whole.rank(); ++axis) {
      for (size_t i = 0; axis == first && i < common.rank(); ++i) result.dims.push_back(common[i]);
      if (!(indexed >> axis & 1)) result.dims.push_back(whole[axis]);
    }
    return result;
  }

  static Runs runs(const Shape& whole, const Shape& selected, Args indices, const Attrs& attrs) {
    const Dims& axes = attrs.get<Dims>("axes");
    const Shape common = broadcast_all(indices);
    Runs runs{.middle = std::vector<int64_t>(common.size())};
    for (size_t i = 0; i < axes.size(); ++i) {
      add_indices(runs.middle, common, indices[i], whole, resolve_axis(axes[i], whole.rank()));
    }
    if (selected.size() == 0) return {};
    const uint64_t indexed = axis_mask(axes, whole.rank());
    const size_t end = std::bit_width(indexed), first = place(whole, attrs);
    for (size_t axis = 0; axis < end; ++axis) {
      if (indexed >> axis & 1) continue;
      append_axis(axis < first ? runs.outer : runs.inner, whole[axis], whole.size(axis + 1, whole.rank()));
    }
    runs.length = whole.size(end, whole.rank());
    return runs;
  }
};

// The indices have the rank of the array, and broadcast with it along every axis but one.
struct AlongAxis {
  static std::vector<AttrSchema> attrs() { return {{"axis", AttrType::integer, int64_t{-1}}}; }

  static Shape shape(Shape whole, Args indices, const Attrs& attrs) {
    require_indices(indices[0], "the indices");
    const Shape& given = indices[0].shape();
    if (!whole.ranked || !given.ranked) return Shape::unranked();
    if (whole.rank() != given.rank()) fail(Fault::value, "the indices must have rank ", whole.rank());
    whole.dims[resolve_axis(attrs.get<int64_t>("axis"), whole.rank())] = 1;
    return broadcast(whole, given);
  }

  static Runs runs(const Shape& whole, const Shape& selected, Args indices, const Attrs& attrs) {
    if (selected.size() == 0) return {};
    const size_t along = resolve_axis(attrs.get<int64_t>("axis"), whole.rank());
    const Dims strides = broadcast_strides(whole, selected, 1);
    Runs runs{.middle = {0}};
    for (size_t axis = 0; axis < whole.rank(); ++axis) {
      append_axis(runs.middle, selected[axis], axis == along ? 0 : strides[axis]);
    }
    add_indices(runs.middle, selected, indices[0], whole, along);
    return runs;
  }
};

void gather_runs(const Runs& runs, const Arg& whole, const Arg& selected) {
  visit_dtype(whole.dtype(), [&]<class T>(T) {
    runs.for_each([from = whole.as<const T>(), to = selected.as<T>()](int64_t there, int64_t here, int64_t length) {
      for (int64_t i = 0; i < length; ++i) to[here + i] = from[there + i];
    });
  });
}

void scatter_runs(const Runs& runs, const Arg& selected, const Arg& whole) {
  std::memset(whole.data, 0, whole.spec->bytes());
  visit_inexact(whole.dtype(), [&]<class T>(T) {
    runs.for_each([from = selected.as<const T>(), to = whole.as<T>()](int64_t there, int64_t here, int64_t length) {
      for (int64_t i = 0; i < length; ++i) to[there + i] += from[here + i];
    });
  });
}

Tensors apply_with_indices(const Op& op, Tensors inputs, TensorSpan indices, const Attrs& attrs) {
  for (const Tensor& each : indices) inputs.push_back(each);
  return apply_op(op, inputs, attrs);
}

// The op that selects, and its transpose, which adds into zeros.
template <class Rule, OpName gather, OpName scatter>
void add_selection(std::vector<Op>& ops, bool variadic) {
  ops.push_back({
      .name = gather.letters,
      .inputs = {"x", "indices"},
      .variadic = variadic,
      .attrs = Rule::attrs(),
      .shape =
          [](Args in, const Attrs& attrs) {
            return one_spec(in[0].dtype(), Rule::shape(in[0].shape(), in.subspan(1), attrs));
          },
      .kernel =
          [](Args in, Args out, const Attrs& attrs) {
            gather_runs(Rule::runs(in[0].shape(), out[0].shape(), in.subspan(1), attrs), in[0], out[0]);
          },
      .checks_values = true,
      .gradient =
          [](const Backward& b) {
            return apply_with_indices(builtin<scatter>(), {b.grad(), b.x()}, b.inputs.subspan(1), b.attrs);
          },
  });
  ops.push_back({
      .name = scatter.letters,
      .inputs = {"x", "like", "indices"},
      .variadic = variadic,
      .attrs = Rule::attrs(),
      .shape =
          [](Args in, const Attrs& attrs) {
            require_kinds(in[0], kInexact);
            require_shape(in[0], Rule::shape(in[1].shape(), in.subspan(2), attrs), "x");
            return one_spec(in[0].dtype(), in[1].shape());
          },
      .kernel =
          [](Args in, Args out, const Attrs& attrs) {
            scatter_runs(Rule::runs(out[0].shape(), in[0].shape(), in.subspan(2), attrs), in[0], out[0]);
          },
      .checks_values = true,
      .gradient =
          [](const Backward& b) {
            return apply_with_indices(builtin<gather>(), {b.grad()}, b.inputs.subspan(2), b.attrs);
          },
  });
}

}  // namespace

std::vector<Op> selection_ops() {
  std::vector<Op> ops;
  add_selection<ByArrays, "gather_nd", "scatter_nd_like">(ops, true);
  add_selection<AlongAxis, "take_along_axis", "scatter_along_axis_like">(ops, false);
  return ops;
}

}  // namespace tapegrad
