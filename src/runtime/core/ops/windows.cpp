#include "core/ops/windows.h"

namespace tapegrad {
namespace {

// Products of two such numbers cannot overflow.
constexpr int64_t kLongestSlide = int64_t{1} << 30;

void check_slide(std::string_view name, int64_t value, int64_t least) {
  if (value < least || value > kLongestSlide) {
    fail(Fault::value, "the ", name, " must be from ", least, " to ", kLongestSlide, ", not ", value);
  }
}

Sliding slide(size_t axis, int64_t length, int64_t window, int64_t dilation, const Attrs& attrs) {
  Sliding s{length, window, pair_attr(attrs, "stride")[axis], dilation, 0, 0, kUnknown};
  const Dims* padding = attrs.get_optional<Dims>("padding");
  if (padding) {
    const size_t size = padding->size();
    if (size != 1 && size != 2 && size != 4) fail(Fault::value, "the padding must be 1, 2 or 4 numbers, not ", size);
    s.before = (*padding)[2 * axis * size / 4];
    s.after = (*padding)[(2 * axis + 1) * size / 4];
    check_slide("padding", s.before, 0);
    check_slide("padding", s.after, 0);
  }
  if (window != kUnknown) check_slide("window", window, 1);
  if (length == kUnknown || window == kUnknown) return s;
  const int64_t reach = (window - 1) * dilation + 1;
  if (padding) {
    if (reach > s.padded()) fail(Fault::value, "a window that spans ", reach, " does not fit a length of ", s.padded());
    s.count = (s.padded() - reach) / s.stride + 1;
  } else {
    s.count = (length + s.stride - 1) / s.stride;
    const int64_t missing = std::max<int64_t>((s.count - 1) * s.stride + reach - length, 0);
    s.before = missing / 2;
    s.after = missing - s.before;
  }
  return s;
}

}  // namespace

Dims four_dims(const Arg& x, std::string_view role) {
  if (!x.shape().ranked) return Dims(4, kUnknown);
  if (x.shape().rank() != 4) fail(Fault::value, role, " must have rank 4");
  return x.shape().dims;
}

Dims pair_attr(const Attrs& attrs, std::string_view name) {
  const Dims& given = attrs.get<Dims>(name);
  if (given.empty() || given.size() > 2)
    fail(Fault::value, "the ", name, " must be 1 or 2 numbers, not ", given.size());
  for (int64_t value : given) check_slide(name, value, 1);
  return {given[0], given.back()};
}

Windows::Windows(const Arg& images, const Dims& window, const Dims& dilation, const Attrs& attrs) {
  const Dims dims = four_dims(images, "the images");
  batch = dims[0];
  rows = slide(0, dims[1], window[0], dilation[0], attrs);
  columns = slide(1, dims[2], window[1], dilation[1], attrs);
  channels = dims[3];
}

}  // namespace tapegrad
