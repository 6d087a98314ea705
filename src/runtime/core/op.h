// What an op is, and the registry of ops and gradient rules.
#pragma once

#include <functional>

#include "core/attrs.h"
#include "core/counters.h"
#include "core/tensor.h"

namespace tapegrad {

class Function;
using Functions = std::vector<std::shared_ptr<const Function>>;

// An operand. Kernels get dense memory and static shapes; shape rules get neither promise, and never read `data`.
struct Arg {
  const Spec* spec = nullptr;
  void* data = nullptr;

  DType dtype() const { return spec->dtype; }
  const Shape& shape() const { return spec->shape; }
  int64_t size() const { return spec->shape.size(); }
  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }
};
using Args = std::span<const Arg>;
using ArgList = SmallVector<Arg, 4>;

// One application of an op, as its gradient rule sees it.
struct Backward {
  TensorSpan inputs, outputs;
  // One per output; null for an output that does not reach the target. At least one is set.
  TensorSpan cotangents;
  const Attrs& attrs;
  // The inputs whose gradient someone wants. Rules may give null for the others.
  std::span<const bool> needs;
  // What the user called this use of the op.
  std::string_view name{};

  const Tensor& x() const { return inputs[0]; }
  const Tensor& result() const { return outputs[0]; }
  const Tensor& grad() const { return cotangents[0]; }
};

// Checks everything that the kernel assumes about dtypes, shapes and attributes.
using ShapeRule = std::function<Specs(Args in, const Attrs& attrs)>;
using Kernel = std::function<void(Args in, Args out, const Attrs& attrs)>;
// Written in ops, so that it can be traced and differentiated in turn. Missing and null results mean no gradient.
using GradientRule = std::function<Tensors(const Backward&)>;
// An element-wise kernel over `count` elements. `out` overlaps no input.
using Loop = void (*)(int64_t count, const void* const* in, void* out);
inline constexpr size_t kMaxLoopInputs = 3;

// How inputs are cast before the op sees them. All follow NumPy.
enum class Promotion {
  none,
  common,    // to one dtype
  floating,  // to one dtype, float64 if that would be integral
  widening,  // booleans and integers to int64
};

struct Op {
  std::string name;
  std::vector<std::string> inputs{};
  // The last input stands for one or more.
  bool variadic = false;
  // Inputs from this one on lend only their shape and dtype.
  size_t first_shape_only = SIZE_MAX;
  std::vector<AttrSchema> attrs{};
  Promotion promotion = Promotion::none;
  size_t first_promoted = 0;

  ShapeRule shape{};
  // An op with neither a kernel nor a loop is a view: output i is input i under another shape.
  Kernel kernel{};
  // Set for an op that broadcasts its inputs and can be fused. It may return null where the op has a kernel too.
  Loop (*loop)(Args in, const Attrs& attrs) = nullptr;
  // The loop asks for the memory ahead of it as it goes, so its caller need not.
  bool loop_fetches = false;
  // For an op that does much more than touch its operands once.
  int64_t (*work)(Args in, Args out) = nullptr;
  // The estimate that passes see, where it is not one operation for each element of the largest operand.
  double (*flops)(Args in, Args out, const Attrs& attrs) = nullptr;
  // The kernel rejects some values, so it runs even where nothing reads its result.
  bool checks_values = false;
  // Narrows `checks_values` to some uses of the op.
  bool (*may_reject)(Args in, const Attrs& attrs) = nullptr;
  // Equal inputs give equal results, and nothing else happens; so passes may fold and merge it.
  bool pure = true;
  // The graphs that the kernel runs.
  Functions (*children)(const Attrs& attrs) = nullptr;
  // Set, in place of a kernel, for an op that moves values between devices. `place` says how many hold a result.
  Tensors (*across)(TensorSpan inputs, const Attrs& attrs) = nullptr;
  int (*place)(TensorSpan inputs, const Attrs& attrs, size_t result) = nullptr;

  // Tapes do not record an op whose result is constant wherever it is differentiable.
  bool differentiable = true;
  GradientRule gradient{};
  // On replay into another trace, brings attributes that refer to traced tensors along.
  Attrs (*rebind)(const Attrs& attrs, const std::shared_ptr<const struct Replay>& replay) = nullptr;
  bool builtin = true;
  // Set on registering.
  Counter* runs = nullptr;

  bool is_view() const { return !kernel && !loop && !across; }
};

// Ops are never removed, so references to them stay valid.
const Op& register_op(Op op);
// For an op that only the runtime applies, and so is not listed.
const Op* keep_op(Op op);
// A user's op comes before a built-in one of the same name, so that no new built-in op breaks a plugin.
const Op& find_op(std::string_view name);
const Op& find_builtin(std::string_view name);
// Whether it is built in under a name that a user's op may take.
bool can_be_shadowed(const Op& op);
std::vector<const Op*> registered_ops();

void register_gradient(const Op& op, GradientRule rule);
// Null where none is registered.
const GradientRule* find_gradient(const Op& op);

const AttrSchema& find_attr(const Op& op, std::string_view name);
void check_attr(const Op& op, const AttrSchema& schema, const Attr& value);
// Checks values against the op's schema and fills in defaults.
Attrs make_attrs(const Op& op, std::vector<Attrs::Item> given);

}  // namespace tapegrad
