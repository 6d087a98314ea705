#include "core/fingerprint.h"

#include <cstring>

namespace tapegrad {

uint64_t fingerprint(std::span<const std::byte> bytes) {
  // Each step can be undone, so a change to one word always shows. The lanes keep the multiplier busy.
  const auto mix = [](uint64_t state, uint64_t word) {
    state = (state ^ word) * 0x9e3779b97f4a7c15;
    return state ^ state >> 29;
  };
  constexpr size_t kLanes = 8, kStep = kLanes * sizeof(uint64_t);
  uint64_t lanes[kLanes] = {1, 2, 3, 4, 5, 6, 7, 8};
  const auto add = [&](const std::byte* start, size_t size) {
    uint64_t words[kLanes] = {};
    std::memcpy(words, start, size);
    for (size_t i = 0; i < kLanes; ++i) lanes[i] = mix(lanes[i], words[i]);
  };
  uint64_t result = bytes.size();
  for (; bytes.size() >= kStep; bytes = bytes.subspan(kStep)) add(bytes.data(), kStep);
  if (!bytes.empty()) add(bytes.data(), bytes.size());
  for (uint64_t lane : lanes) result = mix(result, lane);
  return result;
}

}  // namespace tapegrad
