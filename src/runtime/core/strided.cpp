#include "core/strided.h"

#include <array>
#include <cstring>

#include "core/simd/kernels.h"

namespace tapegrad {
namespace {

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

// Memory moves in pieces of this size, which the compiler makes vectors.
constexpr int64_t kPiece = 32;

template <class Word>
void copy_row(Axis axis, const char* from, char* to) {
  constexpr int64_t item = sizeof(Word);
  if (axis.from == item && axis.to == item && axis.length * item >= kPiece) {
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
void copy_plane(Axis outer, Axis inner, const char* from, char* to) {
  constexpr int64_t item = sizeof(Word);
  if ((item == 4 || item == 8) && outer.from == item && inner.to == item && inner.from != 0) {
    return transpose_items(item, inner.length, outer.length, from, inner.from, to, outer.to);
  }
  const int64_t bytes = inner.length * item;
  if (inner.from != item || inner.to != item || bytes < kPiece || bytes > 16 * kPiece) {
    for (int64_t i = 0; i < outer.length; ++i) copy_row<Word>(inner, from + i * outer.from, to + i * outer.to);
    return;
  }
  // Short rows: a call of memcpy for each would cost more than its work, and the processor does not foresee long
  // strides.
  constexpr int64_t kAhead = 8;
  for (int64_t i = 0; i < outer.length; ++i, from += outer.from, to += outer.to) {
    const int64_t ahead = i + kAhead < outer.length ? kAhead : 0;
    for (int64_t done = 0; done < bytes; done += kPiece) {
      const int64_t start = std::min(done, bytes - kPiece);
      __builtin_prefetch(from + ahead * outer.from + start);
      __builtin_prefetch(to + ahead * outer.to + start);
      std::memcpy(to + start, from + start, kPiece);
    }
  }
}

using PlaneCopier = void (*)(Axis outer, Axis inner, const char* from, char* to);

void copy_axes(PlaneCopier copy, const Axis* axes, size_t count, const char* from, char* to) {
  if (count <= 2) return copy(count == 2 ? axes[0] : Axis{1, 0, 0}, axes[count - 1], from, to);
  for (int64_t i = 0; i < axes->length; ++i)
    copy_axes(copy, axes + 1, count - 1, from + i * axes->from, to + i * axes->to);
}

// Orders the axes so that the last two are those along which each side's elements lie side by side.
void put_dense_axes_last(Axes& axes, int64_t item) {
  const auto move_before = [&](Axis* end, int64_t Axis::* side) {
    Axis* const dense = std::find_if(axes.begin(), end, [&](const Axis& axis) { return axis.*side == item; });
    if (dense != end) std::rotate(dense, dense + 1, end);
  };
  move_before(axes.end(), &Axis::to);
  move_before(axes.end() - 1, &Axis::from);
}

// Repeats each of `count` elements `times` times. It may write a piece beyond the end.
template <class Word, int64_t bytes>
void repeat_each(const char* from, int64_t count, int64_t times, char* to) {
  constexpr int64_t item = sizeof(Word);
  for (int64_t i = 0; i < count; ++i, to += times * item) {
    Word word, piece[bytes / item];
    std::memcpy(&word, from + i * item, item);
    std::ranges::fill(piece, word);
    std::memcpy(to, piece, bytes);
    for (int64_t done = bytes; bytes == kPiece && done < times * item; done += bytes)
      std::memcpy(to + done, piece, bytes);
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
  Axes axes = merge_axes(shape, from_strides, to_strides);
  put_dense_axes_last(axes, item);
  visit_width(item, [&]<class Word>(Word) {
    copy_axes(copy_plane<Word>, axes.data(), axes.size(), static_cast<const char*>(from), static_cast<char*>(to));
  });
}

BroadcastReader::BroadcastReader(const Spec& from, const Shape& to) : item_(item_size(from.dtype)), size_(to.size()) {
  if (from.shape.size() == 1) {
    dims_.push_back(size_);
    strides_.push_back(0);
    return;
  }
  for (const Axis& axis : merge_axes(to, broadcast_strides(from.shape, to, item_), dense_strides(to, item_))) {
    dims_.push_back(axis.length);
    strides_.push_back(axis.from);
  }
}

const void* BroadcastReader::read(const void* from, int64_t start, int64_t count, void* scratch, int64_t& held) const {
  const size_t last = dims_.size() - 1;
  if (last == 0 && held == 0) return scratch;
  // Merged axes take turns: if the last one moves through the source, the one before it repeats, and the reverse.
  int64_t position[kMaxRank], offset = 0;
  for (size_t axis = last; axis > 0; --axis) {
    position[axis] = start % dims_[axis];
    start /= dims_[axis];
    offset += position[axis] * strides_[axis];
  }
  position[0] = start;
  offset += start * strides_[0];
  const char* const source = static_cast<const char*>(from);
  char* out = static_cast<char*>(scratch);
  const int64_t row = dims_[last], row_bytes = row * item_;
  const bool repeats = strides_[last] == 0, within_row = position[last] + count <= row;
  if (within_row && !repeats) return source + offset;

  // Where the stretch is one short pattern over and over, later stretches can use the same copy.
  const int64_t period = repeats ? 1 : row, phase = repeats ? 0 : position[last];
  if (repeats ? within_row
              : row <= kLongestPeriod && position[last - 1] * row + phase + count <= dims_[last - 1] * row) {
    if (const int64_t pattern = offset - phase * item_; std::exchange(held, pattern) != pattern) {
      const int64_t length = std::min(size_, kBlock + period - 1);
      if (repeats) {
        visit_width(item_, [&]<class Word>(Word) { copy_row<Word>({length, 0, item_}, source + pattern, out); });
      } else {
        std::memcpy(out, source + pattern, row_bytes);
        for (int64_t done = row; done < length; done *= 2)
          std::memcpy(out + done * item_, out, std::min(done, length - done) * item_);
      }
    }
    return out + phase * item_;
  }

  held = kNothingHeld;
  visit_width(item_, [&]<class Word>(Word) {
    while (count > 0) {
      // Whole rows up to the end of the next axis, or else a part of one row.
      const int64_t rows = position[last] == 0 ? std::min(count / row, dims_[last - 1] - position[last - 1]) : 0;
      const int64_t run = rows > 0 ? rows * row : std::min(count, row - position[last]);
      if (rows == 0) {
        copy_row<Word>({run, strides_[last], item_}, source + offset, out);
      } else if (repeats) {
        (row_bytes <= kPiece / 2 ? repeat_each<Word, kPiece / 2> : repeat_each<Word, kPiece>)(source + offset, rows,
                                                                                              row, out);
      } else {
        copy_plane<Word>({rows, 0, row_bytes}, {row, item_, item_}, source + offset, out);
      }
      out += run * item_;
      count -= run;
      offset -= std::exchange(position[last], 0) * strides_[last];
      for (int64_t axis = last - 1, step = std::max<int64_t>(rows, 1); axis >= 0; --axis, step = 1) {
        offset += step * strides_[axis];
        if ((position[axis] += step) < dims_[axis]) break;
        offset -= std::exchange(position[axis], 0) * strides_[axis];
      }
    }
  });
  return scratch;
}

}  // namespace tapegrad
