#pragma once

#include "core/cotangent.h"
#include "core/tape_log.h"

namespace tapegrad {

// A tensor, or a variable with the value that it has now.
struct Source {
  Tensor tensor;
  const Variable* variable = nullptr;
};

// One walk back over a log. Making it needs the tape's lock. Running it does not: a tape that is still recording grows
// meanwhile, but that moves none of its entries.
class BackwardPass {
 public:
  BackwardPass(const TapeLog& log, TensorSpan targets, std::span<const Source> sources);

  // A null seed stands for ones. It empties `spent`, which is the log if nothing else will use that, as it goes.
  std::vector<Cotangent> run(TensorSpan seeds, TapeLog* spent);

 private:
  using Entry = TapeLog::Entry;
  enum class Role : uint8_t { idle, on_path, source, last_source };

  bool needs(int slot) const { return slot != TapeLog::kUntracked && roles_[slot] != Role::idle; }
  void walk(TensorSpan seeds, bool with_cuts, std::vector<Cotangent>& gradients, TapeLog* spent);
  void mark_paths();
  void check_reads() const;
  void check_memory(const Entry& entry);
  void check_closure(const Entry& entry) const;
  void propagate(const Entry& entry);
  Tensors apply_rule(const Entry& entry, const Backward& b) const;

  std::vector<const Entry*> entries_;
  const std::vector<int> producers_;
  const std::map<int, Read> reads_;
  TapeLog::Fingerprints unchecked_;
  const TensorSpan targets_;
  TapeLog::Slots target_slots_;
  std::vector<TapeLog::Origins> sources_;

  std::vector<Role> roles_;
  std::vector<Cotangent> cotangents_;
};

}  // namespace tapegrad
