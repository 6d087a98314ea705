#include "core/strided.h"

#include <array>
#include <cstring>

namespace tapegrad {
namespace {

constexpr int64_t kTile = 32;

void visit_width(int64_t item, auto&& visitor) {
  if (item == 16) return visitor(std::array<uint64_t, 2>{});
  item == 1 ? visitor(uint8_t{}) : item == 4 ? visitor(uint32_t{}) : visitor(uint64_t{});
}

struct Axis {
  int64_t length, from, to;
};
using Axes = SmallVector<Axis, 4>;

// Joins neighbouring axes that both layouts walk as one, so that inner loops are long.
Axes merge_axes(const Shape& shape, const Dims& from, const Dims& to) {
  Axes axes;
  for (size_t i = 0; i < shape.rank(); ++i) {
    if (shape[i] == 1) continue;
    if (!axes.empty() && axes.back().from == from[i] * shape[i] && axes.back().to == to[i] * shape[i]) {
      axes.back() = {axes.back().length * shape[i], from[i], to[i]};
    } else {
      axes.push_back({shape[i], from[i], to[i]});
    }
  }
  if (axes.empty()) axes.push_back({1, 0, 0});
  return axes;
}

template <class Word>
void copy_row(Axis axis, const char* from, char* to) {
  constexpr int64_t item = sizeof(Word);
  if (axis.from == item && axis.to == item) {
    std::memcpy(to, from, axis.length * item);
  } else if (axis.from == 0 && axis.to == item) {
    Word word;
    std::memcpy(&word, from, item);
    for (int64_t i = 0; i < axis.length; ++i) std::memcpy(to + i * item, &word, item);
  } else {
    for (int64_t i = 0; i < axis.length; ++i) std::memcpy(to + i * axis.to, from + i * axis.from, item);
  }
}

template <class Word>
void copy_axes(const Axis* axes, size_t count, const char* from, char* to) {
  const Axis outer = axes[0];
  if (count == 1) return copy_row<Word>(outer, from, to);
  if (count == 2 && std::abs(axes[1].from) > std::abs(outer.from) && outer.from != 0) {
    // A transpose: narrow strips keep the source's cache lines alive from one row to the next.
    for (int64_t first = 0; first < axes[1].length; first += kTile) {
      const Axis strip{std::min(kTile, axes[1].length - first), axes[1].from, axes[1].to};
      for (int64_t i = 0; i < outer.length; ++i) {
        copy_row<Word>(strip, from + i * outer.from + first * strip.from, to + i * outer.to + first * strip.to);
      }
    }
    return;
  }
  for (int64_t i = 0; i < outer.length; ++i) {
    copy_axes<Word>(axes + 1, count - 1, from + i * outer.from, to + i * outer.to);
  }
}

}  // namespace

Dims dense_strides(const Shape& shape, int64_t item) {
  Dims strides(shape.rank());
  for (size_t axis = shape.rank(); axis-- > 0;) {
    strides[axis] = item;
    item *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

Dims broadcast_strides(const Shape& from, const Shape& to, int64_t item) {
  Dims strides(to.rank(), 0);
  for (size_t axis = from.rank(); axis-- > 0;) {
    if (from[axis] != 1) strides[axis + to.rank() - from.rank()] = item;
    item *= from[axis];
  }
  return strides;
}

void copy_strided(const Shape& shape, int64_t item, const void* from, const Dims& from_strides, void* to,
                  const Dims& to_strides) {
  if (shape.size() == 0) return;
  const Axes axes = merge_axes(shape, from_strides, to_strides);
  visit_width(item, [&]<class Word>(Word) {
    copy_axes<Word>(axes.data(), axes.size(), static_cast<const char*>(from), static_cast<char*>(to));
  });
}

BroadcastReader::BroadcastReader(const Spec& from, const Shape& to) : item_(item_size(from.dtype)) {
  if (from.shape.size() == 1) {
    dims_.push_back(to.size());
    strides_.push_back(0);
    return;
  }
  for (const Axis& axis : merge_axes(to, broadcast_strides(from.shape, to, item_), dense_strides(to, item_))) {
    dims_.push_back(axis.length);
    strides_.push_back(axis.from);
  }
}

void BroadcastReader::read(const void* from, int64_t start, int64_t count, void* to) const {
  const size_t last = dims_.size() - 1;
  int64_t position[kMaxRank];
  int64_t offset = 0;
  for (size_t axis = last; axis > 0; --axis) {
    position[axis] = start % dims_[axis];
    start /= dims_[axis];
    offset += position[axis] * strides_[axis];
  }
  position[0] = start;
  offset += start * strides_[0];

  visit_width(item_, [&]<class Word>(Word) {
    for (char* out = static_cast<char*>(to); count > 0;) {
      const int64_t run = std::min(count, dims_[last] - position[last]);
      copy_row<Word>({run, strides_[last], item_}, static_cast<const char*>(from) + offset, out);
      out += run * item_;
      count -= run;
      offset -= position[last] * strides_[last];
      position[last] = 0;
      for (size_t axis = last; axis-- > 0;) {
        offset += strides_[axis];
        if (++position[axis] < dims_[axis]) break;
        offset -= dims_[axis] * strides_[axis];
        position[axis] = 0;
      }
    }
  });
}

}  // namespace tapegrad
