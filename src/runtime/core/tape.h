#pragma once

#include <mutex>

#include "core/backward.h"

namespace tapegrad {

// Records the ops that depend on watched tensors, and walks them backwards. It records the thread that started it, and
// follows its tensors into other threads meanwhile. Once stopped, any thread may ask it for gradients.
class Tape : public std::enable_shared_from_this<Tape> {
 public:
  // The runtime's own tapes are `internal`: they give one gradient, of tensors that no other code has.
  enum class Kind { internal, single, persistent };

  explicit Tape(Kind kind) : kind_(kind) {}

  // As `Tensor::tracker` knows it.
  static uint32_t this_thread();
  // The tapes that are recording other threads, and track one of these.
  static std::vector<std::shared_ptr<Tape>> following(TensorSpan tensors);

  // The time of the first read that any recording tape has seen, or 0. No earlier stamp can lead to a refusal.
  static uint64_t first_open_read();

  void start();
  void stop();
  void watch(const Tensor& tensor);
  // From the value that it has now.
  void watch(const std::shared_ptr<Variable>& variable);

  // Gives null for a source that no target depends on. A null cotangent stands for ones.
  Tensors gradient(TensorSpan targets, TensorSpan cotangents, std::span<const Source> sources);
  Tensors gradient(TensorSpan targets, TensorSpan cotangents, TensorSpan sources);
  // The same for cotangents that fit, as sums that are still open.
  std::vector<Cotangent> backward(TensorSpan targets, TensorSpan seeds, std::span<const Source> sources);

  bool tracks(const Tensor& tensor) const;
  bool watches(const Variable* variable) const;
  bool has_reads() const { return first_read_.load(std::memory_order_relaxed) != 0; }
  // Only for the thread that it records.
  uint32_t thread() const { return recorder_; }
  // The trace that was current at `start`, or 0.
  uint64_t level() const { return level_; }
  void record(const Call& call, TensorSpan inputs, TensorSpan outputs, bool is_foreign);
  void record(const Tensor& tensor, const Read& read);
  void record(const Variable* variable, const Tensor& value);

 private:
  void check_available() const;
  void check_unread() const;
  TapeLog& log_for_watching();

  const Kind kind_;
  uint64_t level_ = 0;
  mutable std::mutex mutex_;
  // The thread, or 0.
  uint32_t recorder_ = 0;
  int readers_ = 0;
  std::atomic<uint64_t> first_read_ = 0;
  // Null once a tape that is not persistent has given its gradient.
  std::shared_ptr<TapeLog> log_ = std::make_shared<TapeLog>();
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
