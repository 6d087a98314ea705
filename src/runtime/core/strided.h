// Moving elements between layouts. Strides are in bytes, and may be zero, negative or misaligned.
#pragma once

#include "core/spec.h"

namespace tapegrad {

Dims dense_strides(const Shape& shape, int64_t item);
// The strides that read a dense array of shape `from` as if it had the shape `to`.
Dims broadcast_strides(const Shape& from, const Shape& to, int64_t item);

void copy_strided(const Shape& shape, int64_t item, const void* from, const Dims& from_strides, void* to,
                  const Dims& to_strides);

// Reads any stretch of a broadcast array, without ever building the whole of it.
class BroadcastReader {
 public:
  BroadcastReader() = default;
  BroadcastReader(const Spec& from, const Shape& to);

  // Every stretch is then the same, so one read serves them all.
  bool is_uniform() const { return dims_.size() == 1 && strides_[0] == 0; }
  void read(const void* from, int64_t start, int64_t count, void* to) const;

 private:
  int64_t item_ = 0;
  Dims dims_, strides_;
};

}  // namespace tapegrad
