// NumPy's basic indexing.
#include <cstring>

#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/strided.h"

namespace tapegrad {
namespace {

using Kind = IndexItem::Kind;

// The part of a dense array that an index selects. Offset and strides mean something only for a static shape.
class Window {
 public:
  Window(const Spec& whole, const Index& index) {
    const auto count = [&](Kind kind) -> size_t { return std::ranges::count(index, kind, &IndexItem::kind); };
    if (count(Kind::ellipsis) > 1) fail(Fault::index, "an index can have only one ellipsis");
    for (const IndexItem& item : index) {
      if (item.step == 0) fail(Fault::value, "a slice's step cannot be zero");
    }
    if (!whole.shape.ranked) {
      shape = Shape::unranked();
      return;
    }
    const size_t rank = whole.shape.rank(), indexed = count(Kind::position) + count(Kind::range);
    if (indexed > rank) fail(Fault::index, indexed, " indices are too many for rank ", rank);

    const Dims steps = dense_strides(whole.shape, item_size(whole.dtype));
    size_t axis = 0;
    const auto keep_until = [&](size_t end) {
      for (; axis < end; ++axis) add_axis(whole.shape[axis], steps[axis]);
    };
    for (const IndexItem& item : index) {
      if (item.kind == Kind::new_axis) {
        add_axis(1, 0);
      } else if (item.kind == Kind::ellipsis) {
        keep_until(axis + rank - indexed);
      } else {
        item.kind == Kind::range ? take_range(item, whole.shape[axis], steps[axis])
                                 : take_position(*item.start, axis, whole.shape[axis], steps[axis]);
        ++axis;
      }
    }
    keep_until(rank);
  }

  Shape shape;
  Dims strides;
  int64_t offset = 0;

 private:
  void add_axis(int64_t length, int64_t stride) {
    shape.dims.push_back(length);
    strides.push_back(stride);
  }

  void take_position(int64_t position, size_t axis, int64_t length, int64_t stride) {
    if (length == kUnknown) return;
    if (position < -length || position >= length) {
      fail(Fault::index, "index ", position, " is out of range for axis ", axis, " of length ", length);
    }
    offset += (position < 0 ? position + length : position) * stride;
  }

  void take_range(const IndexItem& range, int64_t length, int64_t stride) {
    if (length == kUnknown) return add_axis(kUnknown, 0);
    // Any longer step selects the same elements, and could overflow.
    const int64_t step = std::clamp(range.step.value_or(1), -length - 1, length + 1);
    const int64_t lowest = step > 0 ? 0 : -1, highest = lowest + length;
    const auto bound = [&](std::optional<int64_t> given, int64_t fallback) {
      return given ? std::clamp(*given < 0 ? *given + length : *given, lowest, highest) : fallback;
    };
    const int64_t start = bound(range.start, step > 0 ? lowest : highest);
    const int64_t stop = bound(range.stop, step > 0 ? highest : lowest);
    const int64_t span = step > 0 ? stop - start : start - stop;
    if (span > 0) offset += start * stride;
    add_axis(span > 0 ? (span - 1) / std::abs(step) + 1 : 0, step * stride);
  }
};

Window window_of(const Spec& whole, const Attrs& attrs) { return Window(whole, attrs.get<Index>("index")); }

Op slice_op() {
  return {
      .name = "slice",
      .inputs = {"x"},
      .attrs = {{"index", AttrType::index}},
      .shape = [](Args in, const Attrs& attrs) { return one_spec(in[0].dtype(), window_of(*in[0].spec, attrs).shape); },
      .kernel =
          [](Args in, Args out, const Attrs& attrs) {
            const Window window = window_of(*in[0].spec, attrs);
            const int64_t item = item_size(in[0].dtype());
            copy_strided(window.shape, item, in[0].as<std::byte>() + window.offset, window.strides, out[0].data,
                         dense_strides(window.shape, item));
          },
      .gradient = [](const Backward& b) -> Tensors { return {op<"unslice_like">({b.grad(), b.x()}, b.attrs)}; },
  };
}

// Zeros, with `x` where the index points.
Op unslice_like_op() {
  return {
      .name = "unslice_like",
      .inputs = {"x", "like"},
      .first_shape_only = 1,
      .attrs = {{"index", AttrType::index}},
      .shape =
          [](Args in, const Attrs& attrs) {
            require_shape(in[0], window_of(*in[1].spec, attrs).shape, "x");
            return one_spec(in[0].dtype(), in[1].shape());
          },
      .kernel =
          [](Args in, Args out, const Attrs& attrs) {
            const Window window = window_of(*out[0].spec, attrs);
            const int64_t item = item_size(in[0].dtype());
            std::memset(out[0].data, 0, out[0].spec->bytes());
            copy_strided(window.shape, item, in[0].data, dense_strides(window.shape, item),
                         out[0].as<std::byte>() + window.offset, window.strides);
          },
      .gradient = [](const Backward& b) -> Tensors { return {op<"slice">({b.grad()}, b.attrs)}; },
  };
}

}  // namespace

std::vector<Op> slicing_ops() { return {slice_op(), unslice_like_op()}; }

}  // namespace tapegrad
