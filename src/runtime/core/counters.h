// Labelled counts that any thread may add to.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace tapegrad {

// On a cache line of its own, so that threads that count different things do not slow each other.
class alignas(64) Counter {
 public:
  void add(int64_t amount) { value_.fetch_add(amount, std::memory_order_relaxed); }
  int64_t value() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<int64_t> value_ = 0;
};

using Labels = std::map<std::string, std::string>;

// The same one for the same name and labels. Counters are never removed.
Counter& counter(const std::string& name, const Labels& labels = {});

inline constinit Counter bytes_allocated;

struct Count {
  std::string name;
  Labels labels;
  int64_t value;
};
// Those that have counted anything.
std::vector<Count> counts();

}  // namespace tapegrad
