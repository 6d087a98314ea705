#include "core/dlpack.h"

#include <cmath>

#include "core/strided.h"

namespace tapegrad {
namespace {

// Older headers have no names for these.
constexpr uint32_t kMajorVersion = 1;
constexpr uint8_t kBoolCode = 6;
constexpr uint64_t kReadOnly = 1, kCopied = 2;

// In elements, along one axis: the sum over all axes, in bytes, then cannot overflow.
constexpr double kMostSpanned = 0x1p53;

DLDataType dlpack_type(DType dtype) {
  const uint8_t code = is_complex(dtype)   ? uint8_t{kDLComplex}
                       : is_float(dtype)   ? uint8_t{kDLFloat}
                       : is_integer(dtype) ? uint8_t{kDLInt}
                                           : kBoolCode;
  return {code, static_cast<uint8_t>(8 * item_size(dtype)), 1};
}

std::string dlpack_name(DLDataType type) {
  constexpr const char* kByCode[] = {"int", "uint", "float", "handle", "bfloat", "complex", "bool"};
  if (type.code >= std::size(kByCode)) return text("number ", type.code);
  return text(kByCode[type.code], type.bits, type.lanes == 1 ? "" : text("x", type.lanes));
}

DType dtype_of(DLDataType type) {
  for (DType dtype : kDTypes) {
    const DLDataType known = dlpack_type(dtype);
    if (type.code == known.code && type.bits == known.bits && type.lanes == 1) return dtype;
  }
  fail(Fault::buffer, "from_dlpack: dtype ", dlpack_name(type), " is not supported; convert to one of ", join(kDTypes));
}

Tensor borrow(const DLTensor& source, Loan loan) {
  if (source.device.device_type != kDLCPU) {
    fail(Fault::buffer, "from_dlpack: the data is on device type ", static_cast<int>(source.device.device_type),
         ", not the CPU");
  }
  if (source.ndim < 0 || source.ndim > static_cast<int>(kMaxRank) || (source.ndim > 0 && !source.shape)) {
    fail(Fault::buffer, "from_dlpack: cannot read a shape of rank ", source.ndim);
  }
  const Spec spec{dtype_of(source.dtype), {Dims(source.shape, source.shape + source.ndim)}};
  for (int64_t dim : spec.shape.dims) {
    if (dim < 0) fail(Fault::buffer, "from_dlpack: a dimension is negative");
  }
  check_limits(spec.shape);
  if (!source.data && spec.shape.size() > 0) fail(Fault::buffer, "from_dlpack: the data pointer is null");
  Dims strides = dense_strides(spec.shape, item_size(spec.dtype));
  for (int axis = 0; source.strides && axis < source.ndim; ++axis) {
    // Nothing steps along such an axis, so producers leave any number there.
    if (spec.shape[axis] == 1 || spec.shape.size() == 0) continue;
    if (std::abs(static_cast<double>(source.strides[axis]) * spec.shape[axis]) > kMostSpanned) {
      fail(Fault::buffer, "from_dlpack: the stride ", source.strides[axis], " reaches beyond any memory");
    }
    strides[axis] = source.strides[axis] * item_size(spec.dtype);
  }
  return Tensor::borrow(spec, source.data ? static_cast<char*>(source.data) + source.byte_offset : nullptr, strides,
                        loan);
}

template <class Managed>
Managed* share(Tensor tensor) {
  struct Export {
    Managed managed;
    Tensor tensor;
    Dims shape, strides;
  };
  auto* shared = new Export{{}, tensor, tensor.shape().dims, tensor.strides()};
  for (int64_t& stride : shared->strides) stride /= item_size(tensor.dtype());
  shared->managed.manager_ctx = shared;
  shared->managed.deleter = [](Managed* self) { delete static_cast<Export*>(self->manager_ctx); };
  shared->managed.dl_tensor = {tensor.data(),
                               {kDLCPU, 0},
                               static_cast<int>(shared->shape.size()),
                               dlpack_type(tensor.dtype()),
                               shared->shape.data(),
                               shared->strides.data(),
                               0};
  return &shared->managed;
}

}  // namespace

Tensor import_dlpack(const DLManagedTensor& managed, Loan loan) { return borrow(managed.dl_tensor, loan); }

Tensor import_dlpack(const VersionedTensor& managed, Loan loan) {
  if (managed.version.major != kMajorVersion) {
    fail(Fault::buffer, "from_dlpack: DLPack version ", managed.version.major, " is not supported");
  }
  loan.read_only = managed.flags & kReadOnly;
  return borrow(managed.dl_tensor, loan);
}

DLManagedTensor* export_legacy_dlpack(const Tensor& tensor, std::optional<bool> copy) {
  tensor.require_values("export through DLPack");
  // This layout cannot say "read-only", and a consumer that wrote to such memory might crash.
  const bool must_copy = tensor.borrows_read_only_memory();
  if (must_copy && copy == false) {
    fail(Fault::buffer, "read-only memory can be shared only through DLPack 1.0 or later");
  }
  return share<DLManagedTensor>(copy.value_or(must_copy) ? tensor.copy() : tensor);
}

VersionedTensor* export_versioned_dlpack(const Tensor& tensor, std::optional<bool> copy) {
  tensor.require_values("export through DLPack");
  VersionedTensor* managed = share<VersionedTensor>(copy == true ? tensor.copy() : tensor);
  managed->version = {kMajorVersion, 0};
  managed->flags = copy == true ? kCopied : kReadOnly;
  return managed;
}

}  // namespace tapegrad
