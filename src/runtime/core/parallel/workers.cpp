#include "core/parallel/workers.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "core/fork.h"
#include "core/host.h"
#include "core/profiler.h"

namespace tapegrad {
namespace {

struct Job {
  const std::function<void(int)>& work;
  std::vector<std::exception_ptr> errors;
  int unfinished;
  std::condition_variable finished{};
};

constinit thread_local bool is_device_thread = false;

// Never destroyed, and its threads never end: at exit they may be waiting for an interpreter that has gone.
class Workers {
 public:
  static Workers& get() {
    static Workers* instance = [] {
      // A child of fork has none of the threads.
      in_forked_children([] { instance = new Workers; });
      return new Workers;
    }();
    return *instance;
  }

  void run(Job& job) {
    const size_t count = job.errors.size();
    std::vector<Queue*> chosen;
    std::unique_lock lock(mutex_);
    while (queues_.size() < count) {
      auto queue = std::make_unique<Queue>();
      std::thread(&Workers::serve, this, queue.get(), static_cast<int>(queues_.size())).detach();
      queues_.push_back(queue.release());
    }
    chosen.assign(queues_.begin(), queues_.begin() + count);
    for (Queue* queue : chosen) queue->jobs.push_back(&job);
    lock.unlock();
    for (Queue* queue : chosen) queue->filled.notify_one();
    lock.lock();
    job.finished.wait(lock, [&] { return job.unfinished == 0; });
  }

 private:
  struct Queue {
    std::deque<Job*> jobs;
    std::condition_variable filled;
  };

  void serve(Queue* queue, int device) {
    is_device_thread = true;
    profile_as_device(device);
    for (std::unique_lock lock(mutex_);;) {
      queue->filled.wait(lock, [&] { return !queue->jobs.empty(); });
      Job& job = *queue->jobs.front();
      queue->jobs.pop_front();
      lock.unlock();
      try {
        job.work(device);
      } catch (...) {
        job.errors[device] = std::current_exception();
      }
      lock.lock();
      if (--job.unfinished == 0) job.finished.notify_one();
    }
  }

  std::mutex mutex_;
  std::vector<Queue*> queues_;
};

}  // namespace

void run_on_devices(int count, const std::function<void(int)>& work) {
  // A kernel that uses the devices in turn would wait for itself.
  if (is_device_thread) {
    for (int device = 0; device < count; ++device) work(device);
    return;
  }
  Job job{work, std::vector<std::exception_ptr>(count), count};
  {
    const LongWork unlocked(kLongWork);
    Workers::get().run(job);
  }
  for (const std::exception_ptr& error : job.errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace tapegrad
