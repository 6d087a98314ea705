// What other threads compute while a trace is open.
//
// Those threads run their ops at once, and nothing says whether they do so for the traced function. So each open trace
// notes what their results come from, and looks that up only for the tensors that its graph takes in.
#pragma once

#include <map>
#include <memory>

#include "core/tensor.h"

namespace tapegrad {

class Variable;

// A variable as it was at one time, or else a tensor that is older than the trace.
struct Origin {
  std::shared_ptr<Variable> variable;
  uint64_t version = 0;
  Tensor tensor{};
  bool passes_gradient = false;
};
// By the address of the variable or the id of the tensor.
using Origins = std::map<const void*, Origin>;

// Something in a graph that another thread has computed.
struct Foreign {
  // Null for what may have come back as Python's own values.
  Tensor result;
  std::shared_ptr<const Origins> origins;
  // Or else the thread may have been doing other work, which is a reason to trace again but never to refuse.
  bool is_certain = true;

  // A variable has been assigned since, or a tape now follows an origin but has not seen the result computed.
  const Origin* outdated_origin() const;
};

// An outermost trace has one, which sees all other threads for as long as it lives.
class ForeignWork {
 public:
  ForeignWork();
  ForeignWork(const ForeignWork&) = delete;
  ~ForeignWork();

  // All that ops pay while no trace is open.
  static bool is_wanted() { return count_.load(std::memory_order_relaxed) != 0; }
  // `inputs` are those whose values count.
  static void note_results(TensorSpan inputs, TensorSpan outputs, bool passes_gradient,
                           std::span<const Foreign> within = {});
  static void note_value(const std::shared_ptr<Variable>& variable, uint64_t version, const Tensor& value);
  // Told of each use of a variable while another thread traces. Only the host can see what code made it.
  using Listener = void (*)(const std::shared_ptr<Variable>& variable, uint64_t version);
  static inline constinit Listener on_use = nullptr;

  // Null unless another thread has computed the tensor from something.
  std::shared_ptr<const Origins> origins_of(const Tensor& tensor) const;

 private:
  // An id may be reused, but not with the same birth. So the table keeps no result alive.
  using Key = std::pair<uint64_t, const void*>;

  std::shared_ptr<const Origins> find(const Tensor& tensor) const;
  void include(Origins& origins, const Tensor& input, bool passes_gradient) const;

  static inline constinit std::atomic<int> count_ = 0;
  const uint32_t thread_;
  const uint64_t opened_;
  std::map<Key, std::shared_ptr<const Origins>> table_;
};

}  // namespace tapegrad
