#include "core/variable.h"

#include "core/host.h"
#include "core/ops/ops.h"
#include "core/promotion.h"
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
  return value.borrows_memory() ? value.copy() : value.view(value.spec());
}

}  // namespace

Variable::Variable(const Tensor& value, std::string name)
    : spec_(value.spec()), name_(std::move(name)), value_(initial_value(value)) {}

Tensor Variable::read() {
  if (Trace* trace = Context::current().trace) return trace->read(shared_from_this());
  const std::lock_guard lock(mutex_);
  return value_;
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
  if (Trace* trace = Context::current().trace) return trace->store(shared_from_this(), std::move(value));
  value.require_values("assign");
  if (value.borrows_memory()) value = op<"cast">({value}, {{"dtype", spec_.dtype}});
  const std::lock_guard lock(mutex_);
  std::swap(value_, value);
}

void Variable::assign(const Tensor& value) {
  const Tensor adopted = adopt_dtype(Context::current().resolve(value), spec_.dtype);
  check(adopted);
  const Update update({shared_from_this()});
  store(overwrite(op<"stop_gradient">({adopted}), read()));
}

void Variable::combine(const Op& op, const Tensor& operand) {
  const Update update({shared_from_this()});
  assign(apply_one(op, {read(), operand}, {}));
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

Tensor overwrite(const Tensor& value, const Tensor& old) {
  static const Op& op = *keep_op({.name = "assign",
                                  .inputs = {"value", "old"},
                                  .shape = overwrite_shape,
                                  .gradient = [](const Backward& b) -> Tensors { return {Tensor(), b.grad()}; }});
  return apply_one(op, {value, old}, {});
}

Tensors store_assigned(const Variables& assigned, const Tensors& outputs) {
  const size_t results = outputs.size() - assigned.size();
  for (size_t i = 0; i < assigned.size(); ++i) assigned[i]->check(outputs[results + i]);
  for (size_t i = 0; i < assigned.size(); ++i) assigned[i]->store(outputs[results + i]);
  return Tensors(outputs.begin(), outputs.begin() + results);
}

}  // namespace tapegrad
