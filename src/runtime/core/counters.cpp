#include "core/counters.h"

#include <mutex>

namespace tapegrad {
namespace {

struct Counters {
  std::mutex mutex;
  std::map<std::pair<std::string, Labels>, Counter*> all{{{"bytes_allocated", {}}, &bytes_allocated}};

  static Counters& get() {
    static Counters* const instance = new Counters;
    return *instance;
  }
};

}  // namespace

Counter& counter(const std::string& name, const Labels& labels) {
  Counters& counters = Counters::get();
  const std::lock_guard lock(counters.mutex);
  Counter*& found = counters.all[{name, labels}];
  if (!found) found = new Counter;
  return *found;
}

std::vector<Count> counts() {
  Counters& counters = Counters::get();
  const std::lock_guard lock(counters.mutex);
  std::vector<Count> result;
  for (const auto& [key, each] : counters.all) {
    if (const int64_t value = each->value()) result.push_back({key.first, key.second, value});
  }
  return result;
}

}  // namespace tapegrad
