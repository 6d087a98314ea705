// How the `fused` engine runs a graph for one set of input shapes. Planning is a pure function; a plan is data.
#pragma once

#include "core/graph.h"
#include "core/strided.h"

namespace tapegrad {

// Element-wise nodes of one shape, run a block at a time. Values that stay within it never reach memory.
struct Fusion {
  // Where a block is: in a value's memory, or in a register, which is a block of scratch space.
  struct Place {
    bool in_memory;
    int index;
    int64_t item;
    // Whether to ask for the next block meanwhile.
    bool fetch = false;
  };
  struct Load {
    int value;
    int target;
    BroadcastReader reader;
  };
  struct Instruction {
    int node;
    Loop loop;
    SmallVector<Place, kMaxLoopInputs> in;
    Place out;
  };

  int64_t size = 0;
  int registers = 0;
  std::vector<Load> loads;
  std::vector<Instruction> instructions;
};

struct Step {
  std::vector<int> nodes;
  // Without one, the step is its only node's kernel.
  std::optional<Fusion> fusion;
};

struct Plan {
  std::vector<Spec> specs;
  // The value whose memory each value uses: itself, unless it is a view.
  std::vector<int> roots;
  std::vector<Step> steps;

  // Roots that become results get tensors of their own. The others share one arena.
  std::vector<int> results;
  struct Placement {
    int value;
    int64_t offset;
  };
  std::vector<Placement> placements;
  int buffers = 0;
  // The arena begins with the registers.
  int64_t register_bytes = 0;
  int64_t arena_bytes = 0;
  int64_t work = 0;
};

Plan make_plan(const Graph& graph, std::span<const Spec> inputs);

}  // namespace tapegrad
