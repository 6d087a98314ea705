#include "core/passes/pass.h"

#include <deque>
#include <mutex>

#include "core/dispatch.h"
#include "core/passes/editor.h"
#include "core/profiler.h"

namespace tapegrad {
namespace {

struct PassRegistry {
  std::mutex mutex;
  std::deque<Pass> passes{{"fold_constants", fold_constants}, {"cse", merge_common_subexpressions}, {"prune", prune}};

  // Never destroyed, because passes may hold objects of an interpreter that is gone by then.
  static PassRegistry& get() {
    static PassRegistry* const instance = new PassRegistry;
    return *instance;
  }
};

// A rule that has yet to run may have closed over any value, so what a pass removes must stay computable.
void keep_dormant(const Graph& before, Graph& after, bool keeps_checks) {
  std::vector<bool> defined(after.specs.size());
  for (const Constant& constant : after.constants) defined[constant.value] = true;
  for (const Node& node : after.nodes) {
    for (int value : node.outputs) defined[value] = true;
  }
  for (const Constant& constant : before.constants) {
    if (!defined[constant.value]) after.dormant.constants.push_back(constant);
  }
  std::vector<Node> removed;
  for (const Node& node : before.nodes) {
    if (node.outputs.empty() || defined[node.outputs[0]]) continue;
    if (keeps_checks || !must_run(before, node)) removed.push_back(node);
  }
  after.dormant.nodes.insert(after.dormant.nodes.begin(), removed.begin(), removed.end());
}

Graph run_edit(const Pass& pass, const std::string& function, const Compiler& compiler, Graph graph) {
  try {
    Editor editor(function, compiler.with_builtin_passes_only(), std::move(graph));
    pass.edit(editor);
    return editor.finish();
  } catch (const Error& error) {
    fail(error.fault(), "pass '", pass.name, "' on ", function, ": ", error.what());
  }
}

}  // namespace

void register_pass(std::string name, std::function<void(Editor&)> edit) {
  PassRegistry& all = PassRegistry::get();
  const std::lock_guard lock(all.mutex);
  if (std::ranges::count(all.passes, name, &Pass::name)) {
    fail(Fault::value, "a pass named '", name, "' is already registered");
  }
  all.passes.push_back({std::move(name), nullptr, std::move(edit)});
}

const Pass& find_pass(std::string_view name) {
  PassRegistry& all = PassRegistry::get();
  const std::lock_guard lock(all.mutex);
  const auto found = std::ranges::find(all.passes, name, &Pass::name);
  if (found != all.passes.end()) return *found;
  fail(Fault::value, "there is no pass named '", name, "'; the passes are ",
       join(all.passes, [](const Pass& pass) { return text("'", pass.name, "'"); }));
}

std::vector<std::string> pass_names() {
  PassRegistry& all = PassRegistry::get();
  const std::lock_guard lock(all.mutex);
  std::vector<std::string> names;
  for (const Pass& pass : all.passes) names.push_back(pass.name);
  return names;
}

Compiler Compiler::with_builtin_passes_only() const {
  Compiler result = *this;
  std::erase_if(result.passes, [](const Pass* pass) { return !pass->rewrite; });
  return result;
}

Graph run_passes(const std::string& function, const Compiler& compiler, Graph graph) {
  const Isolation isolation;
  for (const Pass* pass : compiler.passes) {
    const Span span("pass", pass->name, function);
    const Graph before = graph.has_custom_rules() ? graph : Graph();
    if (pass->rewrite) {
      pass->rewrite(graph);
    } else {
      graph = run_edit(*pass, function, compiler, std::move(graph));
    }
    keep_dormant(before, graph, pass->rewrite != nullptr);
  }
  if (!graph.has_custom_rules()) graph.dormant = {};
  return graph;
}

}  // namespace tapegrad
