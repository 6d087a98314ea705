#include "core/op.h"

#include <map>
#include <mutex>
#include <unordered_map>

#include "core/ops/families.h"

namespace tapegrad {
namespace {

// The first version's ops. Its plugins and saved functions count on these names, and were free to use any other.
constexpr std::string_view kReservedNames[] = {"abs",
                                               "add",
                                               "bias_add",
                                               "broadcast_like",
                                               "broadcast_to",
                                               "cast",
                                               "check_numerics",
                                               "concat",
                                               "div_no_nan",
                                               "divide",
                                               "equal",
                                               "exp",
                                               "expand_dims",
                                               "expand_if_vector",
                                               "gather",
                                               "greater",
                                               "greater_equal",
                                               "identity",
                                               "identity_n",
                                               "less",
                                               "less_equal",
                                               "log",
                                               "log1p",
                                               "log_softmax",
                                               "logical_and",
                                               "logical_not",
                                               "logical_or",
                                               "matmul",
                                               "max",
                                               "maximum",
                                               "mean",
                                               "minimum",
                                               "multiply",
                                               "negative",
                                               "not_equal",
                                               "one_hot_like",
                                               "ones_like",
                                               "pow",
                                               "relu",
                                               "relu_backward",
                                               "reshape",
                                               "reshape_like",
                                               "scatter_add_like",
                                               "shape",
                                               "sigmoid",
                                               "sigmoid_backward",
                                               "slice",
                                               "softmax",
                                               "sparse_softmax_cross_entropy",
                                               "split_like",
                                               "sqrt",
                                               "stop_gradient",
                                               "subtract",
                                               "sum",
                                               "sum_like",
                                               "sum_to_channels",
                                               "tanh",
                                               "tanh_backward",
                                               "transpose",
                                               "unslice_like",
                                               "where",
                                               "zeros_like"};

struct Registry {
  std::mutex mutex;
  std::unordered_map<std::string_view, const Op*> ops, builtins;
  std::map<const Op*, GradientRule> late_gradients;

  const Op& add(Op& op) {
    const std::lock_guard lock(mutex);
    if (const auto old = ops.find(op.name); old != ops.end() && (op.builtin || !can_be_shadowed(*old->second))) {
      fail(Fault::value, "an op named '", op.name, "' is already registered");
    }
    const Op* kept = keep_op(std::move(op));
    ops[kept->name] = kept;
    if (kept->builtin) builtins[kept->name] = kept;
    return *kept;
  }
};

// Built on first use, because a static initialiser would run before the check of the CPU. Never destroyed, because
// rules may hold objects of an interpreter that is gone by then.
Registry& registry() {
  static Registry* const instance = [] {
    auto* fresh = new Registry;
    for (auto family : kFamilies) {
      for (Op& op : family()) fresh->add(op);
    }
    return fresh;
  }();
  return *instance;
}

bool has_type(const Attr& value, AttrType type) {
  switch (type) {
    case AttrType::boolean:
      return std::holds_alternative<bool>(value);
    case AttrType::integer:
      return std::holds_alternative<int64_t>(value);
    case AttrType::real:
      return std::holds_alternative<double>(value);
    case AttrType::string:
      return std::holds_alternative<std::string>(value);
    case AttrType::integers:
      return std::holds_alternative<Dims>(value);
    case AttrType::optional_integers:
      return std::holds_alternative<Dims>(value) || std::holds_alternative<std::monostate>(value);
    case AttrType::dtype:
      return std::holds_alternative<DType>(value);
    case AttrType::index:
      return std::holds_alternative<Index>(value);
  }
  return false;
}

}  // namespace

void check_attr(const Op& op, const AttrSchema& schema, const Attr& value) {
  if (!has_type(value, schema.type)) {
    fail(Fault::type, op.name, ": attribute '", schema.name, "' must be ", type_name(schema.type), ", not ",
         format_attr(value));
  }
  if (!schema.choices.empty() && std::ranges::count(schema.choices, std::get<std::string>(value)) == 0) {
    fail(Fault::value, op.name, ": attribute '", schema.name, "' must be one of ", join(schema.choices), ", not ",
         format_attr(value));
  }
}

const Op& register_op(Op op) { return registry().add(op); }

const Op* keep_op(Op op) {
  op.runs = &counter("ops_run", {{"op", op.name}});
  return new Op(std::move(op));
}

const Op& find_op(std::string_view name) {
  Registry& all = registry();
  const std::lock_guard lock(all.mutex);
  const auto found = all.ops.find(name);
  if (found == all.ops.end()) fail(Fault::lookup, "there is no op named '", name, "'");
  return *found->second;
}

// They never change once the registry exists, so this takes no lock.
const Op& find_builtin(std::string_view name) {
  const Registry& all = registry();
  const auto found = all.builtins.find(name);
  if (found == all.builtins.end()) fail(Fault::lookup, "there is no op named '", name, "'");
  return *found->second;
}

bool can_be_shadowed(const Op& op) { return op.builtin && !std::ranges::count(kReservedNames, op.name); }

std::vector<const Op*> registered_ops() {
  Registry& all = registry();
  const std::lock_guard lock(all.mutex);
  std::vector<const Op*> ops;
  for (const auto& entry : all.ops) ops.push_back(entry.second);
  return ops;
}

void register_gradient(const Op& op, GradientRule rule) {
  if (!op.differentiable) fail(Fault::value, "op '", op.name, "' is not differentiable; use custom_gradient around it");
  Registry& all = registry();
  const std::lock_guard lock(all.mutex);
  if (op.gradient || !all.late_gradients.try_emplace(&op, std::move(rule)).second) {
    fail(Fault::value, "op '", op.name, "' already has a gradient rule");
  }
}

const GradientRule* find_gradient(const Op& op) {
  if (op.gradient) return &op.gradient;
  Registry& all = registry();
  const std::lock_guard lock(all.mutex);
  const auto found = all.late_gradients.find(&op);
  return found == all.late_gradients.end() ? nullptr : &found->second;
}

const AttrSchema& find_attr(const Op& op, std::string_view name) {
  const auto found = std::ranges::find(op.attrs, name, &AttrSchema::name);
  if (found != op.attrs.end()) return *found;
  const std::string known = join(op.attrs, [](const AttrSchema& schema) { return schema.name; });
  fail(Fault::type, op.name, ": there is no attribute '", name, "'; the op has ", known.empty() ? "none" : known);
}

Attrs make_attrs(const Op& op, std::vector<Attrs::Item> given) {
  for (Attrs::Item& item : given) {
    const AttrSchema& schema = find_attr(op, item.name);
    check_attr(op, schema, item.value);
    item.name = schema.name;
  }
  for (const AttrSchema& schema : op.attrs) {
    if (std::ranges::find(given, schema.name, &Attrs::Item::name) != given.end()) continue;
    if (!schema.fallback) fail(Fault::type, op.name, ": attribute '", schema.name, "' is required");
    given.push_back({schema.name, *schema.fallback});
  }
  return Attrs(std::move(given));
}

}  // namespace tapegrad
