#include "core/backward.h"

#include <unordered_set>

#include "core/custom_gradient.h"
#include "core/host.h"
#include "core/ops/ops.h"
#include "core/parallel/parallel.h"

namespace tapegrad {
namespace {

// A user's rule may work on the values themselves, or on what its function has read. What comes of that is right, but
// has no derivative.
Tensors apply_users_rule(const GradientRule& rule, const Backward& b, Reads reads, std::string_view name) {
  const bool was_read = reads.since;
  Tensors cotangents, parts;
  // Only what enters within the rule is in doubt.
  for (const Tensor& it : b.cotangents) cotangents.push_back(it && was_read ? restamped(it, 0) : it);
  {
    ReadScope scope(std::move(reads));
    parts = rule({b.inputs, b.outputs, cotangents, b.attrs, b.needs, b.name});
    reads = std::move(scope.reads);
  }
  if (!reads.since) return parts;
  reads.tensors.insert(reads.tensors.end(), b.inputs.begin(), b.inputs.end());
  for (Tensor& part : parts) {
    if (!part) continue;
    if (latest_stamp({&part, 1}) >= reads.since) part = computed_unseen(part, reads.tensors, name);
    part = restamped(part, std::max(latest_stamp(b.outputs), latest_stamp(b.cotangents)));
  }
  return parts;
}

}  // namespace

BackwardPass::BackwardPass(const TapeLog& log, TensorSpan targets, std::span<const Source> sources)
    : producers_(log.producers_), reads_(log.reads_), unchecked_(log.fingerprints_), targets_(targets) {
  entries_.reserve(log.entries_.size());
  for (const Entry& entry : log.entries_) entries_.push_back(&entry);
  for (const Tensor& target : targets) target_slots_.push_back(log.slot_of(target));
  for (const auto& [tensor, variable] : sources) {
    sources_.push_back(log.watches(variable) ? log.origins(variable) : TapeLog::Origins());
    const int slot = log.slot_of(tensor);
    if (!log.watches(variable) && slot != TapeLog::kUntracked) sources_.back().slots.push_back(slot);
  }
}

// A cut must not stop the gradient of another source, from which the variable was assigned. So those take a walk of
// their own.
std::vector<Cotangent> BackwardPass::run(TensorSpan seeds, TapeLog* spent) {
  const LongWork unlocked(std::ssize(entries_) * kWorkPerOp);
  const OnComponents as_recorded;
  std::vector<Cotangent> gradients(sources_.size());
  const size_t cut = std::ranges::count_if(sources_, [](const auto& source) { return !source.cuts.empty(); });
  if (cut < sources_.size()) walk(seeds, false, gradients, cut ? nullptr : spent);
  if (cut) walk(seeds, true, gradients, spent);
  return gradients;
}

void BackwardPass::walk(TensorSpan seeds, bool with_cuts, std::vector<Cotangent>& gradients, TapeLog* spent) {
  roles_.assign(producers_.size(), Role::idle);
  cotangents_ = std::vector<Cotangent>(producers_.size());
  std::vector<int> takers(producers_.size());
  for (const auto& [slots, cuts] : sources_) {
    if (cuts.empty() == with_cuts) continue;
    for (int slot : slots) {
      roles_[slot] = Role::source;
      ++takers[slot];
    }
    for (int slot : cuts) roles_[slot] = Role::last_source;
  }
  mark_paths();
  check_reads();
  for (size_t i = 0; i < targets_.size(); ++i) {
    if (!needs(target_slots_[i])) continue;
    cotangents_[target_slots_[i]].add(seeds[i] ? place_like(seeds[i], targets_[i]) : op<"ones_like">({targets_[i]}));
  }
  for (size_t i = entries_.size(); i-- > 0;) {
    propagate(*entries_[i]);
    if (spent) spent->entries_.pop_back();
  }
  for (size_t i = 0; i < sources_.size(); ++i) {
    if (sources_[i].cuts.empty() == with_cuts) continue;
    for (int slot : sources_[i].slots) {
      if (!cotangents_[slot]) continue;
      --takers[slot] ? gradients[i].add(cotangents_[slot].total()) : gradients[i].add(std::move(cotangents_[slot]));
    }
  }
}

void BackwardPass::mark_paths() {
  for (const Entry* entry : entries_) {
    if (std::ranges::none_of(entry->slots, [&](int slot) { return needs(slot); })) continue;
    for (size_t i = 0; i < entry->outputs.size(); ++i) {
      Role& role = roles_[entry->first_output + i];
      role = std::max(role, Role::on_path);
    }
  }
}

void BackwardPass::check_reads() const {
  const uint64_t latest = latest_stamp(targets_);
  for (const auto& [slot, read] : reads_) {
    if (!needs(slot) || latest < read.time) continue;
    fail(Fault::type, "a tensor that is being differentiated was read as an array or a float",
         read.place.empty() ? "" : " at ", read.place,
         ", and values that may have come from it went into the target, which would lose its gradient; compute with "
         "tapegrad's ops, or take its values as a constant with stop_gradient(x).numpy()");
  }
}

void BackwardPass::check_memory(const Entry& entry) {
  for (const Tensor& input : entry.inputs) {
    const auto found = unchecked_.extract(input.id());
    if (!found || found.mapped() == TapeLog::fingerprint(input)) continue;
    blame({entry.op, entry.attrs, entry.name}, args_of(entry.inputs),
          {Fault::state, text("the borrowed memory of ", input.spec(),
                              " has changed since the tape recorded it; copy it with tapegrad.tensor()")});
  }
}

// A custom rule speaks for the function's arguments only. Any other way from its results to a source would
// silently lose a part of the gradient.
void BackwardPass::check_closure(const Entry& entry) const {
  const int* arguments = entry.slots.begin() + entry.outputs.size();
  std::unordered_set<int> seen(arguments, entry.slots.end());
  std::vector<int> waiting(entry.slots.begin(), arguments);
  while (!waiting.empty()) {
    const int slot = waiting.back();
    waiting.pop_back();
    if (!needs(slot) || !seen.insert(slot).second) continue;
    if (roles_[slot] >= Role::source) {
      fail(Fault::value,
           "the function closes over a tensor that is being differentiated; pass it as a positional argument");
    }
    const TapeLog::Slots& earlier = entries_[producers_[slot]]->slots;
    waiting.insert(waiting.end(), earlier.begin(), earlier.end());
  }
}

Tensors BackwardPass::apply_rule(const Entry& entry, const Backward& b) const {
  const Op& op = entry.op;
  const bool is_custom = op.rebind && &op == &custom_gradient_op();
  // The ops of a built-in rule name themselves in errors, in the words that they use when traced.
  if (op.gradient && op.builtin && !is_custom) return op.gradient(b);
  try {
    const GradientRule* rule = find_gradient(op);
    if (!rule) fail(Fault::lookup, "no gradient rule is registered for this op; see register_gradient");
    if (!is_custom) return apply_users_rule(*rule, b, {}, op.name);
    check_closure(entry);
    return apply_users_rule(*rule, b, reads_of_function(entry.attrs), entry.name);
  } catch (const Error& error) {
    if (op.gradient && !is_custom) throw;
    blame({op, entry.attrs, entry.name}, args_of(entry.inputs), error);
  }
}

void BackwardPass::propagate(const Entry& entry) {
  const std::span given(&cotangents_[entry.first_output], entry.outputs.size());
  const Role* roles = &roles_[entry.first_output];
  if (std::ranges::none_of(given, [](const Cotangent& it) { return static_cast<bool>(it); })) return;
  SmallVector<bool, 4> wanted;
  for (size_t i = 0; i < entry.inputs.size(); ++i) wanted.push_back(i < entry.slots.size() && needs(entry.slots[i]));
  if (std::ranges::count(wanted, true) == 0) return;
  if (entry.op.is_view() && &entry.op == &builtin<"identity">() && roles[0] == Role::on_path) {
    return cotangents_[entry.slots[0]].add(std::move(given[0]));
  }

  Tensors cotangents;
  for (size_t i = 0; i < given.size(); ++i) {
    cotangents.push_back(roles[i] < Role::source    ? given[i].take()
                         : roles[i] == Role::source ? given[i].total()
                                                    : Tensor());
  }
  if (std::ranges::none_of(cotangents, &Tensor::id)) return;
  if (!unchecked_.empty()) check_memory(entry);
  const Backward b{entry.inputs, entry.outputs, cotangents, entry.attrs, wanted, entry.name};
  if (wanted[0] && !entry.op.loop && cotangents_[entry.slots[0]].add_piece(entry.op, b)) return;
  Tensors parts = apply_rule(entry, b);
  for (size_t i = 0; i < parts.size(); ++i) {
    if (wanted[i] && parts[i]) cotangents_[entry.slots[i]].add(place_like(std::move(parts[i]), entry.inputs[i]));
  }
}

}  // namespace tapegrad
