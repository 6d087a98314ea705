#pragma once

#include <mutex>
#include <thread>

#include "core/execute.h"

namespace tapegrad {

// Records the ops that depend on watched tensors, and walks them backwards. It records the thread that started it;
// once stopped, any thread may ask it for gradients.
class Tape : public std::enable_shared_from_this<Tape> {
 public:
  explicit Tape(bool persistent);
  ~Tape();

  void start();
  void stop();
  void watch(const Tensor& tensor);

  // Gives null for a source that no target depends on. A null cotangent stands for ones.
  Tensors gradient(TensorSpan targets, TensorSpan cotangents, TensorSpan sources);

  // Only for the thread that it records.
  bool tracks(const Tensor& tensor) const;
  // The trace that was current at `start`, or 0.
  uint64_t level() const { return level_; }
  void record(const Call& call, TensorSpan inputs, TensorSpan outputs);

 private:
  class Log;

  void check_available() const;
  void check_unread() const;

  const bool persistent_;
  uint64_t level_ = 0;
  std::mutex mutex_;
  std::optional<std::thread::id> recorder_;
  int readers_ = 0;
  // Null once a tape that is not persistent has given its gradient.
  std::shared_ptr<Log> log_;
};

class Recording {
 public:
  explicit Recording(Tape& tape) : tape_(tape) { tape_.start(); }
  Recording(const Recording&) = delete;
  ~Recording() { tape_.stop(); }

 private:
  Tape& tape_;
};

}  // namespace tapegrad
