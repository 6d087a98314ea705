#include "core/variable.h"

#include "core/host.h"
#include "core/ops/ops.h"
#include "core/promotion.h"
#include "core/tape.h"
#include "core/trace.h"

namespace tapegrad {
namespace {

Specs overwrite_shape(Args in, const Attrs&) {
  if (compatible(*in[0].spec, *in[1].spec)) return {*in[1].spec};
  fail(in[0].dtype() == in[1].dtype() ? Fault::value : Fault::type, "the variable is ", *in[1].spec,
       ", and cannot hold ", *in[0].spec);
}

Tensor initial_value(const Tensor& value) {
  if (Context::current().trace) {
    fail(Fault::state,
         "a variable cannot be made while tracing, which happens only once; make it outside the function");
  }
  value.require_values("make a variable");
  return value.borrows_memory() ? op<"cast">({value}, {{"dtype", value.dtype()}}) : op<"identity">({value});
}

}  // namespace

Variable::Variable(const Tensor& value, std::string name)
    : spec_(value.spec()), name_(std::move(name)), value_(initial_value(value)) {}

Tensor Variable::read() {
  const Context& context = Context::current();
  for (const auto& [variable, value] : context.pins.values) {
    if (variable.get() == this && context.pins.trace == context.trace_id()) return context.resolve(value);
  }
  return latest();
}

Tensor Variable::latest() {
  const Context& context = Context::current();
  if (context.reading && !std::ranges::count(context.reading->reads.variables, shared_from_this())) {
    context.reading->reads.variables.push_back(shared_from_this());
  }
  Tensor value;
  if (context.trace) {
    value = context.trace->read(shared_from_this());
  } else {
    auto [held, version] = stored();
    if (ForeignWork::is_wanted()) [[unlikely]] {
      ForeignWork::note_value(shared_from_this(), version, held);
    }
    value = std::move(held);
  }
  for (const auto& tape : context.tapes) {
    if (tape->level() == context.trace_id()) tape->record(this, value);
  }
  return value;
}

std::pair<Tensor, uint64_t> Variable::stored() {
  const std::lock_guard lock(mutex_);
  return {value_, version_};
}

void Variable::check(const Tensor& value) const {
  if (value.devices()) {
    fail(Fault::type, label(), " cannot hold a packed tensor; sum it across the devices, or unpack it");
  }
  if (compatible(value.spec(), spec_)) return;
  fail(value.dtype() == spec_.dtype ? Fault::value : Fault::type, label(), " is ", spec_, ", and cannot hold ",
       value.spec());
}

void Variable::store(Tensor value) {
  check(value);
  // A rule that assigns keeps state of its own, and must go on from that.
  if (Pins& pins = Context::current().pins;
      std::ranges::any_of(pins.values, [&](auto& it) { return it.first.get() == this; }))
    pins = {};
  if (Trace* trace = Context::current().trace) return trace->store(shared_from_this(), std::move(value));
  value.require_values("assign");
  if (value.borrows_memory()) value = overwrite(op<"cast">({value}, {{"dtype", spec_.dtype}}), value);
  const std::lock_guard lock(mutex_);
  std::swap(value_, value);
  ++version_;
}

void Variable::assign(const Tensor& value) {
  const Tensor adopted = adopt_dtype(Context::current().resolve(value), spec_.dtype);
  check(adopted);
  const Update update({shared_from_this()});
  store(overwrite(adopted, latest()));
}

void Variable::combine(const Op& op, const Tensor& operand) {
  const Update update({shared_from_this()});
  assign(apply_one(op, {latest(), operand}, {}));
}

Update::Update(Variables variables) {
  if (Context::current().trace) return;
  variables_ = std::move(variables);
  // One order for all threads, so that none waits for another that waits for it.
  std::ranges::sort(variables_);
  for (const auto& variable : variables_) {
    if (variable->updating_.try_lock()) continue;
    const LongWork unlocked(kLongWork);
    variable->updating_.lock();
  }
}

Update::~Update() {
  for (const auto& variable : variables_) variable->updating_.unlock();
}

const Op& assign_op() {
  static const Op& op = *keep_op({.name = "assign",
                                  .inputs = {"value", "old"},
                                  .shape = overwrite_shape,
                                  .gradient = [](const Backward& b) -> Tensors { return {b.grad()}; }});
  return op;
}

Tensor overwrite(const Tensor& value, const Tensor& old) { return apply_one(assign_op(), {value, old}, {}); }

Tensors store_assigned(const Variables& assigned, const Tensors& outputs) {
  const Context& context = Context::current();
  const size_t results = outputs.size() - assigned.size();
  Tensors values(outputs.begin() + results, outputs.end());
  for (size_t i = 0; i < assigned.size(); ++i) {
    assigned[i]->check(values[i]);
    if (context.trace || !context.tapes.empty()) values[i] = overwrite(values[i], assigned[i]->latest());
  }
  for (size_t i = 0; i < assigned.size(); ++i) assigned[i]->store(values[i]);
  return Tensors(outputs.begin(), outputs.begin() + results);
}

}  // namespace tapegrad
