#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "core/spec.h"

namespace tapegrad {

// Of all memory that tapegrad allocates: a cache line, and enough for any vector.
inline constexpr int64_t kAlignment = 64;

// Memory that belongs to another library.
struct Loan {
  void* owner = nullptr;
  void (*release)(void* owner) = nullptr;
  bool read_only = false;
};

// What the components of a packed tensor stand for together.
struct Sharding {
  // Saved functions hold these numbers.
  enum Kind : uint8_t {
    separate,    // nothing
    replicated,  // any one of them
    split,       // all of them, joined along `axis`
    partial,     // their sum
    dubious,     // nothing, and their sum would count something once for each
  } kind = separate;
  uint8_t axis = 0;

  bool operator==(const Sharding&) const = default;
};

// It ticks when values leave a tensor that is being differentiated; see reads.h.
inline constinit std::atomic<uint64_t> read_clock = 0;
// It ticks only when a trace opens, and while one is open; see foreign.h.
inline constinit std::atomic<uint64_t> birth_clock = 0;
inline constexpr uint32_t kManyThreads = UINT32_MAX;

// A cheap handle to an immutable array, or to a value of a graph that is being traced. Tapes and traces tell tensors
// apart by `id()`. No tensor refers to the op that made it, so freeing one never walks a graph.
class Tensor {
 public:
  Tensor() = default;
  Tensor(const Tensor& other) noexcept : body_(other.body_) {
    if (body_) body_->references.fetch_add(1, std::memory_order_relaxed);
  }
  Tensor(Tensor&& other) noexcept : body_(std::exchange(other.body_, nullptr)) {}
  Tensor& operator=(Tensor other) noexcept {
    std::swap(body_, other.body_);
    return *this;
  }
  ~Tensor() {
    if (body_) release(body_);
  }

  // The caller fills it before anyone else sees it.
  static Tensor allocate(const Spec& spec);
  // Aligned working space.
  static Tensor scratch(int64_t bytes);
  // Strides are in bytes. The loan is released when the last view dies; if this throws, it stays with the caller.
  static Tensor borrow(const Spec& spec, void* data, const Dims& strides, Loan loan);
  // A kernel's dense operand, whose memory is valid only until that kernel returns.
  static Tensor transient(const Spec& spec, void* data);
  static Tensor traced(const Spec& spec, uint64_t trace, int value, bool weak = false, int devices = 0);
  // A spec in the form of a tensor. No op accepts it.
  static Tensor placeholder(const Spec& spec, bool weak = false, int devices = 0);
  // One ordinary tensor for each device, all of one dtype. Where their shapes differ, the result's is unknown.
  static Tensor packed(std::vector<Tensor> components);
  // A weak scalar.
  template <class T>
  static Tensor literal(T value, DType dtype) {
    Tensor result = allocate({dtype, {}});
    visit_dtype(dtype, [&]<class U>(U) { *static_cast<U*>(result.data()) = convert_item<U>(value); });
    result.mark_weak();
    result.set_stamp(0);
    return result;
  }

  explicit operator bool() const { return body_; }
  const void* id() const { return body_; }
  const Spec& spec() const { return body_->spec; }
  const Shape& shape() const { return body_->spec.shape; }
  DType dtype() const { return body_->spec.dtype; }
  std::string device() const;
  // How many devices hold a component of it; 0 for an ordinary tensor.
  int devices() const { return body_->devices; }
  // What device `i` computes with: its component, or else the whole tensor.
  const Tensor& on_device(size_t i) const { return body_->components ? (*body_->components)[i] : *this; }

  Sharding sharding() const { return body_->sharding; }
  // The time by `read_clock` when floats last entered it from outside: by default, when it was made.
  uint64_t stamp() const { return body_->stamp; }
  // The time by `birth_clock` when it was made.
  uint64_t birth() const { return body_->birth; }
  // These two are only for a tensor that no one else has seen yet.
  void set_sharding(Sharding sharding) { body_->sharding = devices() ? sharding : Sharding(); }
  void set_stamp(uint64_t stamp) { body_->stamp = stamp; }
  // The thread whose tapes have tracked it: 0 for none, or `kManyThreads`. It spares nearly all ops a search for tapes.
  uint32_t tracker() const { return body_->tracker.load(std::memory_order_relaxed); }
  // An op's result, which no other thread has yet, needs no atomic exchange.
  void add_tracker_to_new(uint32_t thread) const {
    body_->tracker.store(!tracker() || tracker() == thread ? thread : kManyThreads, std::memory_order_relaxed);
  }
  void add_tracker(uint32_t thread) const {
    uint32_t old = 0;
    if (tracker() == thread || body_->tracker.compare_exchange_strong(old, thread, std::memory_order_relaxed)) return;
    body_->tracker.store(kManyThreads, std::memory_order_relaxed);
  }

  // A weak tensor stands for a Python scalar, which takes the dtype of the tensors that it meets.
  bool is_weak() const { return body_->weak; }
  // Only for a tensor that no one else has seen yet.
  void mark_weak() { body_->weak = true; }
  // No tape can watch it and no one can change it, so a graph may hold it by value.
  bool is_constant() const { return body_->constant || (is_weak() && !is_traced()); }
  // The same values as a constant, in memory that is not borrowed.
  Tensor as_constant() const;
  bool is_only_handle() const { return body_->references.load(std::memory_order_acquire) == 1; }
  bool is_traced() const { return body_->trace != 0; }
  uint64_t trace() const { return body_->trace; }
  int value() const { return body_->value; }

  void* data() const { return body_->data; }
  // Row-major and aligned, as kernels need. Only borrowed tensors can be otherwise.
  bool is_dense() const { return !body_->strides; }
  const Loan& loan() const { return (body_->base ? body_->base : body_)->loan; }
  bool borrows_read_only_memory() const { return loan().read_only; }
  bool borrows_memory() const { return loan().release; }
  bool is_transient() const { return (body_->base ? body_->base : body_)->transient; }
  Dims strides() const;
  // Throws for a traced or packed tensor; `purpose` completes "cannot ...".
  void require_values(std::string_view purpose) const;

  Tensor copy() const;
  Tensor dense() const { return is_dense() ? *this : copy(); }
  // A new tensor with the same elements, in the same memory unless that is strided and the shape changes.
  Tensor view(const Spec& spec) const;

 private:
  struct Body {
    Body(const Spec& spec, size_t bytes) : spec(spec), bytes(bytes) {}
    std::atomic<int64_t> references = 1;
    Spec spec;
    // Of the allocation that this begins.
    size_t bytes;
    void* data = nullptr;
    Body* base = nullptr;
    Loan loan;
    std::unique_ptr<Dims> strides;
    std::unique_ptr<const std::vector<Tensor>> components;
    uint64_t trace = 0;
    uint64_t stamp = read_clock.load(std::memory_order_relaxed);
    uint64_t birth = birth_clock.load(std::memory_order_relaxed);
    std::atomic<uint32_t> tracker = 0;
    int value = 0;
    uint8_t devices = 0;
    Sharding sharding;
    bool transient = false;
    bool weak = false;
    bool constant = false;
  };

  Tensor(const Spec& spec, size_t extra_bytes);
  static void release(Body* body) noexcept;

  Body* body_ = nullptr;
};

using Tensors = SmallVector<Tensor, 3>;
using TensorSpan = std::span<const Tensor>;

// One tensor, or two handles to one value of a trace.
inline bool same_value(const Tensor& a, const Tensor& b) {
  return a.id() == b.id() || (a && b && a.is_traced() && a.trace() == b.trace() && a.value() == b.value());
}

// Values, shape, dtype and device, in a bounded number of characters.
std::string repr(const Tensor& tensor);
// The values alone.
std::string format_values(const Tensor& tensor, size_t indent = 0);
std::string format_number(double number);

}  // namespace tapegrad
