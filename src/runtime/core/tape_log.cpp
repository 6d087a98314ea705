#include "core/tape_log.h"

#include "core/dependence.h"
#include "core/fingerprint.h"
#include "core/strided.h"

namespace tapegrad {

// `Tensor::dense` may let go of the host's lock, and must not wait to get that back while the tape's is held.
uint64_t TapeLog::fingerprint(const Tensor& tensor) {
  const Tensor dense = tensor.is_dense() ? tensor : Tensor::allocate(tensor.spec());
  if (!tensor.is_dense()) {
    copy_strided(dense.shape(), item_size(dense.dtype()), tensor.data(), tensor.strides(), dense.data(),
                 dense.strides());
  }
  return tapegrad::fingerprint(
      {static_cast<const std::byte*>(dense.data()), static_cast<size_t>(dense.spec().bytes())});
}

void TapeLog::belong_to(uint32_t thread) {
  if (thread_ == thread || thread_ == kManyThreads) return;
  thread_ = thread_ ? kManyThreads : thread;
  for (const Tensor& tensor : watched_) tensor.add_tracker(thread_);
  for (const Entry& entry : entries_) {
    for (const Tensor& tensor : entry.outputs) tensor.add_tracker(thread_);
  }
}

int TapeLog::track(const Tensor& tensor, int producer, Audience audience) {
  const int slot = static_cast<int>(producers_.size());
  producers_.push_back(producer);
  audiences_.push_back(audience);
  if (!is_inexact(tensor.dtype())) return slot;
  slots_.insert(tensor.id(), slot);
  producer == kUntracked ? tensor.add_tracker(thread_) : tensor.add_tracker_to_new(thread_);
  return slot;
}

int TapeLog::slot_for(const Tensor& tensor) {
  if (const int slot = slot_of(tensor); slot != kUntracked) return slot;
  watched_.push_back(tensor);
  return track(tensor, kUntracked, Audience::none);
}

void TapeLog::watch(const Tensor& tensor) {
  if (is_inexact(tensor.dtype())) slot_for(tensor);
}

void TapeLog::watch(const std::shared_ptr<Variable>& variable, const Tensor& value) {
  if (!is_inexact(value.dtype())) return;
  const int slot = slot_for(value);
  audiences_[slot] = Audience::readers;
  histories_.try_emplace(variable.get(), History{variable}).first->second.values[slot] = true;
}

Variables TapeLog::variables() const {
  Variables all;
  for (const auto& [key, history] : histories_) all.push_back(history.variable);
  return all;
}

// An assignment that the tape did not see, or that another thread made, starts the variable afresh.
void TapeLog::record(const Variable* variable, const Tensor& value) {
  const auto found = histories_.find(variable);
  if (found != histories_.end() && !found->second.values.contains(slot_of(value))) watch(found->second.variable, value);
}

TapeLog::History* TapeLog::history_of(int slot) {
  for (auto& [key, history] : histories_) {
    if (history.values.contains(slot)) return &history;
  }
  return nullptr;
}

// A value that was computed from an earlier one passes its gradient on to that, and so must not count twice.
TapeLog::Origins TapeLog::origins(const Variable* variable) const {
  const History& history = histories_.at(variable);
  std::vector<Depends> derived(history.values.size() > 1 ? producers_.size() : 0);
  for (size_t i = 0; !derived.empty() && i < entries_.size(); ++i) {
    const Entry& entry = entries_[i];
    Dependences inputs;
    for (int slot : entry.slots) {
      inputs.push_back(slot == kUntracked ? Depends::no : history.values.contains(slot) ? Depends::yes : derived[slot]);
    }
    std::ranges::copy(dependences(entry.op, entry.attrs, inputs, entry.outputs.size()), &derived[entry.first_output]);
  }
  Origins origins;
  for (const auto& [slot, is_given] : history.values) {
    if (history.is_hidden || (!is_given && derived[slot] == Depends::maybe)) {
      fail(Fault::value, variable->label(),
           " may be overwritten within a traced cond or while_loop, or with a result of one, where a tape cannot see "
           "whether the new value comes from the old; differentiate by the tensor that is assigned");
    }
    if (is_given || derived[slot] == Depends::no) origins.slots.push_back(slot);
    if (is_given && producers_[slot] != kUntracked) origins.cuts.push_back(slot);
  }
  return origins;
}

TapeLog::Audience TapeLog::audience_of(const Tensor& tensor, int slot) const {
  const bool is_leaf = producers_[slot] == kUntracked || audiences_[slot] == Audience::readers;
  return is_leaf && tensor.tracker() == kManyThreads && thread_ != kManyThreads ? Audience::all : audiences_[slot];
}

void TapeLog::record(const Call& call, TensorSpan inputs, TensorSpan outputs, bool is_foreign) {
  const TensorSpan data = inputs.first(std::min(inputs.size(), call.op.first_shape_only));
  Slots slots;
  for (const Tensor& input : data) slots.push_back(slot_of(input));
  History* history = nullptr;
  if (call.op.is_view() && &call.op == &assign_op()) {
    history = is_foreign ? nullptr : history_of(slots[1]);
    slots[1] = kUntracked;
  }
  if (!history && std::ranges::all_of(slots, [](int slot) { return slot == kUntracked; })) return;
  if (std::ranges::none_of(outputs, is_inexact, &Tensor::dtype)) return;

  Audience audience = history ? Audience::readers : is_foreign ? Audience::all : Audience::none;
  for (size_t i = 0; i < data.size(); ++i) {
    if (is_foreign && slots[i] != kUntracked) audience = std::min(audience, audience_of(data[i], slots[i]));
    if (data[i].borrows_memory() && !data[i].borrows_read_only_memory() && !fingerprints_.contains(data[i].id())) {
      fingerprints_.emplace(data[i].id(), fingerprint(data[i]));
    }
  }
  if (history) {
    history->values[static_cast<int>(producers_.size())] = false;
    if (const int producer = slots[0] == kUntracked ? kUntracked : producers_[slots[0]]; producer != kUntracked) {
      history->is_hidden |= overwrites_within(entries_[producer].op, entries_[producer].attrs);
    }
  }
  entries_.emplace_back(call, inputs, outputs, std::move(slots), static_cast<int>(producers_.size()));
  for (const Tensor& output : outputs) track(output, static_cast<int>(entries_.size()) - 1, audience);
}

void TapeLog::record(const Tensor& tensor, const Read& read, bool is_foreign) {
  const int slot = slot_of(tensor);
  if (slot == kUntracked) return;
  const Audience excuse = read.intent == Intent::deliberate ? Audience::readers : Audience::all;
  if (!is_foreign || audience_of(tensor, slot) < excuse) reads_.try_emplace(slot, read);
}

}  // namespace tapegrad
