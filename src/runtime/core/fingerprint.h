#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace tapegrad {

// A hash that shows whether another library's memory has changed, at about the speed of reading it.
uint64_t fingerprint(std::span<const std::byte> bytes);

}  // namespace tapegrad
