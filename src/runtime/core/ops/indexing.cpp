#include "core/ops/indexing.h"

#include "core/ops/ops.h"
#include "core/promotion.h"

namespace tapegrad {

Tensor subscript(const Tensor& x, std::span<const Subscript> parts) {
  using Kind = IndexItem::Kind;
  Index index;
  Tensor indices;
  size_t place = 0;
  for (const Subscript& part : parts) {
    if (const auto* item = std::get_if<IndexItem>(&part)) {
      index.push_back(*item);
      continue;
    }
    if (indices) fail(Fault::index, "an index into ", x.spec(), " can hold only one array; reshape, then gather");
    indices = std::get<Tensor>(part);
    if (indices.dtype() == DType::boolean) {
      fail(Fault::index, "an index into ", x.spec(), " cannot be a mask, which has no fixed shape; use where()");
    }
    place = index.size();
    index.emplace_back();
  }
  if (!indices) return op<"slice">({x}, {{"index", index}});

  const auto count = [&](size_t first, size_t last, Kind kind) -> int64_t {
    return std::ranges::count(std::span(index).subspan(first, last - first), kind, &IndexItem::kind);
  };
  // NumPy moves the array's axes to the front if a slice lies between it and an integer.
  size_t first = place, last = place + 1;
  while (first > 0 && index[first - 1].kind == Kind::position) --first;
  while (last < index.size() && index[last].kind == Kind::position) ++last;
  if (count(0, first, Kind::position) + count(last, index.size(), Kind::position) > 0 && indices.shape() != Shape{}) {
    fail(Fault::index, "an index into ", x.spec(), " cannot have a slice between an array and an integer; index twice");
  }

  const auto axes = [&](size_t from, size_t to) {
    return count(from, to, Kind::range) + count(from, to, Kind::new_axis);
  };
  const int64_t axis = count(0, place, Kind::ellipsis) > 0 ? -axes(place, index.size()) : axes(0, place);
  const bool selects_all = std::ranges::all_of(
      index, [](const IndexItem& item) { return item.kind == Kind::range && !item.start && !item.stop && !item.step; });
  const bool needs_slice = !selects_all || index.size() > x.shape().rank();
  return op<"gather">({needs_slice ? op<"slice">({x}, {{"index", index}}) : x, indices}, {{"axis", axis}});
}

Tensor stack(TensorSpan parts) {
  const Op& concat = builtin<"concat">();
  Tensors rows;
  // Promoting first lets Python scalars take the tensors' dtype.
  for (const Tensor& part : promote(concat, parts)) rows.push_back(expand_dims(part, {0}));
  return apply_op(concat, rows, {{"axis", int64_t{0}}})[0];
}

}  // namespace tapegrad
