#include "core/journal.h"

#include "core/function.h"

namespace tapegrad {

bool is_impure(const Op& op, const Attrs& attrs) {
  return op.children ? std::ranges::any_of(op.children(attrs), &Function::is_impure) : !op.pure;
}

Journal Journal::reopen(const Tensor& ticket) {
  if (ticket.loan().release != destroy) fail(Fault::value, "a derivative was not given what its forward pass kept");
  Journal journal = *static_cast<const Journal*>(ticket.loan().owner);
  journal.next_ = 0;
  return journal;
}

Tensor Journal::close() && {
  auto kept = std::make_unique<Journal>(std::move(*this));
  Tensor ticket = Tensor::borrow({DType::int64, {}}, &kept->next_, {}, {kept.get(), destroy, true});
  static_cast<void>(kept.release());
  return ticket;
}

Tensors Journal::recall(const Call& call, TensorSpan inputs, const std::function<Tensors()>& run) {
  if (next_ == std::ssize(items_)) items_.push_back({&call.op, run()});
  const Item& item = items_[next_++];
  const auto fits = [](const Tensor& output, const Spec& spec) { return compatible(output.spec(), spec); };
  if (item.op != &call.op || !std::ranges::equal(item.outputs, infer(call, args_of(inputs)), fits)) {
    fail(Fault::state, call.op.name, ": the derivative has not taken the path that its forward pass took");
  }
  Tensors outputs;
  for (const Tensor& output : item.outputs) outputs.push_back(output.view(output.spec()));
  return outputs;
}

}  // namespace tapegrad
