#include "core/custom_gradient.h"

#include "core/ops/ops.h"
#include "core/variable.h"

namespace tapegrad {
namespace {

struct Custom {
  std::shared_ptr<const CustomRule> rule;
  // As the rule knows them. Null for one that is also an argument, or a Python scalar.
  Tensors results;
  Replays replays;
  Reads reads;
  std::vector<std::pair<std::shared_ptr<Variable>, Tensor>> variables{};
};

Attrs attrs_of(Custom custom) { return {{"rule", Payload(std::make_shared<const Custom>(std::move(custom)))}}; }

Specs custom_shape(Args in, const Attrs& attrs) {
  Specs specs;
  for (const Arg& result : in.first(attrs.payload<Custom>("rule").results.size())) specs.push_back(*result.spec);
  return specs;
}

Tensors custom_backward(const Backward& b) {
  const Custom& custom = b.attrs.payload<Custom>("rule");
  const size_t count = custom.results.size();
  const TensorSpan arguments = b.inputs.subspan(count);
  const Tensors cotangents = cotangents_or_zeros(b);
  const Setting scope(&Context::replays, custom.replays);
  Context& context = Context::current();
  const Setting pinned(&Context::pins, {context.trace_id(), custom.variables});
  const auto own = std::make_shared<Replay>();
  for (size_t i = 0; i < count; ++i) {
    if (custom.results[i]) own->substitutes.emplace_back(context.resolve(custom.results[i]), b.outputs[i]);
  }
  context.replays.push_back(own);
  Tensors parts(count);
  for (const Tensor& part : checked_gradients((*custom.rule)(cotangents), arguments, b.needs.subspan(count))) {
    parts.push_back(part);
  }
  return parts;
}

Attrs rebind(const Attrs& attrs, const std::shared_ptr<const Replay>& replay) {
  Custom custom = attrs.payload<Custom>("rule");
  custom.replays.push_back(replay);
  for (const auto& outer : Context::current().replays) custom.replays.push_back(outer);
  return attrs_of(std::move(custom));
}

}  // namespace

const Op& custom_gradient_op() {
  static const Op& op = *keep_op({.name = "custom_gradient",
                                  .inputs = {"values"},
                                  .variadic = true,
                                  .shape = custom_shape,
                                  .gradient = custom_backward,
                                  .rebind = rebind});
  return op;
}

const Reads& reads_of_function(const Attrs& attrs) { return attrs.payload<Custom>("rule").reads; }

Tensor fresh_argument(const Tensor& argument) {
  if (argument.is_weak() && !argument.is_traced()) return argument;
  return apply_operator(builtin<"identity">(), {&argument, 1});
}

Tensors with_custom_gradient(TensorSpan arguments, TensorSpan results, CustomRule rule, std::string_view name,
                             Reads reads, uint64_t stamp) {
  if (results.empty()) fail(Fault::value, "custom_gradient '", name, "': the function returned no tensor");
  const Context& context = Context::current();
  // No traced tensor has values, so what a trace has read is constant.
  if (context.trace) reads = {.variables = std::move(reads.variables)};
  Tensors inputs;
  for (const Tensor& result : results) {
    // This lets a tape see that the function has read a tensor beside its arguments.
    inputs.push_back(reads.tensors.empty() ? result : computed_unseen(result, reads.tensors, name));
  }
  for (const Tensor& argument : arguments) inputs.push_back(argument);
  const bool has_read = reads.since;
  Custom custom{std::make_shared<const CustomRule>(std::move(rule)), {}, context.replays, std::move(reads)};
  for (const auto& variable : custom.reads.variables) custom.variables.emplace_back(variable, variable->read());
  for (const Tensor& result : results) {
    const bool is_argument = std::ranges::any_of(arguments, [&](const Tensor& x) { return same_value(x, result); });
    custom.results.push_back(is_argument || result.is_constant() ? Tensor() : result);
  }
  Tensors outputs = apply_op(custom_gradient_op(), inputs, attrs_of(std::move(custom)), name);
  // The rule accounts for what came back from those reads.
  for (Tensor& output : outputs) {
    if (has_read) output.set_stamp(std::max(stamp, latest_stamp(arguments)));
  }
  return outputs;
}

}  // namespace tapegrad
