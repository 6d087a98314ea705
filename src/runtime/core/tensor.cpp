#include "core/tensor.h"

#include "core/counters.h"
#include "core/host.h"
#include "core/memory.h"
#include "core/strided.h"

namespace tapegrad {
namespace {

// A lender may itself borrow from a tensor, and so on without limit, so nested releases queue instead of recursing.
void give_back(Loan loan) {
  thread_local std::vector<Loan>* queue = nullptr;
  if (queue) return queue->push_back(loan);
  std::vector<Loan> waiting{loan};
  queue = &waiting;
  while (!waiting.empty()) {
    const Loan next = waiting.back();
    waiting.pop_back();
    next.release(next.owner);
  }
  queue = nullptr;
}

}  // namespace

Tensor::Tensor(const Spec& spec, size_t extra_bytes) {
  const size_t bytes = sizeof(Body) + extra_bytes;
  const auto undo = [bytes](void* memory) { return_memory(memory, bytes); };
  std::unique_ptr<void, decltype(undo)> memory(take_memory(bytes), undo);
  if (!memory) fail(Fault::memory, "cannot allocate ", spec.bytes(), " bytes for ", spec);
  body_ = new (memory.get()) Body(spec, bytes);
  static_cast<void>(memory.release());
}

void Tensor::release(Body* body) noexcept {
  // No one can copy the last handle meanwhile, so that one needs no locked instruction.
  std::atomic<int64_t>& references = body->references;
  if (references.load(std::memory_order_acquire) != 1 && references.fetch_sub(1, std::memory_order_acq_rel) != 1)
    return;
  if (body->base) release(body->base);
  if (body->loan.release) give_back(body->loan);
  const size_t bytes = body->bytes;
  body->~Body();
  return_memory(body, bytes);
}

Tensor Tensor::allocate(const Spec& spec) {
  const size_t bytes = spec.bytes();
  size_t space = bytes + kAlignment;
  Tensor result(spec, space);
  void* start = result.body_ + 1;
  result.body_->data = std::align(kAlignment, bytes, start, space);
  bytes_allocated.add(static_cast<int64_t>(bytes));
  return result;
}

Tensor Tensor::scratch(int64_t bytes) {
  try {
    return allocate({DType::boolean, {{bytes}}});
  } catch (const Error& error) {
    fail(error.fault(), "cannot allocate ", bytes, " bytes for intermediate values");
  }
}

Tensor Tensor::borrow(const Spec& spec, void* data, const Dims& strides, Loan loan) {
  const int64_t item = item_size(spec.dtype);
  const Dims row_major = dense_strides(spec.shape, item);
  bool dense = reinterpret_cast<uintptr_t>(data) % item_size(real_dtype(spec.dtype)) == 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    dense &= spec.shape[axis] == 1 || strides[axis] == row_major[axis];
  }
  // An empty array's pointer may be null, which not even memcpy of no bytes accepts.
  Tensor result = spec.shape.size() == 0 ? allocate(spec) : Tensor(spec, 0);
  if (spec.shape.size() != 0) {
    result.body_->data = data;
    if (!dense) result.body_->strides = std::make_unique<Dims>(strides);
  }
  result.body_->loan = loan;
  return result;
}

Tensor Tensor::transient(const Spec& spec, void* data) {
  Tensor result = borrow(spec, data, dense_strides(spec.shape, item_size(spec.dtype)), {});
  result.body_->transient = true;
  return result;
}

Tensor Tensor::traced(const Spec& spec, uint64_t trace, int value, bool weak, int devices) {
  Tensor result(spec, 0);
  result.body_->trace = trace;
  result.body_->stamp = 0;
  result.body_->value = value;
  result.body_->weak = weak;
  result.body_->devices = static_cast<uint8_t>(devices);
  return result;
}

Tensor Tensor::placeholder(const Spec& spec, bool weak, int devices) {
  return traced(spec, UINT64_MAX, 0, weak, devices);
}

Tensor Tensor::packed(std::vector<Tensor> components) {
  Spec spec = components[0].spec();
  for (const Tensor& component : components) spec.shape = generalize(spec.shape, component.shape());
  Tensor result(spec, 0);
  result.body_->devices = static_cast<uint8_t>(components.size());
  result.body_->components = std::make_unique<const std::vector<Tensor>>(std::move(components));
  return result;
}

std::string Tensor::device() const { return devices() ? text("parallel:", devices()) : "cpu"; }

Tensor Tensor::as_constant() const {
  if (is_constant()) return *this;
  require_values("make a constant");
  Tensor result = borrows_memory() ? copy() : view(spec());
  result.body_->constant = true;
  return result;
}

Dims Tensor::strides() const { return is_dense() ? dense_strides(shape(), item_size(dtype())) : *body_->strides; }

void Tensor::require_values(std::string_view purpose) const {
  if (!is_traced() && !devices()) return;
  if (!is_traced()) {
    fail(Fault::type, "cannot ", purpose, ": the tensor ", spec(), " has a component on each of ", devices(),
         " devices; unpack it, or sum it across them");
  }
  fail(Fault::type, "cannot ", purpose, ": the tensor ", spec(),
       " is traced and has no values; compute with tapegrad's ops (where() or cond() in place of `if`), or return it "
       "first");
}

Tensor Tensor::copy() const {
  Tensor result = allocate(spec());
  const LongWork unlocked(shape().size());
  copy_strided(shape(), item_size(dtype()), data(), strides(), result.data(), result.strides());
  return result;
}

Tensor Tensor::view(const Spec& spec) const {
  if (body_->components) return packed(*body_->components);
  if (!is_dense() && spec != this->spec()) return copy().view(spec);
  Tensor result(spec, 0);
  if (!is_dense()) result.body_->strides = std::make_unique<Dims>(strides());
  result.body_->data = data();
  result.body_->stamp = stamp();
  result.body_->base = body_->base ? body_->base : body_;
  result.body_->base->references.fetch_add(1, std::memory_order_relaxed);
  return result;
}

}  // namespace tapegrad
