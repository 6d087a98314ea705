// Tensors, and executing ops on them.
#include "capi/handles.h"
#include "core/dispatch.h"
#include "core/host.h"
#include "core/reads.h"

namespace tapegrad::capi {

static_assert(static_cast<int>(DType::boolean) == TG_BOOL && static_cast<int>(DType::int32) == TG_INT32 &&
              static_cast<int>(DType::int64) == TG_INT64 && static_cast<int>(DType::float32) == TG_FLOAT32 &&
              static_cast<int>(DType::float64) == TG_FLOAT64 && static_cast<int>(DType::complex64) == TG_COMPLEX64 &&
              static_cast<int>(DType::complex128) == TG_COMPLEX128);
static_assert(kUnknown == TG_UNKNOWN && kMaxRank == TG_MAX_RANK);

DType to_dtype(int dtype) {
  if (dtype < TG_BOOL || dtype > TG_COMPLEX128) fail(Fault::type, "there is no dtype ", dtype);
  return static_cast<DType>(dtype);
}

Shape to_shape(const int64_t* dims, int rank) {
  if (rank == TG_UNKNOWN) return Shape::unranked();
  if (rank < 0 || rank > TG_MAX_RANK) fail(Fault::value, "a rank cannot be ", rank);
  if (rank > 0) required(dims, "dims");
  const Shape shape{Dims(dims, dims + rank)};
  check_limits(shape);
  return shape;
}

namespace {

// A kernel's operands are in memory that an engine reuses, and so are views of them.
tg_tensor* lasting_handle(const Tensor& tensor) {
  return new tg_tensor(tensor.is_transient() ? tensor.copy() : tensor);
}

Tensors apply_by_name(const char* name, const tg_tensor* const* inputs, size_t count, const tg_attrs* attrs,
                      size_t most) {
  const Op& op = find_op(required(name, "the op's name"));
  Tensors tensors;
  for (size_t i = 0; i < count; ++i) tensors.push_back(tensor_of(required(inputs, "inputs")[i]));
  std::vector<Attrs::Item> given;
  if (attrs) {
    for (const auto& [key, value] : attrs->values) given.push_back({key, value});
  }
  Tensors results = apply_op(op, tensors, make_attrs(op, std::move(given)));
  if (results.size() > most)
    fail(Fault::value, op.name, " has ", results.size(), " results, but there is room for ", most);
  return results;
}

}  // namespace
}  // namespace tapegrad::capi

using namespace tapegrad;
using namespace tapegrad::capi;

tg_tensor* tg_tensor_new(tg_dtype dtype, const int64_t* dims, int rank, const void* data, tg_status* status) {
  return guard(status, [&] {
    const Spec spec{to_dtype(number_in(dtype)), to_shape(dims, rank)};
    if (!spec.shape.is_static()) fail(Fault::value, "a new tensor needs a known shape, not ", spec.shape);
    const Tensor tensor = Tensor::allocate(spec);
    data ? std::memcpy(tensor.data(), data, spec.bytes()) : std::memset(tensor.data(), 0, spec.bytes());
    return new tg_tensor(tensor);
  });
}

tg_tensor* tg_tensor_scalar(double value, tg_status* status) {
  return guard(status, [&] {
    Tensor scalar = Tensor::literal(value, DType::float64);
    scalar.set_stamp(read_clock);
    return new tg_tensor(scalar);
  });
}

tg_tensor* tg_tensor_retain(const tg_tensor* tensor, tg_status* status) {
  return guard(status, [&] { return lasting_handle(tensor_of(tensor)); });
}

void tg_tensor_free(tg_tensor* tensor) { delete tensor; }

int tg_tensor_rank(const tg_tensor* tensor) {
  return tensor && tensor->tensor.shape().ranked ? static_cast<int>(tensor->tensor.shape().rank()) : TG_UNKNOWN;
}

int64_t tg_tensor_dim(const tg_tensor* tensor, int axis) {
  return axis >= 0 && axis < tg_tensor_rank(tensor) ? tensor->tensor.shape()[axis] : TG_UNKNOWN;
}

int64_t tg_tensor_size(const tg_tensor* tensor) {
  return tensor && tensor->tensor.shape().is_static() ? tensor->tensor.shape().size() : TG_UNKNOWN;
}

tg_dtype tg_tensor_dtype(const tg_tensor* tensor) {
  return tensor ? static_cast<tg_dtype>(tensor->tensor.dtype()) : TG_BOOL;
}

const void* tg_tensor_data(const tg_tensor* handle, tg_status* status) {
  return guard(status, [&]() -> const void* {
    const Tensor& tensor = tensor_of(handle);
    tensor.require_values("read the elements");
    note_read(tensor);
    if (tensor.is_dense()) return tensor.data();
    const LongWork unlocked(kLongWork);
    const std::lock_guard lock(handle->mutex);
    if (!handle->compacted) handle->compacted = tensor.copy();
    return handle->compacted.data();
  });
}

int tg_tensor_is(const tg_tensor* a, const tg_tensor* b) { return a && b && same_value(a->tensor, b->tensor); }

size_t tg_execute(const char* op, const tg_tensor* const* inputs, size_t num_inputs, const tg_attrs* attrs,
                  tg_tensor** outputs, size_t max_outputs, tg_status* status) {
  return guard(status, [&] {
    required(outputs, "outputs");
    std::vector<std::unique_ptr<tg_tensor>> handles;
    for (const Tensor& result : apply_by_name(op, inputs, num_inputs, attrs, max_outputs)) {
      handles.emplace_back(lasting_handle(result));
    }
    for (size_t i = 0; i < handles.size(); ++i) outputs[i] = handles[i].release();
    return handles.size();
  });
}

tg_tensor* tg_unary(const char* op, const tg_tensor* x, const tg_attrs* attrs, tg_status* status) {
  tg_tensor* result = nullptr;
  tg_execute(op, &x, 1, attrs, &result, 1, status);
  return result;
}

tg_tensor* tg_binary(const char* op, const tg_tensor* x, const tg_tensor* y, const tg_attrs* attrs, tg_status* status) {
  const tg_tensor* inputs[] = {x, y};
  tg_tensor* result = nullptr;
  tg_execute(op, inputs, 2, attrs, &result, 1, status);
  return result;
}
