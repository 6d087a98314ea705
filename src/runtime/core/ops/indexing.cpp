#include "core/ops/indexing.h"

#include "core/ops/ops.h"
#include "core/parallel/sharding.h"
#include "core/promotion.h"

namespace tapegrad {
namespace {

using IndexKind = IndexItem::Kind;

// For each axis of the mask, the positions along it of the true elements.
Tensors true_positions(const Tensor& mask) {
  const Tensor dense = mask.dense();
  const Bool* const truths = static_cast<const Bool*>(dense.data());
  const Shape& shape = mask.shape();
  const int64_t size = shape.size();
  // Each element is read once, because another thread may write borrowed memory.
  const Tensor scratch = Tensor::scratch((size + 1) * sizeof(int64_t));
  int64_t* const flat = static_cast<int64_t*>(scratch.data());
  int64_t count = 0;
  for (int64_t i = 0; i < size; ++i) {
    flat[count] = i;
    count += truths[i] != 0;
  }
  Tensors positions;
  for (size_t axis = 0; axis < std::max<size_t>(shape.rank(), 1); ++axis) {
    positions.push_back(Tensor::allocate({DType::int64, {{count}}}));
    int64_t* const to = static_cast<int64_t*>(positions.back().data());
    const int64_t stride = shape.size(axis + 1, shape.rank());
    for (int64_t i = 0; i < count; ++i) {
      to[i] = stride == 1 ? flat[i] : flat[i] / stride;
      flat[i] -= to[i] * stride;
    }
  }
  return positions;
}

// An index as two steps: a basic index, which keeps whole the axes that arrays select from, and then those arrays.
class SplitIndex {
 public:
  SplitIndex(const Tensor& x, std::span<const Subscript> parts) : x_(x) {
    bool begun = false, ended = false;
    for (const Subscript& part : parts) {
      const auto* item = std::get_if<IndexItem>(&part);
      item ? basic_.push_back(*item) : add_array(std::get<Tensor>(part));
      // NumPy puts the arrays' axes first if anything lies between two arrays, or an array and an integer.
      const bool selects = !item || item->kind == IndexKind::position;
      front_ |= selects && ended;
      ended |= begun && !selects;
      begun |= selects;
    }
  }

  Tensor apply() const {
    if (selects_first()) return select_then_slice();
    Tensors inputs{arrays_.empty() || !keeps_all() ? op<"slice">({x_}, {{"index", basic_}}) : x_};
    if (arrays_.empty()) return inputs[0];
    Dims axes;
    for (const Array& array : arrays_) {
      axes.push_back(axis_at(array.place));
      inputs.push_back(array.indices);
      if (array.mask_length != kUnknown) check_mask(public_shape(inputs[0]), axes.back(), array.mask_length);
    }
    if (axes.size() == 1 && (!front_ || axes[0] == 0)) return op<"gather">({inputs[0], inputs[1]}, {{"axis", axes[0]}});
    return apply_op(builtin<"gather_nd">(), inputs, {{"axes", axes}, {"front", front_}})[0];
  }

 private:
  struct Array {
    Tensor indices;
    size_t place;
    int64_t mask_length = kUnknown;
  };

  void add_array(const Tensor& array) {
    if (array.dtype() != DType::boolean) {
      arrays_.push_back({array, basic_.size()});
      basic_.emplace_back();
      return;
    }
    if (array.is_traced() || array.devices()) {
      fail(Fault::index, "an index into ", x_.spec(),
           " cannot be a traced or packed mask, since its values would decide the result's shape; use where()");
    }
    const bool scalar = array.shape().rank() == 0;
    size_t axis = 0;
    for (const Tensor& positions : true_positions(array)) {
      arrays_.push_back({positions, basic_.size(), scalar ? kUnknown : array.shape()[axis++]});
      basic_.push_back({scalar ? IndexKind::new_axis : IndexKind::range});
    }
  }

  void check_mask(const Shape& shape, int64_t axis, int64_t length) const {
    const int64_t actual = shape.ranked ? shape[resolve_axis(axis, shape.rank())] : kUnknown;
    if (actual == length) return;
    fail(Fault::index, "an index into ", x_.spec(), " has a mask of length ", length, " for an axis of ",
         actual == kUnknown ? text("unknown length") : text("length ", actual));
  }

  int64_t count(IndexKind kind, size_t first, size_t last) const {
    return std::ranges::count(std::span(basic_).subspan(first, last - first), kind, &IndexItem::kind);
  }

  // After an ellipsis, axes count from the end, so that the rank need not be known.
  int64_t axis_at(size_t place) const {
    const auto axes = [&](size_t first, size_t last) {
      return count(IndexKind::range, first, last) + count(IndexKind::new_axis, first, last);
    };
    return count(IndexKind::ellipsis, 0, place) > 0 ? -axes(place, basic_.size()) : axes(0, place);
  }

  // Slicing first would copy a whole column for each `x[i, 0]` of a loop. Scalars leave no axis, so may go first.
  bool selects_first() const {
    const auto is_scalar = [](const Array& array) { return array.indices.shape() == Shape{}; };
    const size_t indexed = count(IndexKind::range, 0, basic_.size()) + count(IndexKind::position, 0, basic_.size());
    return !arrays_.empty() && std::ranges::all_of(arrays_, is_scalar) && !keeps_all() &&
           indexed <= x_.shape().rank() && count(IndexKind::ellipsis, 0, basic_.size()) <= 1;
  }

  Tensor select_then_slice() const {
    const auto indexed = [&](size_t first, size_t last) {
      return count(IndexKind::range, first, last) + count(IndexKind::position, first, last);
    };
    Tensors inputs{x_};
    Dims axes;
    Index rest = basic_;
    for (const auto& [indices, place, mask_length] : arrays_) {
      rest.erase(rest.begin() + (place - axes.size()));
      axes.push_back(count(IndexKind::ellipsis, 0, place) > 0 ? -indexed(place, basic_.size()) : indexed(0, place));
      inputs.push_back(indices);
    }
    const Tensor selected = apply_op(builtin<"gather_nd">(), inputs, {{"axes", axes}, {"front", false}})[0];
    return op<"slice">({selected}, {{"index", rest}});
  }

  bool keeps_all() const {
    const auto whole = [](const IndexItem& it) {
      return it.kind == IndexKind::range && !it.start && !it.stop && !it.step;
    };
    const size_t ranges = std::ranges::count_if(basic_, whole);
    return ranges <= x_.shape().rank() && ranges + (count(IndexKind::ellipsis, 0, basic_.size()) > 0) == basic_.size();
  }

  const Tensor& x_;
  Index basic_;
  std::vector<Array> arrays_;
  bool front_ = false;
};

}  // namespace

Tensor subscript(const Tensor& x, std::span<const Subscript> parts) { return SplitIndex(x, parts).apply(); }

Tensor stack(TensorSpan parts, int64_t axis) {
  const Op& concat = builtin<"concat">();
  if (parts.empty()) fail(Fault::value, "stack: there must be at least one tensor");
  Tensors rows;
  // Promoting first lets Python scalars take the tensors' dtype.
  for (const Tensor& part : promote(concat, parts)) rows.push_back(expand_dims(part, {axis}));
  return apply_op(concat, rows, {{"axis", axis}})[0];
}

}  // namespace tapegrad
