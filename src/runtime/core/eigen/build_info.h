// What the compiler was really told, read from its own macros.
#pragma once

namespace tapegrad {

// Plain constant data: the check of the CPU reads it before any other code of the core may run.
struct BuildInfo {
  const char* compiler;
  const char* architecture;
  const char* instruction_set;
  // Every extension that the compiler was allowed to use, ending with null.
  const char* const* cpu_features;
  int eigen_version[3];
  int vector_bits;
  bool fast_math;
};

extern const BuildInfo kBuildInfo;

}  // namespace tapegrad
