// Moving elements between layouts. Strides are in bytes, and may be zero, negative or misaligned.
#pragma once

#include "core/spec.h"

namespace tapegrad {

Dims dense_strides(const Shape& shape, int64_t item);
// The strides that read a dense array of shape `from` as if it had the shape `to`.
Dims broadcast_strides(const Shape& from, const Shape& to, int64_t item);

void copy_strided(const Shape& shape, int64_t item, const void* from, const Dims& from_strides, void* to,
                  const Dims& to_strides);

// Element-wise loops take this many elements at a time, so that their temporaries stay in the first-level cache.
inline constexpr int64_t kBlock = 512;

// From this many elements on, an array is unlikely to be in a near cache, and a loop over blocks fetches ahead.
inline constexpr int64_t kDistantSize = 1 << 17;

// Asks for the block at `start`, if the array has all of it.
inline void fetch_block(const void* array, int64_t item, int64_t start, int64_t size) {
  if (start + kBlock > size) return;
  const char* const block = static_cast<const char*>(array) + start * item;
  for (int64_t i = 0; i < kBlock * item; i += 64) __builtin_prefetch(block + i);
}

// Reads any stretch of a broadcast array, without ever building the whole of it.
class BroadcastReader {
 public:
  static constexpr int64_t kLongestPeriod = 256, kNothingHeld = -1;
  // Of the scratch space for an array of `size` elements.
  static constexpr int64_t scratch_bytes(int64_t size, int64_t item) {
    return std::min(size, kBlock + kLongestPeriod) * item + 64;
  }

  BroadcastReader() = default;
  BroadcastReader(const Spec& from, const Shape& to);

  // Up to `kBlock` elements, in `from` itself where they lie there in order, and otherwise in `scratch`. `held` starts
  // as `kNothingHeld`, and remembers what is in `scratch` from one call to the next.
  const void* read(const void* from, int64_t start, int64_t count, void* scratch, int64_t& held) const;

 private:
  int64_t item_ = 0, size_ = 0;
  Dims dims_, strides_;
};

}  // namespace tapegrad
