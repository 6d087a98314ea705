#include "core/profiler.h"

#include <chrono>
#include <mutex>
#include <utility>

#include "core/error.h"

namespace tapegrad {
namespace {

// About 100 MB, in memory and again as a file.
constexpr size_t kMostEvents = 1'000'000;

struct Recorder {
  std::mutex mutex;
  int64_t origin = 0;
  int threads = 0;
  Profile profile;

  static Recorder& get() {
    static Recorder* const instance = new Recorder;
    return *instance;
  }
};

constinit thread_local int thread_number = 0;

int64_t nanoseconds() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

}  // namespace

void start_profile() {
  Recorder& recorder = Recorder::get();
  const std::lock_guard lock(recorder.mutex);
  if (is_profiling()) fail(Fault::state, "a profile is already being recorded, and it covers every thread");
  recorder.origin = nanoseconds();
  profiling = true;
}

Profile stop_profile() {
  Recorder& recorder = Recorder::get();
  const std::lock_guard lock(recorder.mutex);
  profiling = false;
  return std::exchange(recorder.profile, {});
}

void profile_as_device(int device) { thread_number = -1 - device; }

void Span::open(const char* category, std::string_view name, std::string_view node) {
  category_ = category;
  name_ = name;
  node_ = node;
  start_ = nanoseconds();
}

void Span::close() noexcept {
  const int64_t end = nanoseconds();
  Recorder& recorder = Recorder::get();
  const std::lock_guard lock(recorder.mutex);
  if (!is_profiling() || start_ < recorder.origin) return;
  if (thread_number == 0) thread_number = ++recorder.threads;
  Profile& profile = recorder.profile;
  if (profile.events.size() == kMostEvents) return static_cast<void>(++profile.dropped);
  try {
    profile.events.push_back(
        {category_, std::string(name_), std::string(node_), thread_number, start_ - recorder.origin, end - start_});
  } catch (const std::bad_alloc&) {
    ++profile.dropped;
  }
}

}  // namespace tapegrad
