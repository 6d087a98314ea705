#include "core/parallel/sharding.h"

#include "core/journal.h"
#include "core/ops/ops.h"
#include "core/parallel/parallel.h"

namespace tapegrad {
namespace {

// Shape rules are given this in place of the split axis's length, which shows where that axis goes; and the other
// in place of a length that is unknown, so that it matches no split axis. Both are primes.
constexpr int64_t kMarker = (int64_t{1} << 31) - 1, kOtherLength = 1'000'003;

// How an op is linear, and so can be applied to each term of a sum.
enum class Linear { no, in_first, in_one, in_all };
constexpr std::pair<std::string_view, Linear> kLinearOps[] = {{"add", Linear::in_all},
                                                              {"subtract", Linear::in_all},
                                                              {"concat", Linear::in_all},
                                                              {"multiply", Linear::in_one},
                                                              {"matmul", Linear::in_one},
                                                              {"divide", Linear::in_first},
                                                              {"div_no_nan", Linear::in_first},
                                                              {"negative", Linear::in_first},
                                                              {"cast", Linear::in_first},
                                                              {"sum", Linear::in_first},
                                                              {"mean", Linear::in_first},
                                                              {"sum_like", Linear::in_first},
                                                              {"slice", Linear::in_first},
                                                              {"unslice_like", Linear::in_first},
                                                              {"gather", Linear::in_first},
                                                              {"transpose", Linear::in_first},
                                                              {"broadcast_to", Linear::in_first},
                                                              {"broadcast_like", Linear::in_first},
                                                              {"check_numerics", Linear::in_first}};
// Where the split axis vanishes from the result of one of these, it has been summed over.
constexpr std::string_view kSummingOps[] = {"sum", "mean", "sum_like", "matmul"};
// Ops that mix no elements along an axis that keeps its length, for these of their inputs and but for their last axes.
// Element-wise ops, views, and those that name their `axis` need no row. Any other is taken to mix, which is safe.
struct Parallel {
  std::string_view op;
  size_t last_axes = 0;
  size_t first_input = 0, end_input = SIZE_MAX;
};
constexpr Parallel kParallelOps[] = {{"transpose"},
                                     {"moveaxis"},
                                     {"diagonal"},
                                     {"slice"},
                                     {"matmul"},
                                     {"sum_like"},
                                     {"check_numerics"},
                                     {"bias_add"},
                                     {"sparse_softmax_cross_entropy"},
                                     {"gather", 0, 1},
                                     {"gather_nd", 0, 1},
                                     {"conv2d", 3, 0, 1},
                                     {"max_pool2d", 3},
                                     {"avg_pool2d", 3},
                                     {"tril", 2},
                                     {"triu", 2},
                                     {"cholesky", 2},
                                     {"inv", 2},
                                     {"det", 2},
                                     {"slogdet", 2},
                                     {"solve", 2},
                                     {"eigh", 2},
                                     {"qr", 2},
                                     {"svd", 2},
                                     {"svdvals", 2},
                                     {"eigvalsh", 2},
                                     {"lu", 2},
                                     {"solve_triangular", 2},
                                     {"complete_basis", 2},
                                     {"diagonal", 2}};

template <Sharding::Kind kind>
bool is(const Tensor& tensor) {
  return tensor.devices() && tensor.sharding().kind == kind;
}
bool is_shared(const Tensor& tensor) { return !tensor.devices() || is<Sharding::replicated>(tensor); }

TensorSpan data_of(const Call& call, TensorSpan inputs) {
  return inputs.first(std::min(inputs.size(), call.op.first_shape_only));
}

Linear linearity_of(const Op& op) {
  const auto found = std::ranges::find(kLinearOps, op.name, &std::pair<std::string_view, Linear>::first);
  return found != std::end(kLinearOps) ? found->second : op.is_view() ? Linear::in_first : Linear::no;
}

Tensors marked(Tensors outputs, Sharding sharding) {
  for (Tensor& output : outputs) output.set_sharding(sharding);
  return outputs;
}

Tensor divided_among(const Tensor& x, int devices) { return x / Tensor::literal(devices, x.dtype()); }

Tensors apply_gathered(const Call& call, TensorSpan inputs, bool (*is_chosen)(const Tensor&)) {
  ++Context::current().reshardings;
  Tensors wholes;
  for (const Tensor& input : inputs) wholes.push_back(is_chosen(input) ? gathered(input) : input);
  return apply_op(call.op, wholes, call.attrs, call.name);
}

// Components that were packed one by one stand for nothing but themselves.
Tensors apply_separately(const Call& call, TensorSpan inputs, ApplyToComponents apply) {
  const TensorSpan data = data_of(call, inputs);
  const Linear linear = linearity_of(call.op);
  const auto is_term = [](const Tensor& x) { return is_shared(x) && !x.is_weak(); };
  const bool is_dubious = std::ranges::any_of(data, is<Sharding::dubious>) ||
                          std::ranges::any_of(data, is<Sharding::partial>) ||
                          (linear == Linear::in_all && std::ranges::any_of(data, is_term)) ||
                          (call.op.name == "mean" && inputs[0].shape() != Shape{});
  Tensors outputs = apply(call, inputs);
  for (Tensor& output : outputs) {
    if (is_dubious && output.shape() == Shape{}) output.set_sharding({Sharding::dubious});
  }
  return outputs;
}

// No input is split.
Tensors apply_to_terms(const Call& call, TensorSpan inputs, ApplyToComponents apply) {
  const TensorSpan data = data_of(call, inputs);
  const auto terms = std::ranges::count_if(data, is<Sharding::partial>);
  if (terms == 0)
    return marked(apply(call, inputs), {is_impure(call.op, call.attrs) ? Sharding::separate : Sharding::replicated});
  const Linear linear = linearity_of(call.op);
  const bool rounds = call.op.name == "cast" && !is_inexact(call.attrs.get<DType>("dtype"));
  if (terms == 1 && !rounds && (linear == Linear::in_one || (linear == Linear::in_first && !is_shared(data[0])))) {
    return marked(apply(call, inputs), {Sharding::partial});
  }
  if (linear != Linear::in_all || (terms < std::ssize(data) && !is_inexact(data[0].dtype()))) {
    return apply_gathered(call, inputs, is<Sharding::partial>);
  }
  const int devices = std::ranges::find_if(data, is<Sharding::partial>)->devices();
  Context::current().reshardings += terms < std::ssize(data);
  Tensors operands;
  for (const Tensor& input : inputs) operands.push_back(is_shared(input) ? divided_among(input, devices) : input);
  return marked(apply(call, operands), {Sharding::partial});
}

// Whether an element of the result may depend on others along the split axis of an input, although that keeps its
// length.
bool mixes_along(const Call& call, TensorSpan inputs, size_t position) {
  const Op& op = call.op;
  const Tensor& x = inputs[position];
  if (op.loop || op.is_view() || !op.builtin) return false;
  if (op.name == "slice") {
    return std::ranges::any_of(call.attrs.get<Index>("index"), [](auto& item) { return item.step.value_or(1) < 0; });
  }
  const size_t axis = x.sharding().axis, rank = x.shape().rank();
  const Parallel* row = std::ranges::find(kParallelOps, op.name, &Parallel::op);
  if (row != std::end(kParallelOps) && row->first_input <= position && position < row->end_input) {
    return axis + row->last_axes >= rank;
  }
  if (position >= op.first_shape_only || rank != inputs[0].shape().rank()) return true;
  if (!std::ranges::count(op.attrs, "axis", &AttrSchema::name)) return true;
  if (const int64_t* one = call.attrs.get_optional<int64_t>("axis")) return resolve_axis(*one, rank) == axis;
  const Dims* several = call.attrs.get_optional<Dims>("axis");
  return !several || axis_mask(*several, rank) >> axis & 1;
}

// Otherwise a part of length one would be broadcast against its neighbour's.
bool are_split_alike(TensorSpan inputs) {
  const Tensor& first = *std::ranges::find_if(inputs, is<Sharding::split>);
  const auto length = [](const Tensor& x, int device) { return x.on_device(device).shape()[x.sharding().axis]; };
  return std::ranges::all_of(inputs, [&](const Tensor& x) {
    for (int i = 0; is<Sharding::split>(x) && i < std::min(x.devices(), first.devices()); ++i) {
      if (length(x, i) != length(first, i)) return false;
    }
    return true;
  });
}

// What each result of applying the op to the components would stand for. Empty if one would stand for nothing.
std::vector<Sharding> results_on_split(const Call& call, TensorSpan inputs) {
  if (!are_split_alike(inputs)) return {};
  std::vector<Spec> specs;
  ArgList in;
  for (const Tensor& input : inputs) {
    specs.push_back(input.spec());
    if (!input.shape().ranked) return {};
    std::ranges::replace(specs.back().shape.dims, kUnknown, kOtherLength);
    if (is<Sharding::split>(input)) specs.back().shape.dims[input.sharding().axis] = kMarker;
  }
  for (const Spec& spec : specs) in.push_back({&spec});
  std::vector<Sharding> results;
  try {
    for (const Spec& spec : infer(call, in)) {
      const Dims& dims = spec.shape.dims;
      const auto is_marked = [&](int64_t dim) { return dim > 0 && dim % kMarker == 0; };
      const auto count = std::ranges::count_if(dims, is_marked);
      const size_t axis = std::ranges::find_if(dims, is_marked) - dims.begin();
      if (count == 0 && spec.shape.ranked && std::ranges::count(kSummingOps, call.op.name))
        return {{Sharding::partial}};
      if (count != 1 || (dims[axis] != kMarker && !call.op.is_view())) return {};
      if (call.op.is_view()) {
        const Tensor& x = inputs[results.size()];
        if (!is<Sharding::split>(x) || x.shape().size(0, x.sharding().axis) != spec.shape.size(0, axis)) return {};
      }
      results.push_back({Sharding::split, static_cast<uint8_t>(axis)});
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (is<Sharding::split>(inputs[i]) && mixes_along(call, inputs, i)) return {};
    }
  } catch (const Error&) {
    // An operand needs the whole axis, or the op is misused, which it will say of the real shapes.
    return {};
  }
  return results;
}

Tensor mean_of_whole(const Call& call, const Tensor& x) {
  const auto total = [&](const Tensor& of) {
    return gathered(apply_op(builtin<"sum">(), {&of, 1}, call.attrs, call.name)[0]);
  };
  ++Context::current().reshardings;
  const Tensor sum = total(x);
  if (!x.shape().is_static() || sum.shape().size() == 0) return sum / total(op<"ones_like">({x}));
  return sum / Tensor::literal(x.shape().size() * x.devices() / sum.shape().size(), x.dtype());
}

}  // namespace

Tensors apply_sharded(const Call& call, TensorSpan inputs, ApplyToComponents apply) {
  const auto any = [&](auto test) { return std::ranges::any_of(inputs, test); };
  if ((call.op.across && !call.op.children) || call.op.name == "shape") return apply(call, inputs);
  if (any(is<Sharding::separate>) || any(is<Sharding::dubious>)) return apply_separately(call, inputs, apply);
  if (call.op.is_view() && call.op.variadic) {
    Tensors outputs = apply(call, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      outputs[i].set_sharding(inputs[i].devices() ? inputs[i].sharding() : Sharding{Sharding::replicated});
    }
    return outputs;
  }
  if (!any(is<Sharding::split>)) return apply_to_terms(call, inputs, apply);
  if (std::ranges::any_of(data_of(call, inputs), is<Sharding::partial>)) {
    return apply_gathered(call, inputs, is<Sharding::partial>);
  }
  const std::vector<Sharding> results = results_on_split(call, inputs);
  if (results.empty()) return apply_gathered(call, inputs, is<Sharding::split>);
  if (call.op.name == "mean" && results[0].kind == Sharding::partial) return {mean_of_whole(call, inputs[0])};
  Tensors outputs = apply(call, inputs);
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i].set_sharding(results[i]);
  return outputs;
}

Tensor with_sharding(const Tensor& tensor, Sharding sharding) {
  if (sharding.kind == Sharding::split && sharding.axis >= tensor.shape().rank()) {
    fail(Fault::value, "the tensor ", tensor.spec(), " has no known axis ", sharding.axis, " to be split along");
  }
  const OnComponents as_it_is;
  Tensor result = op<"identity">({tensor});
  result.set_sharding(sharding);
  return result;
}

Tensor gathered(const Tensor& tensor) {
  if (is<Sharding::partial>(tensor)) return sum_across(tensor, tensor.devices());
  if (!is<Sharding::split>(tensor)) return tensor;
  return apply_op(builtin<"concat">(), unpack(tensor, tensor.devices()),
                  {{"axis", int64_t{tensor.sharding().axis}}})[0];
}

Tensor as_partial(const Tensor& shared, int devices) {
  const Tensor term = divided_among(shared, devices);
  return with_sharding(term.devices() ? term : pack(Tensors(devices, term)), {Sharding::partial});
}

Tensor sharded_like(const Tensor& x, const Tensor& other) {
  if (!is_shared(x) || !is<Sharding::partial>(other)) return x;
  if (is_inexact(x.dtype())) return as_partial(x, other.devices());
  Tensors terms(other.devices(), op<"zeros_like">({x.devices() ? unpack(x, x.devices())[0] : x}));
  terms[0] = x.devices() ? unpack(x, x.devices())[0] : x;
  return with_sharding(pack(terms), {Sharding::partial});
}

Sharding either(Sharding a, Sharding b) {
  if (a == b) return a;
  const auto is_plain = [](Sharding it) { return it.kind == Sharding::separate || it.kind == Sharding::replicated; };
  return {is_plain(a) && is_plain(b) ? Sharding::separate : Sharding::dubious};
}

bool is_sharded(const Tensor& tensor) {
  return is<Sharding::split>(tensor) || is<Sharding::partial>(tensor) || is<Sharding::replicated>(tensor);
}

Shape public_shape(const Tensor& tensor) {
  Shape shape = tensor.shape();
  if (is<Sharding::split>(tensor) && tensor.devices() > 1) shape.dims[tensor.sharding().axis] = kUnknown;
  return shape;
}

Tensor seed_for(const Tensor& target, const Tensor& cotangent, TensorSpan sources) {
  if (!target.devices() || Context::current().on_components) return cotangent ? conform(cotangent, target) : cotangent;
  if (is<Sharding::dubious>(target) && std::ranges::any_of(sources, is_shared)) {
    fail(Fault::value,
         "a packed target stands for the sum of its components, so its mean, or its term that is the same on every "
         "device, would count once for each; make the batch with ParallelDevice.split, or differentiate the result of "
         "ParallelDevice.sum if that is meant");
  }
  const Tensor given = cotangent && !is<Sharding::split>(target) ? gathered(cotangent) : cotangent;
  const OnComponents as_it_is;
  const Tensor seed = given ? conform(given, target) : given;
  if (!is<Sharding::replicated>(target) || !is_inexact(target.dtype())) return seed;
  return divided_among(seed ? seed : op<"ones_like">({target}), target.devices());
}

}  // namespace tapegrad
