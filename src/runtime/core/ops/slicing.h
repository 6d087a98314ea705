#pragma once

#include "core/op.h"

namespace tapegrad {

// Where in the flattened whole each element is that `slice` takes with these attributes. The shape is static.
void append_positions(const Spec& whole, const Attrs& attrs, std::vector<int64_t>& positions);

}  // namespace tapegrad
