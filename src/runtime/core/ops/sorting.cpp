// Stable sorting, and searching what is sorted. As in NumPy, NaN is larger than any number.
#include <bit>
#include <limits>

#include "core/ops/elementwise.h"
#include "core/ops/families.h"

namespace tapegrad {
namespace {

template <class T>
using SortKey = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

// An unsigned number that orders as the value does. Both zeros have one key, and so have all NaNs.
template <class T>
SortKey<T> sort_key(T value) {
  using Key = SortKey<T>;
  constexpr Key kSign = Key{1} << (8 * sizeof(Key) - 1);
  if constexpr (std::same_as<T, Bool>) {
    return value != 0;
  } else if constexpr (std::integral<T>) {
    return static_cast<Key>(value) ^ kSign;
  } else {
    const Key bits = std::bit_cast<Key>(value + 0);
    return value != value ? ~Key{0} : bits & kSign ? ~bits : bits | kSign;
  }
}

template <class Key>
struct Keyed {
  Key key;
  int64_t position;
};

// Sorts `items` by the leading bits in which they differ, then each bucket in the same way. `spare` is as long.
template <class Key>
void sort_keyed(Keyed<Key>* items, Keyed<Key>* spare, int64_t count) {
  constexpr int64_t kFew = 24;
  constexpr int kMostBits = 11;
  if (count > kFew) {
    Key least = items[0].key, most = least;
    for (int64_t i = 1; i < count; ++i) least = std::min(least, items[i].key), most = std::max(most, items[i].key);
    if (least == most) return;
    const int bits = std::min<int>(kMostBits, std::bit_width(static_cast<uint64_t>(count)) + 1);
    const int shift = std::max<int>(std::bit_width(most - least), bits) - bits;
    const int64_t buckets = ((most - least) >> shift) + 1;
    std::vector<int64_t> ends(buckets);
    for (int64_t i = 0; i < count; ++i) ++ends[(items[i].key - least) >> shift];
    int64_t total = 0, fullest = 0;
    for (int64_t& end : ends) fullest = std::max(fullest, end), total += std::exchange(end, total);
    for (int64_t i = 0; i < count; ++i) spare[ends[(items[i].key - least) >> shift]++] = items[i];
    for (int64_t i = 0, first = 0; fullest > kFew && i < buckets; first = ends[i++]) {
      if (ends[i] - first > kFew) sort_keyed(spare + first, items + first, ends[i] - first);
    }
  }
  // Only the small buckets are still out of order, so no item has far to go.
  const Keyed<Key>* const from = count > kFew ? spare : items;
  for (int64_t i = 0; i < count; ++i) {
    const Keyed<Key> item = from[i];
    int64_t j = i;
    for (; j > 0 && items[j - 1].key > item.key; --j) items[j] = items[j - 1];
    items[j] = item;
  }
}

template <bool values>
void sort_kernel(Args in, Args out, const Attrs& attrs) {
  const AxisSplit split(in[0].shape(), resolve_axis(attrs.get<int64_t>("axis"), in[0].shape().rank()));
  visit_kinds<kOrdered>(in[0].dtype(), [&]<class T>(T) {
    using Key = SortKey<T>;
    const Key flip = attrs.get<bool>("descending") ? ~Key{0} : 0;
    const int64_t length = split.length, step = split.inner;
    const Tensor scratch = Tensor::scratch(2 * length * sizeof(Keyed<Key>));
    auto* const items = static_cast<Keyed<Key>*>(scratch.data());
    for (int64_t line = 0; line < split.outer * step; ++line) {
      const int64_t start = line / step * length * step + line % step;
      const T* const x = in[0].as<T>() + start;
      for (int64_t i = 0; i < length; ++i) items[i] = {sort_key(x[i * step]) ^ flip, i};
      sort_keyed(items, items + length, length);
      for (int64_t i = 0; i < length; ++i) {
        if constexpr (values) {
          out[0].as<T>()[start + i * step] = x[items[i].position * step];
        } else {
          out[0].as<int64_t>()[start + i * step] = items[i].position;
        }
      }
    }
  });
}

template <bool values>
Op sort_op(const char* name, PlainRule gradient) {
  return {
      .name = name,
      .inputs = {"x"},
      .attrs = {{"axis", AttrType::integer, int64_t{-1}}, {"descending", AttrType::boolean, false}},
      .shape =
          [](Args in, const Attrs& attrs) {
            require_kinds(in[0], kOrdered);
            if (in[0].shape().ranked) resolve_axis(attrs.get<int64_t>("axis"), in[0].shape().rank());
            return one_spec(values ? in[0].dtype() : DType::int64, in[0].shape());
          },
      .kernel = sort_kernel<values>,
      .differentiable = values,
      .gradient = gradient,
  };
}

Tensors sort_gradient(const Backward& b) {
  const Tensor order = op<"argsort">({b.x()}, b.attrs);
  return {op<"scatter_along_axis_like">({b.grad(), b.x(), order}, {{"axis", b.attrs["axis"]}})};
}

void searchsorted_kernel(Args in, Args out, const Attrs& attrs) {
  const bool right = attrs.get<std::string>("side") == "right";
  visit_kinds<kOrdered>(in[0].dtype(), [&]<class T>(T) {
    const T *const sorted = in[0].as<T>(), *const values = in[1].as<T>();
    for (int64_t i = 0, size = in[0].size(), end = in[1].size(); i < end; ++i) {
      const auto key = sort_key(values[i]);
      const auto precedes = [&](T item) { return right ? sort_key(item) <= key : sort_key(item) < key; };
      out[0].as<int64_t>()[i] = std::partition_point(sorted, sorted + size, precedes) - sorted;
    }
  });
}

Op searchsorted_op() {
  return {
      .name = "searchsorted",
      .inputs = {"x", "values"},
      .attrs = {{"side", AttrType::string, std::string("left"), {"left", "right"}}},
      .promotion = Promotion::common,
      .shape =
          [](Args in, const Attrs&) {
            require_kinds(in[0], kOrdered);
            require_shape(in[0], {{kUnknown}}, "the sorted tensor");
            return one_spec(DType::int64, in[1].shape());
          },
      .kernel = searchsorted_kernel,
      .differentiable = false,
  };
}

}  // namespace

std::vector<Op> sorting_ops() {
  return {sort_op<true>("sort", sort_gradient), sort_op<false>("argsort", nullptr), searchsorted_op()};
}

}  // namespace tapegrad
