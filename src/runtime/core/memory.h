// Memory for tensors. Each thread keeps some freed small blocks: a tape frees hundreds at once, which is more than
// malloc's own cache holds, and its slower path costs as much as an op on a small tensor. The process also keeps up to
// 64 MiB of freed large ones.
#pragma once

#include <cstddef>

namespace tapegrad {

// Null if there is no memory.
void* take_memory(size_t bytes);
// From any thread, with the size that it was taken with.
void return_memory(void* memory, size_t bytes) noexcept;

}  // namespace tapegrad
