// Timing what every thread does. While it is off, a span costs one load of a flag.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tapegrad {

struct Event {
  const char* category;
  std::string name;
  // What the user called this use of an op.
  std::string node;
  // From 1 in order of appearance; a device's thread is -1 - its number.
  int thread;
  // Nanoseconds, from the start of the profile.
  int64_t start, duration;
};

struct Profile {
  std::vector<Event> events;
  // How many did not fit.
  int64_t dropped = 0;
};

inline constinit std::atomic<bool> profiling = false;
#ifdef TAPEGRAD_WITHOUT_PROFILER
// Only for measuring what the flag costs.
constexpr bool is_profiling() { return false; }
#else
inline bool is_profiling() { return profiling.load(std::memory_order_relaxed); }
#endif

void start_profile();
Profile stop_profile();
// Shows this thread's events as those of a device.
void profile_as_device(int device);

// Its strings must outlive it.
class Span {
 public:
  Span(const char* category, const std::string& name, std::string_view node = {}) {
    if (is_profiling()) [[unlikely]] {
      open(category, name, node);
    }
  }
  Span(const char*, std::string&&, std::string_view = {}) = delete;
  Span(const Span&) = delete;
  ~Span() {
    if (category_) [[unlikely]] {
      close();
    }
  }

 private:
  void open(const char* category, std::string_view name, std::string_view node);
  void close() noexcept;

  const char* category_ = nullptr;
  std::string_view name_, node_;
  int64_t start_ = 0;
};

}  // namespace tapegrad
