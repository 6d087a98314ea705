// Values that leave tensors for other code, such as NumPy's, which no tape can follow.
//
// A read does no harm by itself, as when a loss is logged. A gradient is wrong only if floats that come back afterwards
// go into its target. So each read has a time, and each tensor is stamped with the last time that floats entered it.
#pragma once

#include <functional>

#include "core/graph.h"

namespace tapegrad {

// `numpy.exp` and `math.exp` convert whatever they are given, so an implicit read is rarely meant as one.
enum class Intent { deliberate, implicit };

struct Read {
  uint64_t time;
  Intent intent;
  // In the user's source, if that is known.
  std::string place;
};

// To be called before a tensor's elements are handed out. `place` is asked only where a tape is concerned.
void note_read(const Tensor& tensor, Intent intent = Intent::deliberate, std::string (*place)() = nullptr);

// Whether this thread is where a stamp may matter: under a tape that has seen a read, or in a rule that depends on one.
bool has_open_reads();

// What a custom function or a gradient rule has read.
struct Reads {
  // The time of the first, or 0 if there was none.
  uint64_t since = 0;
  // Those that some tape has tracked.
  std::vector<Tensor> tensors{};
  Variables variables{};
};

// While it lives, the tapes that are already recording are not told of this thread's reads. Its owner answers for them.
class ReadScope {
 public:
  explicit ReadScope(Reads earlier = {});
  ReadScope(const ReadScope&) = delete;
  ~ReadScope();

  Reads reads;
  const size_t outer_tapes;
  // Called once, before a tracked tensor is first read here or in a scope within this.
  std::function<void()> before_reading;

  void announce_read();

 private:
  ReadScope* const outer_;
};

// Tells the tapes of a finished scope's reads after all, because their values have outlived it.
void pass_on(const Reads& reads, std::string (*place)());

// `value`, which other code has computed from `origins`. Asking for its derivative by any of them is an error.
Tensor computed_unseen(const Tensor& value, TensorSpan origins, std::string_view name);

uint64_t latest_stamp(TensorSpan tensors);
// The same value as a new tensor.
Tensor restamped(const Tensor& tensor, uint64_t stamp);

}  // namespace tapegrad
