#include "core/reads.h"

#include "core/ops/ops.h"
#include "core/tape.h"
#include "core/trace.h"

namespace tapegrad {
namespace {

Tensors refuse_unseen(const Backward& b) {
  if (std::ranges::count(b.needs.subspan(1), true) == 0) return {b.grad()};
  fail(Fault::type, "the gradient rule of ", b.name,
       " computes with NumPy, or reuses a result that is not a tensor, so it has no derivative; write the rule in "
       "tapegrad's ops, from the arguments and the tensors that the function returns");
}

// `time` is 0 for a read that happens now.
void note_read_at(uint64_t time, const Tensor& tensor, Intent intent, std::string (*place)()) {
  const Context& context = Context::current();
  if (context.trace) context.trace->note_outsider(tensor);
  if (!is_inexact(tensor.dtype()) || tensor.is_transient()) return;
  std::span tapes(context.tapes);
  if (ReadScope* scope = context.reading) {
    if (tensor.tracker()) scope->announce_read();
    if (!scope->reads.since) scope->reads.since = time ? time : ++read_clock;
    if (tensor.tracker()) scope->reads.tensors.push_back(tensor);
    tapes = tapes.subspan(std::min(scope->outer_tapes, tapes.size()));
  }
  std::vector<std::shared_ptr<Tape>> concerned;
  for (const auto& tape : tapes) {
    if (tape->tracks(tensor)) concerned.push_back(tape);
  }
  // A graph would keep what comes back for later calls, long after this tape has gone.
  if (!concerned.empty() && (intent == Intent::implicit || context.trace)) {
    fail(Fault::type, "the tensor ", tensor.spec(),
         " is being differentiated, and as an array or a float would lose its gradient; compute with tapegrad's ops, "
         "or take its values as a constant with stop_gradient(x).numpy()");
  }
  if (!context.reading) {
    for (const auto& tape : Tape::following({&tensor, 1})) concerned.push_back(tape);
  }
  if (concerned.empty()) return;
  const Read read{time ? time : ++read_clock, intent, place ? place() : ""};
  for (const auto& tape : concerned) tape->record(tensor, read);
}

}  // namespace

void note_read(const Tensor& tensor, Intent intent, std::string (*place)()) { note_read_at(0, tensor, intent, place); }

void pass_on(const Reads& reads, std::string (*place)()) {
  for (const Tensor& tensor : reads.tensors) note_read_at(reads.since, tensor, Intent::deliberate, place);
}

bool has_open_reads() {
  const Context& context = Context::current();
  return (context.reading && context.reading->reads.since) || std::ranges::any_of(context.tapes, &Tape::has_reads);
}

ReadScope::ReadScope(Reads earlier)
    : reads(std::move(earlier)),
      outer_tapes(Context::current().tapes.size()),
      outer_(std::exchange(Context::current().reading, this)) {}

ReadScope::~ReadScope() { Context::current().reading = outer_; }

void ReadScope::announce_read() {
  if (outer_) outer_->announce_read();
  if (before_reading) std::exchange(before_reading, nullptr)();
}

Tensor computed_unseen(const Tensor& value, TensorSpan origins, std::string_view name) {
  static const Op& op = *keep_op({.name = "computed_unseen",
                                  .inputs = {"values"},
                                  .variadic = true,
                                  .shape = [](Args in, const Attrs&) { return Specs{*in[0].spec}; },
                                  .gradient = refuse_unseen});
  Tensors inputs{value};
  for (const Tensor& origin : origins) inputs.push_back(origin);
  return apply_op(op, inputs, {}, name)[0];
}

uint64_t latest_stamp(TensorSpan tensors) {
  uint64_t latest = 0;
  for (const Tensor& tensor : tensors) {
    if (!tensor || !is_inexact(tensor.dtype())) continue;
    // The lender may have written to its memory at any time.
    const bool is_writable = tensor.borrows_memory() && !tensor.borrows_read_only_memory();
    latest = std::max(latest, is_writable ? read_clock.load(std::memory_order_relaxed) : tensor.stamp());
  }
  return latest;
}

Tensor restamped(const Tensor& tensor, uint64_t stamp) {
  Tensor result = op<"identity">({tensor});
  result.set_stamp(stamp);
  return result;
}

}  // namespace tapegrad
