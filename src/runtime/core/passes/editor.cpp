#include "core/passes/editor.h"

#include "core/parallel/parallel.h"
#include "core/promotion.h"

namespace tapegrad {
namespace {

constexpr int kNoProducer = -1;

void infer_again(Graph& graph, const Node& node) {
  Tensors inputs;
  for (int value : node.inputs) inputs.push_back(graph.tensor(value));
  const ArgList in = args_of(inputs);
  // Kernels rely on the casts that tracing adds.
  if (needs_promotion(*node.op, inputs)) blame(node.call(), in, {Fault::type, "the inputs need a cast"});
  const Specs specs = infer(node.call(), in);
  const Values devices = result_devices(node.call(), inputs, specs.size());
  for (size_t i = 0; i < specs.size(); ++i) {
    graph.specs[node.outputs[i]] = specs[i];
    graph.devices[node.outputs[i]] = devices[i];
  }
}

}  // namespace

Editor::Editor(std::string name, Compiler compiler, Graph graph)
    : name_(std::move(name)), trace_(std::move(compiler), std::move(graph)) {
  for (int value : trace_.graph().outputs) promised_.push_back(trace_.graph().tensor(value));
}

void Editor::index_new_values() {
  const Graph& all = graph();
  producers_.resize(all.specs.size(), kNoProducer);
  constants_.resize(all.specs.size());
  for (; removed_.size() < all.nodes.size(); removed_.push_back(false)) {
    for (int value : all.nodes[removed_.size()].outputs) producers_[value] = static_cast<int>(removed_.size());
  }
  for (; indexed_constants_ < all.constants.size(); ++indexed_constants_) {
    constants_[all.constants[indexed_constants_].value] = all.constants[indexed_constants_].tensor;
  }
}

const Node& Editor::node(size_t index) {
  if (index >= graph().nodes.size()) fail(Fault::index, "there is no node ", index, " among ", graph().nodes.size());
  return graph().nodes[index];
}

std::vector<size_t> Editor::nodes() {
  index_new_values();
  std::vector<size_t> kept;
  for (size_t i = 0; i < removed_.size(); ++i) {
    if (!removed_[i]) kept.push_back(i);
  }
  return kept;
}

int Editor::value_of(const Tensor& tensor) {
  check_in_scope(tensor, &trace_);
  const int value = trace_.value_of(tensor);
  index_new_values();
  return value;
}

std::optional<size_t> Editor::producer(int value) {
  index_new_values();
  return producers_.at(value) == kNoProducer ? std::nullopt : std::optional<size_t>(producers_[value]);
}

std::vector<size_t> Editor::consumers(int value) {
  std::vector<size_t> found = nodes();
  std::erase_if(found, [&](size_t i) { return std::ranges::count(graph().nodes[i].inputs, value) == 0; });
  return found;
}

Tensor Editor::constant(int value) {
  index_new_values();
  const Tensor& tensor = constants_.at(value);
  return tensor ? tensor.view(tensor.spec()) : Tensor();
}

void Editor::replace(const Tensor& value, const Tensor& replacement) {
  if (!value.is_traced()) fail(Fault::value, "the tensor to replace, ", value.spec(), ", is not a value of the graph");
  const int from = value_of(value), to = value_of(adopt_dtype(replacement, value.dtype()));
  Graph& all = trace_.graph();
  std::vector<bool> upstream(all.nodes.size());
  for (std::vector<int> waiting{to}; !waiting.empty();) {
    const int producer = producers_[waiting.back()];
    waiting.pop_back();
    if (producer == kNoProducer || producer == producers_[from] || upstream[producer]) continue;
    upstream[producer] = true;
    waiting.insert(waiting.end(), all.nodes[producer].inputs.begin(), all.nodes[producer].inputs.end());
  }
  for (size_t i = 0; i < all.nodes.size(); ++i) {
    if (!upstream[i]) std::ranges::replace(all.nodes[i].inputs, from, to);
  }
  std::ranges::replace(all.outputs, from, to);
}

void Editor::remove(size_t index) {
  node(index);
  index_new_values();
  removed_[index] = true;
}

void Editor::set_inputs(TensorSpan inputs) {
  const std::vector<int>& old = graph().inputs;
  for (size_t i = 0; i < old.size(); ++i) {
    if (i >= inputs.size() || value_of(inputs[i]) != old[i]) fail(Fault::value, "it drops or moves input ", i);
  }
  if (inputs.size() > old.size()) fail(Fault::value, "it adds an input");
}

void Editor::set_outputs(TensorSpan outputs) {
  std::vector<int> values;
  for (const Tensor& output : outputs) values.push_back(value_of(output));
  trace_.graph().outputs = std::move(values);
}

// Depth first, so that a new node comes just before its first reader and the others keep their order.
std::vector<Node> Editor::sorted_nodes() {
  const Graph& all = graph();
  const std::vector<size_t> kept = nodes();
  std::vector<bool> is_input(all.specs.size()), visited(all.nodes.size());
  for (int value : all.inputs) is_input[value] = true;
  const auto is_lost = [&](int value) -> bool {
    return producers_[value] == kNoProducer ? !is_input[value] && !constants_[value]
                                            : bool(removed_[producers_[value]]);
  };
  for (size_t i = 0; i < all.outputs.size(); ++i) {
    if (is_lost(all.outputs[i])) fail(Fault::value, "it drops output ", i, ", whose node it has removed");
  }
  std::vector<Node> sorted;
  std::vector<std::pair<size_t, size_t>> path;
  for (size_t root : kept) {
    if (!visited[root]) path.push_back({root, 0});
    while (!path.empty()) {
      visited[path.back().first] = true;
      const Node& next = all.nodes[path.back().first];
      if (path.back().second == next.inputs.size()) {
        sorted.push_back(next);
        path.pop_back();
        continue;
      }
      const int value = next.inputs[path.back().second++];
      if (is_lost(value)) fail(Fault::value, "it drops an input of ", next.op->name, ", whose node it has removed");
      if (producers_[value] != kNoProducer && !visited[producers_[value]]) path.push_back({producers_[value], 0});
    }
  }
  return sorted;
}

Graph Editor::finish() {
  if (graph().outputs.size() != promised_.size()) {
    fail(Fault::value, "it ", graph().outputs.size() < promised_.size() ? "drops" : "adds", " an output: there were ",
         promised_.size(), ", and there are ", graph().outputs.size());
  }
  std::vector<Node> sorted = sorted_nodes();
  Graph result = trace_.finish({});
  result.nodes = std::move(sorted);
  for (const Node& each : result.nodes) infer_again(result, each);
  for (size_t i = 0; i < promised_.size(); ++i) {
    const Tensor now = result.tensor(result.outputs[i]);
    const Tensor& was = promised_[i];
    const bool fits = compatible(now.spec(), was.spec()) && merge(now.shape(), was.shape()) == now.shape();
    if (!fits) fail(Fault::value, "it turns output ", i, " from ", was.spec(), " into ", now.spec());
    if (now.devices() != was.devices()) fail(Fault::value, "it moves output ", i, " to ", now.device());
  }
  return result;
}

}  // namespace tapegrad
