// Running a traced `while_loop`, forwards and backwards.
#pragma once

#include "core/control/control_flow.h"

namespace tapegrad {

bool is_true(const Tensor& predicate);

// Gives the last state. `before_step` sees the body's arguments.
Tensors run_while(const ControlFlow& flow, TensorSpan inputs, const std::function<void(TensorSpan)>& before_step = {});

// The first derivative, for ordinary tensors and a pure body. It keeps only the bytes of each step's state, so no tape
// can differentiate it in turn. Null stands for zeros.
Tensors loop_gradient(const ControlFlow& flow, TensorSpan inputs);

}  // namespace tapegrad
