// Passes rewrite a graph between tracing and compiling it.
#pragma once

#include "core/engines/engine.h"

namespace tapegrad {

class Editor;

struct Pass {
  std::string name;
  // A built-in pass works on the graph itself, and changes no value's spec. Any other goes through an editor.
  void (*rewrite)(Graph& graph) = nullptr;
  std::function<void(Editor& editor)> edit{};
};

// Passes are never removed, so references to them stay valid.
void register_pass(std::string name, std::function<void(Editor&)> edit);
const Pass& find_pass(std::string_view name);
std::vector<std::string> pass_names();

// What turns a traced graph into something that runs.
struct Compiler {
  const Engine* engine;
  std::vector<const Pass*> passes{};

  Compiler with_builtin_passes_only() const;
};

Graph run_passes(const std::string& function, const Compiler& compiler, Graph graph);

void fold_constants(Graph& graph);
void merge_common_subexpressions(Graph& graph);
void prune(Graph& graph);

}  // namespace tapegrad
