#include "core/memory.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <iterator>
#include <new>
#include <utility>

namespace tapegrad {
namespace {

constexpr size_t kSmallBlock = 320;
// No machine has this much, and a sanitiser aborts the process when asked for it.
constexpr size_t kImpossible = size_t{1} << 48;

// A sanitiser must see each block freed to catch a later use of it.
#ifdef __SANITIZE_ADDRESS__
constexpr int kMostSpares = 0;
#elif defined(__has_feature)
constexpr int kMostSpares = __has_feature(address_sanitizer) ? 0 : 1024;
#else
constexpr int kMostSpares = 1024;
#endif

struct Spare {
  Spare* next;
};

// It has no destructor, because tensors may still be freed after the thread's objects have been destroyed.
struct Spares {
  Spare* first = nullptr;
  int room = 0;
  bool opened = false;
};
constinit thread_local Spares spares;

struct SparesCloser {
  ~SparesCloser() {
    spares.room = 0;
    while (spares.first) std::free(std::exchange(spares.first, spares.first->next));
  }
};

// malloc gives large blocks back to the system, and the page faults of getting them again take longer than most ops.
class LargeBlocks {
 public:
  static bool covers(size_t bytes) { return kMostSpares > 0 && bytes >= (128 << 10) && bytes <= kMostBytes / 2; }

  // The one that was freed last, which is the likeliest to be in a cache.
  void* take(size_t bytes) {
    if (busy_.exchange(true, std::memory_order_acquire)) return nullptr;
    Block* const found = std::find_if(blocks_, std::end(blocks_), [&](Block block) { return block.bytes == bytes; });
    void* const memory = found == std::end(blocks_) ? nullptr : remove(found);
    busy_.store(false, std::memory_order_release);
    return memory;
  }

  void keep(void* memory, size_t bytes) {
    if (busy_.exchange(true, std::memory_order_acquire)) return std::free(memory);
    while (count_ == std::size(blocks_) || total_ + bytes > kMostBytes) std::free(remove(blocks_ + count_ - 1));
    std::move_backward(blocks_, blocks_ + count_, blocks_ + count_ + 1);
    blocks_[0] = {memory, bytes};
    ++count_;
    total_ += bytes;
    busy_.store(false, std::memory_order_release);
  }

 private:
  static constexpr size_t kMostBytes = 64 << 20;
  struct Block {
    void* memory;
    size_t bytes;
  };

  void* remove(Block* block) {
    void* const memory = block->memory;
    total_ -= block->bytes;
    *std::move(block + 1, blocks_ + count_--, block) = {};
    return memory;
  }

  // No one waits for it, so a fork while it is set costs the child only speed.
  std::atomic<bool> busy_ = false;
  Block blocks_[32] = {};
  size_t count_ = 0, total_ = 0;
};
constinit LargeBlocks large_blocks;

}  // namespace

void* take_memory(size_t bytes) {
  if (void* const kept = LargeBlocks::covers(bytes) ? large_blocks.take(bytes) : nullptr) return kept;
  if (bytes > kSmallBlock) return bytes < kImpossible ? std::malloc(bytes) : nullptr;
  Spares& mine = spares;
  if (mine.first) {
    ++mine.room;
    return std::exchange(mine.first, mine.first->next);
  }
  if (!std::exchange(mine.opened, true)) {
    thread_local SparesCloser closer;
    mine.room = kMostSpares;
  }
  return std::malloc(kMostSpares > 0 ? kSmallBlock : bytes);
}

void return_memory(void* memory, size_t bytes) noexcept {
  if (LargeBlocks::covers(bytes)) return large_blocks.keep(memory, bytes);
  Spares& mine = spares;
  if (bytes > kSmallBlock || mine.room == 0) return std::free(memory);
  --mine.room;
  mine.first = new (memory) Spare{mine.first};
}

}  // namespace tapegrad
