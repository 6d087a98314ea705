// Sliding a window over a batch of images, which have the axes (batch, height, width, channels).
#pragma once

#include "core/ops/ops.h"

namespace tapegrad {

// The steps along one axis. A length that tracing does not know makes `count` unknown too.
struct Sliding {
  int64_t length, window, stride, dilation, before, after, count;

  int64_t padded() const { return before + length + after; }
  // The part of the axis that step `i` covers, without dilation.
  int64_t first(int64_t i) const { return std::max<int64_t>(i * stride - before, 0); }
  int64_t end(int64_t i) const { return std::min(i * stride - before + window, length); }
};

struct Windows {
  // Reads the attributes `stride` and `padding`. No padding given means as much as keeps ceil(length / stride) steps.
  Windows(const Arg& images, const Dims& window, const Dims& dilation, const Attrs& attrs);

  Shape result(int64_t depth) const { return {{batch, rows.count, columns.count, depth}}; }

  int64_t batch, channels;
  Sliding rows, columns;
};

// The dimensions of an operand that must have four.
Dims four_dims(const Arg& x, std::string_view role);
// A positive number for the height and one for the width, from an attribute that has two or one.
Dims pair_attr(const Attrs& attrs, std::string_view name);

}  // namespace tapegrad
