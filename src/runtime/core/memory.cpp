#include "core/memory.h"

#include <cstdlib>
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

}  // namespace

void* take_memory(size_t bytes) {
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
  Spares& mine = spares;
  if (bytes > kSmallBlock || mine.room == 0) return std::free(memory);
  --mine.room;
  mine.first = new (memory) Spare{mine.first};
}

}  // namespace tapegrad
