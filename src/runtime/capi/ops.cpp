// Ops that are written in C.
#include <deque>

#include "capi/handles.h"
#include "core/ops/ops.h"

using namespace tapegrad;
using namespace tapegrad::capi;

struct tg_call {
  enum Stage { shape, kernel, gradient };

  Stage stage;
  void* user_data;
  tg_attrs attrs;
  std::deque<tg_tensor> inputs{}, outputs{}, cotangents{};
  std::vector<std::optional<Spec>> specs{};
  std::span<const bool> needs{};
  Tensors gradients{};
};

namespace {

template <class Call>
Call& in_stage(Call* call, tg_call::Stage stage, const char* function) {
  constexpr const char* kStages[] = {"a shape function", "a kernel", "a gradient"};
  if (required(call, "the call")->stage != stage) fail(Fault::state, function, " is only for ", kStages[stage]);
  return *call;
}

// Of `def`, only the callbacks, the counts and `user_data` outlive registering.
struct Callbacks {
  tg_op_def def;
  Op schema;

  tg_call begin(tg_call::Stage stage, const Attrs& attrs) const { return {stage, def.user_data, {schema, attrs}}; }

  Specs shape(Args in, const Attrs& attrs) const {
    tg_call call = begin(tg_call::shape, attrs);
    for (const Arg& arg : in) {
      if (!(def.flags & TG_OP_COMPLEX)) require_kinds(arg, kOrdered);
      call.inputs.emplace_back(Tensor::placeholder(*arg.spec));
    }
    call.specs.resize(def.num_outputs);
    call_out([&](tg_status* status) { def.shape(&call, status); });
    const bool known = std::ranges::all_of(in, [](const Arg& arg) { return arg.shape().is_static(); });
    Specs specs;
    for (const std::optional<Spec>& spec : call.specs) {
      if (!spec) fail(Fault::value, "the shape function gave no spec for output ", specs.size());
      if (known && !spec->shape.is_static()) {
        fail(Fault::value, "the shape function gave ", *spec, ", although every input's shape is known");
      }
      specs.push_back(*spec);
    }
    return specs;
  }

  void kernel(Args in, Args out, const Attrs& attrs) const {
    // What a kernel reads is no business of the gradient rule that applies its op.
    const Setting own_reads(&Context::reading, nullptr);
    tg_call call = begin(tg_call::kernel, attrs);
    for (const Arg& arg : in) call.inputs.emplace_back(Tensor::transient(*arg.spec, arg.data));
    for (const Arg& arg : out) call.outputs.emplace_back(Tensor::transient(*arg.spec, arg.data));
    call_out([&](tg_status* status) { def.kernel(&call, status); });
  }

  Tensors gradient(const Backward& b) const {
    tg_call call = begin(tg_call::gradient, b.attrs);
    for (const Tensor& input : b.inputs) call.inputs.emplace_back(input);
    for (const Tensor& output : b.outputs) call.outputs.emplace_back(output);
    for (const Tensor& cotangent : cotangents_or_zeros(b)) call.cotangents.emplace_back(cotangent);
    call.needs = b.needs;
    call.gradients = Tensors(b.inputs.size());
    call_out([&](tg_status* status) { def.gradient(&call, status); });
    return checked_gradients(call.gradients, b.inputs, b.needs);
  }
};

std::string identifier(const char* name, const char* role) {
  const std::string word = required(name, role);
  const auto fits = [](unsigned char letter) { return letter < 128 && (std::isalnum(letter) || letter == '_'); };
  if (word.empty() || !std::ranges::all_of(word, fits) || std::isdigit(word[0])) {
    fail(Fault::value, role, " must be an identifier, not '", word, "'");
  }
  return word;
}

Op schema_of(const tg_op_def& def) {
  Op op{.name = identifier(def.name, "an op's name")};
  constexpr size_t kMostOutputs = 1 << 16;
  if (def.num_inputs == 0 || def.num_outputs == 0 || def.num_outputs > kMostOutputs) {
    fail(Fault::value, op.name, ": an op needs at least one input, and 1 to ", kMostOutputs, " outputs");
  }
  if (!def.shape || !def.kernel) fail(Fault::value, op.name, ": an op needs a shape function and a kernel");
  if (def.flags & ~uint64_t{TG_OP_VARIADIC | TG_OP_CHECKS_VALUES | TG_OP_IMPURE | TG_OP_COMPLEX}) {
    fail(Fault::value, op.name, ": API version ", TG_API_VERSION, " lacks one of the flags ", def.flags);
  }
  for (size_t i = 0; i < def.num_inputs; ++i) {
    op.inputs.push_back(identifier(required(def.input_names, "input_names")[i], "an input's name"));
  }
  for (size_t i = 0; i < def.num_attrs; ++i) {
    const tg_attr_def attr = read_struct(def.attrs, TG_FIRST_VERSION(tg_attr_def, type), i);
    const std::string name = identifier(attr.name, "an attribute's name");
    const int type = number_in(attr.type);
    if (type < TG_ATTR_BOOL || type > TG_ATTR_INDEX) fail(Fault::type, op.name, ": there is no attribute type ", type);
    if (name == "name" || std::ranges::count(op.attrs, name, &AttrSchema::name)) {
      fail(Fault::value, op.name, ": an attribute cannot be called '", name, "', which is taken");
    }
    op.attrs.push_back({name, static_cast<AttrType>(type)});
  }
  for (const auto& [name, value] : def.defaults ? def.defaults->values : tg_attrs().values) {
    check_attr(op, find_attr(op, name), value);
    std::ranges::find(op.attrs, name, &AttrSchema::name)->fallback = value;
  }
  op.variadic = def.flags & TG_OP_VARIADIC;
  op.checks_values = def.flags & (TG_OP_CHECKS_VALUES | TG_OP_IMPURE);
  op.pure = !(def.flags & TG_OP_IMPURE);
  op.builtin = false;
  return op;
}

void set_spec(tg_call* call, size_t output, const Spec& spec) {
  auto& specs = in_stage(call, tg_call::shape, "setting a spec").specs;
  specs[checked_position(output, specs.size(), "output")] = spec;
}

const tg_tensor* item_of(const std::deque<tg_tensor>& list, size_t position, const char* what) {
  return &list[checked_position(position, list.size(), what)];
}

}  // namespace

void tg_register_op(const tg_op_def* given, tg_status* status) {
  guard(status, [&] {
    const tg_op_def def = read_struct(given, TG_FIRST_VERSION(tg_op_def, flags));
    Op op = schema_of(def);
    const auto c = std::make_shared<const Callbacks>(Callbacks{def, op});
    op.shape = [c](Args in, const Attrs& attrs) { return c->shape(in, attrs); };
    op.kernel = [c](Args in, Args out, const Attrs& attrs) { c->kernel(in, out, attrs); };
    if (def.gradient) op.gradient = [c](const Backward& b) { return c->gradient(b); };
    register_op(std::move(op));
  });
}

void* tg_call_user_data(const tg_call* call) { return call ? call->user_data : nullptr; }
const tg_attrs* tg_call_attrs(const tg_call* call) { return call ? &call->attrs : nullptr; }
size_t tg_call_num_inputs(const tg_call* call) { return call ? call->inputs.size() : 0; }

const tg_tensor* tg_call_input(const tg_call* call, size_t position, tg_status* status) {
  return guard(status, [&] { return item_of(required(call, "the call")->inputs, position, "input"); });
}

void tg_call_set_spec(tg_call* call, size_t output, tg_dtype dtype, const int64_t* dims, int rank, tg_status* status) {
  guard(status, [&] { set_spec(call, output, {to_dtype(number_in(dtype)), to_shape(dims, rank)}); });
}

void tg_call_set_spec_like(tg_call* call, size_t output, const tg_tensor* like, tg_status* status) {
  guard(status, [&] { set_spec(call, output, tensor_of(like).spec()); });
}

const tg_tensor* tg_call_output(const tg_call* call, size_t position, tg_status* status) {
  return guard(status, [&] { return item_of(required(call, "the call")->outputs, position, "output"); });
}

void* tg_call_output_data(tg_call* call, size_t position, tg_status* status) {
  return guard(status, [&] {
    return item_of(in_stage(call, tg_call::kernel, "tg_call_output_data").outputs, position, "output")->tensor.data();
  });
}

const tg_tensor* tg_call_cotangent(const tg_call* call, size_t output, tg_status* status) {
  return guard(status, [&] {
    return item_of(in_stage(call, tg_call::gradient, "tg_call_cotangent").cotangents, output, "output");
  });
}

int tg_call_needs_gradient(const tg_call* call, size_t input) {
  return call && input < call->needs.size() && call->needs[input];
}

void tg_call_set_gradient(tg_call* call, size_t input, const tg_tensor* gradient, tg_status* status) {
  guard(status, [&] {
    Tensors& gradients = in_stage(call, tg_call::gradient, "tg_call_set_gradient").gradients;
    gradients[checked_position(input, gradients.size(), "input")] = gradient ? gradient->tensor : Tensor();
  });
}
