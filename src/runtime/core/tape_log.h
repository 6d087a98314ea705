// What a tape has recorded. It is a flat list, so that neither the backward pass nor the destructor recurses, however
// long the computation. The tape's lock guards it.
#pragma once

#include <deque>
#include <map>
#include <memory_resource>

#include "core/reads.h"
#include "core/slot_table.h"
#include "core/variable.h"

namespace tapegrad {

class TapeLog {
 public:
  // Each tracked tensor has a slot. The log keeps them all alive, so no id is ever reused.
  static constexpr int kUntracked = SlotTable::kAbsent;
  using Slots = SmallVector<int, 4>;

  struct Entry {
    Entry(const Call& call, TensorSpan in, TensorSpan out, Slots slots, int first_output)
        : op(call.op),
          attrs(call.attrs),
          name(call.name),
          inputs(in.begin(), in.end()),
          outputs(out.begin(), out.end()),
          slots(std::move(slots)),
          first_output(first_output) {}

    const Op& op;
    Attrs attrs;
    std::string name;
    Tensors inputs, outputs;
    Slots slots;
    int first_output;
  };

  // The values of a variable whose gradients add up to the variable's.
  struct Origins {
    std::vector<int> slots;
    // Those that the tape was told to start from, although it had seen them computed.
    std::vector<int> cuts;
  };

  // By id: a hash of each tensor in borrowed memory, from when an op first used it.
  using Fingerprints = std::map<const void*, uint64_t>;
  static uint64_t fingerprint(const Tensor& tensor);

  // Tensors that it tracks are marked as that thread's; see `Tensor::tracker`.
  void belong_to(uint32_t thread);

  int slot_of(const Tensor& tensor) const { return tensor.tracker() ? slots_.find(tensor.id()) : kUntracked; }
  void watch(const Tensor& tensor);
  void watch(const std::shared_ptr<Variable>& variable, const Tensor& value);
  bool watches(const Variable* variable) const { return histories_.contains(variable); }
  Variables variables() const;
  Origins origins(const Variable* variable) const;

  void record(const Call& call, TensorSpan inputs, TensorSpan outputs, bool is_foreign);
  void record(const Tensor& tensor, const Read& read, bool is_foreign);
  void record(const Variable* variable, const Tensor& value);

 private:
  friend class BackwardPass;

  // How much business other threads have with a tensor. One that only this computation knows reaches them as a part of
  // it; but they may log or save a variable, and differentiate by a tensor that they watch too.
  enum class Audience : uint8_t { none, readers, all };

  struct History {
    std::shared_ptr<Variable> variable;
    // By slot: whether the value counts as given, whatever it was computed from.
    std::map<int, bool> values{};
    bool is_hidden = false;
  };

  int track(const Tensor& tensor, int producer, Audience audience);
  int slot_for(const Tensor& tensor);
  Audience audience_of(const Tensor& tensor, int slot) const;
  History* history_of(int slot);

  std::pmr::monotonic_buffer_resource pool_;
  std::pmr::deque<Entry> entries_{&pool_};
  SlotTable slots_;
  std::vector<Tensor> watched_;
  std::vector<int> producers_;
  std::vector<Audience> audiences_;
  // The first of each slot.
  std::map<int, Read> reads_;
  std::map<const Variable*, History> histories_;
  Fingerprints fingerprints_;
  uint32_t thread_ = 0;
};

}  // namespace tapegrad
