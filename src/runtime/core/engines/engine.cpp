#include "core/engines/engine.h"

namespace tapegrad {

const Engine& find_engine(std::string_view name) {
  static constexpr Engine kEngines[] = {{"graph", compile_node_by_node}, {"fused", compile_fused}};
  for (const Engine& engine : kEngines) {
    if (engine.name == name) return engine;
  }
  fail(Fault::value, "there is no engine named '", name, "'; the engines are ",
       join(kEngines, [](const Engine& engine) { return text("'", engine.name, "'"); }));
}

}  // namespace tapegrad
