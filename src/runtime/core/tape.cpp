#include "core/tape.h"

#include "core/fork.h"
#include "core/ops/ops.h"
#include "core/parallel/sharding.h"
#include "core/trace.h"

namespace tapegrad {
namespace {

// The users' tapes that are recording, each with its thread. Never destroyed, as threads may outlast `main`.
struct OpenTapes {
  struct Item {
    const Tape* key;
    std::weak_ptr<Tape> tape;
    uint32_t thread;
  };
  std::mutex mutex;
  std::vector<Item> items;

  static OpenTapes& get() {
    static OpenTapes* instance = [] {
      // A child of fork has none of the threads, one of which may have held the lock.
      in_forked_children([] { instance = new OpenTapes; });
      return new OpenTapes;
    }();
    return *instance;
  }
};

}  // namespace

// Neither 0 nor `kManyThreads`.
uint32_t Tape::this_thread() {
  static constinit std::atomic<uint32_t> count = 0;
  static constinit thread_local uint32_t number = 0;
  return number ? number : number = 1 + count++ % (kManyThreads - 1);
}

std::vector<std::shared_ptr<Tape>> Tape::following(TensorSpan tensors) {
  std::vector<std::shared_ptr<Tape>> tapes;
  const auto is_foreign = [](const Tensor& tensor) { return tensor.tracker() && tensor.tracker() != this_thread(); };
  if (std::ranges::none_of(tensors, is_foreign)) return tapes;
  {
    OpenTapes& open = OpenTapes::get();
    const std::lock_guard lock(open.mutex);
    for (const auto& item : open.items) {
      if (item.thread != this_thread()) tapes.push_back(item.tape.lock());
    }
  }
  std::erase_if(tapes, [&](const auto& tape) {
    return !tape || std::ranges::none_of(tensors, [&](const Tensor& tensor) { return tape->tracks(tensor); });
  });
  return tapes;
}

uint64_t Tape::first_open_read() {
  if (read_clock.load(std::memory_order_relaxed) == 0) return 0;
  // Let go of after the lock, since freeing a tape may call the host.
  std::vector<std::shared_ptr<Tape>> tapes;
  {
    OpenTapes& open = OpenTapes::get();
    const std::lock_guard lock(open.mutex);
    for (const auto& item : open.items) tapes.push_back(item.tape.lock());
  }
  uint64_t first = 0;
  for (const auto& tape : tapes) {
    const uint64_t time = tape ? tape->first_read_.load() : 0;
    if (time && (!first || time < first)) first = time;
  }
  return first;
}

void Tape::check_available() const {
  if (recorder_ && recorder_ != this_thread()) fail(Fault::state, "the tape is recording another thread");
  if (!log_) fail(Fault::state, "the tape has given its gradient; use Tape(persistent=True) to ask more than once");
}

void Tape::check_unread() const {
  if (readers_ > 0) fail(Fault::state, "the tape cannot change while it computes a gradient");
}

void Tape::start() {
  Context& context = Context::current();
  Variables watched;
  {
    const std::lock_guard lock(mutex_);
    check_available();
    check_unread();
    if (recorder_) fail(Fault::state, "the tape is already recording");
    context.tapes.push_back(shared_from_this());
    level_ = context.trace_id();
    recorder_ = this_thread();
    log_->belong_to(recorder_);
    watched = log_->variables();
  }
  if (kind_ == Kind::internal) return;
  // They may have been assigned since, and another thread may be the first to use them.
  for (const auto& variable : watched) variable->read();
  OpenTapes& open = OpenTapes::get();
  const std::lock_guard lock(open.mutex);
  open.items.push_back({this, weak_from_this(), this_thread()});
}

void Tape::stop() {
  const std::shared_ptr<Tape> self = shared_from_this();
  if (std::erase(Context::current().tapes, self) == 0) fail(Fault::state, "the tape is not recording this thread");
  if (kind_ != Kind::internal) {
    OpenTapes& open = OpenTapes::get();
    const std::lock_guard lock(open.mutex);
    std::erase_if(open.items, [&](const auto& item) { return item.key == this || item.tape.expired(); });
  }
  const std::lock_guard lock(mutex_);
  recorder_ = 0;
}

TapeLog& Tape::log_for_watching() {
  check_available();
  check_unread();
  if (recorder_ && level_ != Context::current().trace_id()) {
    fail(Fault::state, "a tape that was entered outside a traced function cannot watch a tensor inside it");
  }
  log_->belong_to(this_thread());
  return *log_;
}

void Tape::watch(const Tensor& tensor) {
  const Context& context = Context::current();
  const Tensor resolved = context.resolve(tensor);
  check_in_scope(resolved, context.trace);
  const std::lock_guard lock(mutex_);
  log_for_watching().watch(resolved);
  if (context.trace && kind_ != Kind::internal) context.trace->note_watched(resolved);
}

void Tape::watch(const std::shared_ptr<Variable>& variable) {
  const Tensor value = variable->read();
  const std::lock_guard lock(mutex_);
  log_for_watching().watch(variable, value);
}

bool Tape::tracks(const Tensor& tensor) const {
  if (!tensor.tracker()) return false;
  const std::lock_guard lock(mutex_);
  return log_ && log_->slot_of(tensor) != TapeLog::kUntracked;
}

bool Tape::watches(const Variable* variable) const {
  const std::lock_guard lock(mutex_);
  return log_ && log_->watches(variable);
}

void Tape::record(const Call& call, TensorSpan inputs, TensorSpan outputs, bool is_foreign) {
  const std::lock_guard lock(mutex_);
  if (log_ && recorder_) log_->record(call, inputs, outputs, is_foreign);
}

void Tape::record(const Tensor& tensor, const Read& read) {
  const std::lock_guard lock(mutex_);
  if (!has_reads() || read.time < first_read_) first_read_ = read.time;
  if (log_ && recorder_) log_->record(tensor, read, recorder_ != this_thread());
}

void Tape::record(const Variable* variable, const Tensor& value) {
  const std::lock_guard lock(mutex_);
  if (log_) log_->record(variable, value);
}

std::vector<Cotangent> Tape::backward(TensorSpan targets, TensorSpan seeds, std::span<const Source> sources) {
  std::shared_ptr<TapeLog> log;
  std::optional<BackwardPass> pass;
  const bool is_spent = kind_ != Kind::persistent;
  {
    const std::lock_guard lock(mutex_);
    check_available();
    pass.emplace(*log_, targets, sources);
    log = is_spent ? std::move(log_) : log_;
    ++readers_;
  }
  const auto leave = [](Tape* tape) {
    const std::lock_guard lock(tape->mutex_);
    --tape->readers_;
  };
  const std::unique_ptr<Tape, decltype(leave)> reading(this);
  return pass->run(seeds, is_spent ? log.get() : nullptr);
}

Tensors Tape::gradient(TensorSpan given_targets, TensorSpan cotangents, std::span<const Source> given_sources) {
  if (cotangents.size() != given_targets.size()) {
    fail(Fault::value, "there are ", given_targets.size(), " targets but ", cotangents.size(), " output gradients");
  }
  const Context& context = Context::current();
  const Tensors targets = context.resolve(given_targets);
  std::vector<Source> sources;
  Tensors values;
  for (const auto& [tensor, variable] : given_sources) {
    values.push_back(context.resolve(tensor));
    sources.push_back({values.back(), variable});
    if (!context.trace || kind_ == Kind::internal) continue;
    variable ? context.trace->note_source(variable) : context.trace->note_watched(values.back());
  }
  Tensors seeds;
  for (size_t i = 0; i < targets.size(); ++i) {
    if (cotangents[i] && !compatible(cotangents[i].shape(), targets[i].shape())) {
      fail(Fault::value, "output gradient ", i, " is ", cotangents[i].spec(), ", but its target is ",
           targets[i].spec());
    }
    if (context.trace) context.trace->note_outsider(targets[i]);
    seeds.push_back(seed_for(targets[i], cotangents[i], values));
  }

  std::vector<Cotangent> sums = backward(targets, seeds, sources);
  Tensors gradients;
  for (size_t i = 0; i < sums.size(); ++i) {
    const Sharding sharding = values[i].sharding().kind == Sharding::split ? values[i].sharding() : Sharding();
    // A rule may hand one cotangent to several inputs, or pass on the caller's own; a later tape must tell them apart.
    gradients.push_back(sums[i] ? with_sharding(sums[i].total(), sharding) : Tensor());
  }
  return gradients;
}

Tensors Tape::gradient(TensorSpan targets, TensorSpan cotangents, TensorSpan tensors) {
  std::vector<Source> sources;
  for (const Tensor& tensor : tensors) sources.push_back({tensor});
  return gradient(targets, cotangents, sources);
}

}  // namespace tapegrad
