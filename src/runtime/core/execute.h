// Running one op on values. Nothing here knows of tapes or traces; the engines and eager mode share it.
#pragma once

#include "core/op.h"

namespace tapegrad {

// An op with its attributes and the name, perhaps empty, that the user gave to this use of it.
struct Call {
  const Op& op;
  const Attrs& attrs;
  std::string_view name;
};

// Throws `error` again, naming the op, the node and the inputs. Every mode reports through here, so all agree.
[[noreturn]] void blame(const Call& call, Args in, const Error& error);

ArgList args_of(TensorSpan tensors);
Specs infer(const Call& call, Args in);
int64_t work_of(const Op& op, Args in, Args out);
void run_kernel(const Call& call, Args in, Args out);
Tensors execute(const Call& call, TensorSpan inputs);

// Broadcasts the inputs to the output's shape.
void run_loop(Loop loop, Args in, const Arg& out, bool loop_fetches = false);

}  // namespace tapegrad
