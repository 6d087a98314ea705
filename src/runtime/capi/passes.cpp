// Graph passes that are written in C.
#include <deque>

#include "capi/handles.h"
#include "core/passes/cost.h"
#include "core/passes/editor.h"

using namespace tapegrad;
using namespace tapegrad::capi;

// It keeps all that it lends until the pass ends.
struct tg_graph {
  Editor& editor;
  std::map<int, tg_tensor> values{};
  std::deque<tg_tensor> constants{};
  std::map<size_t, std::pair<std::string, tg_attrs>> descriptions{};

  const tg_tensor* lend(std::span<const int> list, size_t position, const char* what) {
    const int value = list[checked_position(position, list.size(), what)];
    return &values.try_emplace(value, editor.graph().tensor(value)).first->second;
  }
};

namespace {

Editor& editor_of(tg_graph* graph) { return required(graph, "the graph")->editor; }

}  // namespace

void tg_register_pass(const tg_pass_def* given, tg_status* status) {
  guard(status, [&] {
    const tg_pass_def def = read_struct(given, TG_FIRST_VERSION(tg_pass_def, user_data));
    if (!def.run) fail(Fault::value, "a pass needs a function to run");
    register_pass(required(def.name, "the pass's name"), [def](Editor& editor) {
      tg_graph graph{editor};
      call_out([&](tg_status* own) { def.run(&graph, def.user_data, own); });
    });
  });
}

size_t tg_graph_num_nodes(tg_graph* graph) { return graph ? graph->editor.graph().nodes.size() : 0; }
size_t tg_graph_num_inputs(tg_graph* graph) { return graph ? graph->editor.graph().inputs.size() : 0; }
size_t tg_graph_num_outputs(tg_graph* graph) { return graph ? graph->editor.graph().outputs.size() : 0; }

void tg_graph_describe_node(tg_graph* graph, size_t index, tg_node_info* info, tg_status* status) {
  guard(status, [&] {
    const Node& node = editor_of(graph).node(index);
    const auto& [name, attrs] =
        graph->descriptions.try_emplace(index, node.name, tg_attrs(*node.op, node.attrs)).first->second;
    const Cost cost = cost_of(graph->editor.graph(), node).value_or(Cost{TG_UNKNOWN, TG_UNKNOWN});
    write_struct(info,
                 {0, node.op->name.c_str(), name.c_str(), &attrs, node.inputs.size(), node.outputs.size(), cost.flops,
                  cost.bytes},
                 TG_FIRST_VERSION(tg_node_info, bytes));
  });
}

const tg_tensor* tg_graph_node_input(tg_graph* graph, size_t node, size_t position, tg_status* status) {
  return guard(status, [&] {
    const Values& list = editor_of(graph).node(node).inputs;
    return graph->lend(list, position, "input");
  });
}

const tg_tensor* tg_graph_node_output(tg_graph* graph, size_t node, size_t position, tg_status* status) {
  return guard(status, [&] {
    const Values& list = editor_of(graph).node(node).outputs;
    return graph->lend(list, position, "output");
  });
}

const tg_tensor* tg_graph_input(tg_graph* graph, size_t position, tg_status* status) {
  return guard(status,
               [&] { return required(graph, "the graph")->lend(graph->editor.graph().inputs, position, "input"); });
}

const tg_tensor* tg_graph_output(tg_graph* graph, size_t position, tg_status* status) {
  return guard(status,
               [&] { return required(graph, "the graph")->lend(graph->editor.graph().outputs, position, "output"); });
}

int64_t tg_graph_producer(tg_graph* graph, const tg_tensor* value, tg_status* status) {
  return guard(status, [&]() -> int64_t {
    Editor& editor = editor_of(graph);
    const std::optional<size_t> node = editor.producer(editor.value_of(tensor_of(value)));
    return node ? static_cast<int64_t>(*node) : -1;
  });
}

const tg_tensor* tg_graph_constant(tg_graph* graph, const tg_tensor* value, tg_status* status) {
  return guard(status, [&]() -> const tg_tensor* {
    Editor& editor = editor_of(graph);
    const Tensor constant = editor.constant(editor.value_of(tensor_of(value)));
    return constant ? &graph->constants.emplace_back(constant) : nullptr;
  });
}

void tg_graph_replace(tg_graph* graph, const tg_tensor* value, const tg_tensor* replacement, tg_status* status) {
  guard(status, [&] { editor_of(graph).replace(tensor_of(value), tensor_of(replacement)); });
}

void tg_graph_remove(tg_graph* graph, size_t node, tg_status* status) {
  guard(status, [&] { editor_of(graph).remove(node); });
}
