#include "core/execute.h"

#include "core/host.h"
#include "core/profiler.h"
#include "core/strided.h"

namespace tapegrad {
namespace {

void check_arity(const Op& op, size_t count) {
  const size_t expected = op.inputs.size();
  if (op.variadic ? count < expected : count != expected) {
    fail(Fault::type, "takes ", op.variadic ? "at least " : "", expected, expected == 1 ? " input" : " inputs",
         ", not ", count);
  }
}

void run_blocks(Loop loop, Args in, const Arg& out, bool fetch) {
  const int64_t size = out.size();
  alignas(64) std::byte scratch[kMaxLoopInputs][BroadcastReader::scratch_bytes(INT64_MAX, kLargestItem)];
  int64_t held[kMaxLoopInputs];
  std::ranges::fill(held, BroadcastReader::kNothingHeld);
  std::optional<BroadcastReader> readers[kMaxLoopInputs];
  for (size_t i = 0; i < in.size(); ++i) {
    if (in[i].size() != size) readers[i].emplace(*in[i].spec, out.shape());
  }
  for (int64_t start = 0; start < size; start += kBlock) {
    const int64_t count = std::min(kBlock, size - start);
    const void* blocks[kMaxLoopInputs] = {};
    for (size_t i = 0; i < in.size(); ++i) {
      if (fetch && !readers[i]) fetch_block(in[i].data, item_size(in[i].dtype()), start + kBlock, size);
      blocks[i] = readers[i] ? readers[i]->read(in[i].data, start, count, scratch[i], held[i])
                             : in[i].as<std::byte>() + start * item_size(in[i].dtype());
    }
    if (fetch) fetch_block(out.data, item_size(out.dtype()), start + kBlock, size);
    loop(count, blocks, out.as<std::byte>() + start * item_size(out.dtype()));
  }
}

}  // namespace

void blame(const Call& call, Args in, const Error& error) {
  constexpr size_t kMostShown = 8;
  const std::string node = call.name.empty() ? "" : text(" '", call.name, "'");
  const std::string specs = join(in.first(std::min(in.size(), kMostShown)), [](Arg arg) { return text(*arg.spec); });
  fail(error.fault(), call.op.name, node, ": ", error.what(), " [inputs: ", in.empty() ? "none" : specs,
       in.size() > kMostShown ? ", ...]" : "]");
}

ArgList args_of(TensorSpan tensors) {
  ArgList args;
  for (const Tensor& tensor : tensors) args.push_back({&tensor.spec(), tensor.data()});
  return args;
}

Specs infer(const Call& call, Args in) {
  try {
    check_arity(call.op, in.size());
    Specs specs = call.op.shape(in, call.attrs);
    for (const Spec& spec : specs) check_limits(spec.shape);
    return specs;
  } catch (const Error& error) {
    blame(call, in, error);
  }
}

int64_t work_of(const Op& op, Args in, Args out) {
  if (op.work) return op.work(in, out);
  int64_t most = 0;
  for (const Arg& arg : in.first(std::min(in.size(), op.first_shape_only))) most = std::max(most, arg.size());
  for (const Arg& arg : out) most = std::max(most, arg.size());
  return most;
}

void run_loop(Loop loop, Args in, const Arg& out, bool loop_fetches) {
  const int64_t size = out.size();
  const bool fetch = size >= kDistantSize && !loop_fetches;
  if (fetch) return run_blocks(loop, in, out, true);
  // A scalar beside a small tensor is common, and making a reader for it would take longer than the op.
  constexpr int64_t kFew = 32;
  alignas(64) std::byte repeated[kMaxLoopInputs][kFew * kLargestItem];
  const void* whole[kMaxLoopInputs] = {};
  for (size_t i = 0; i < in.size(); ++i) {
    whole[i] = in[i].data;
    if (in[i].size() == size) continue;
    if (in[i].size() != 1 || size > kFew) return run_blocks(loop, in, out, false);
    visit_dtype(in[i].dtype(), [&]<class T>(T) {
      whole[i] = std::uninitialized_fill_n(reinterpret_cast<T*>(repeated[i]), kFew, *in[i].as<T>()) - kFew;
    });
  }
  loop(size, whole, out.data);
}

void run_kernel(const Call& call, Args in, Args out) {
  const Op& op = call.op;
  if (!op.checks_values && std::ranges::all_of(out, [](const Arg& arg) { return arg.size() == 0; })) return;
  const Span span("kernel", op.name, call.name);
  try {
    if (const Loop loop = op.loop ? op.loop(in, call.attrs) : nullptr) {
      run_loop(loop, in.first(std::min(in.size(), op.first_shape_only)), out[0], op.loop_fetches);
    } else {
      op.kernel(in, out, call.attrs);
    }
  } catch (const Error& error) {
    // The ops of a child graph have named themselves, as they would eagerly.
    if (op.children) throw;
    blame(call, in, error);
  }
}

Tensors execute(const Call& call, TensorSpan inputs) {
  const Span span("op", call.op.name, call.name);
  ArgList in = args_of(inputs);
  const Specs specs = infer(call, in);
  call.op.runs->add(1);
  Tensors outputs, compacted;
  try {
    if (call.op.is_view()) {
      for (size_t i = 0; i < specs.size(); ++i) outputs.push_back(inputs[i].view(specs[i]));
      return outputs;
    }
    for (size_t i = 0; i < std::min(inputs.size(), call.op.first_shape_only); ++i) {
      if (inputs[i].is_dense()) continue;
      compacted.push_back(inputs[i].copy());
      in[i].data = compacted.back().data();
    }
    for (const Spec& spec : specs) outputs.push_back(Tensor::allocate(spec));
  } catch (const Error& error) {
    blame(call, in, error);
  }
  const ArgList out = args_of(outputs);
  const LongWork unlocked(work_of(call.op, in, out));
  run_kernel(call, in, out);
  return outputs;
}

}  // namespace tapegrad
