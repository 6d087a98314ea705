// Sharing memory through DLPack's C structs, in both the legacy and the versioned layout.
#pragma once

#include <dlpack/dlpack.h>

#include "core/tensor.h"

namespace tapegrad {

#ifdef DLPACK_MAJOR_VERSION
using VersionedTensor = DLManagedTensorVersioned;
#else
// Debian 12 and Ubuntu 22.04 ship a header from before DLPack 1.0, whose layout is frozen as this.
struct VersionedTensor {
  struct {
    uint32_t major, minor;
  } version;
  void* manager_ctx;
  void (*deleter)(VersionedTensor*);
  uint64_t flags;
  DLTensor dl_tensor;
};
#endif

// Each of these throws unless tapegrad can use the tensor, and only otherwise takes over `loan`.
Tensor import_dlpack(const DLManagedTensor& managed, Loan loan);
Tensor import_dlpack(const VersionedTensor& managed, Loan loan);

// `copy` is True, False or None, as in `__dlpack__`.
DLManagedTensor* export_legacy_dlpack(const Tensor& tensor, std::optional<bool> copy);
VersionedTensor* export_versioned_dlpack(const Tensor& tensor, std::optional<bool> copy);

}  // namespace tapegrad
