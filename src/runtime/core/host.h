// The core's only view of the program that embeds it: a lock (Python's GIL) to let go of during long work.
#pragma once

#include <cstdint>

namespace tapegrad {

struct HostLock {
  // Returns null if this thread does not hold the lock, or else what `reacquire` needs.
  void* (*release)() = nullptr;
  void (*reacquire)(void*) = nullptr;
  // Throws if the user has asked the program to stop.
  void (*check_interrupt)() = nullptr;
};
inline constinit HostLock host_lock;

// Work is counted in elements touched. Below the threshold, handing the lock over costs more than it frees.
inline constexpr int64_t kLongWork = 1 << 16;
inline constexpr int64_t kWorkPerOp = 1 << 8;

class LongWork {
 public:
  explicit LongWork(int64_t work) : state_(work >= kLongWork && host_lock.release ? host_lock.release() : nullptr) {}
  LongWork(const LongWork&) = delete;
  ~LongWork() {
    if (state_) host_lock.reacquire(state_);
  }

 private:
  void* state_;
};

}  // namespace tapegrad
