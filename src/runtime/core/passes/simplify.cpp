// The built-in passes. None changes a bit of any result, or a gradient of any order.
#include <numeric>
#include <unordered_map>

#include "core/passes/pass.h"

namespace tapegrad {
namespace {

// A larger constant than its inputs is worth keeping only while it is small: a broadcast costs less to do than to load.
constexpr int64_t kMostGrownElements = 1024;
constexpr int64_t kMostFoldedBytes = 64 << 20;
constexpr int64_t kMostComparedBytes = 1 << 16;

// Its results follow from its inputs and the attributes in its schema.
bool is_plain(const Op& op) { return op.pure && !op.rebind; }

// Empty unless the node can be computed now, and is worth it.
Tensors folded(const Graph& graph, const Node& node, const std::vector<Tensor>& known, int64_t& budget) {
  if (!is_plain(*node.op) || node.op->across) return {};
  Tensors inputs;
  int64_t elements = 0, bytes = 0;
  for (int value : node.inputs) {
    const bool lends_shape = inputs.size() >= node.op->first_shape_only;
    if (lends_shape ? !graph.specs[value].shape.is_static() || graph.devices[value] : !known[value]) return {};
    inputs.push_back(lends_shape ? graph.tensor(value) : known[value]);
    if (!lends_shape) elements += inputs.back().shape().size();
  }
  for (int value : node.outputs) {
    const Spec& spec = graph.specs[value];
    if (!spec.shape.is_static() || spec.shape.size() > std::max(elements, kMostGrownElements)) return {};
    if (!node.op->is_view()) bytes += spec.bytes();
  }
  if (bytes > budget) return {};
  try {
    Tensors results = execute(node.call(), inputs);
    for (size_t i = 0; i < results.size(); ++i) check_as_traced(graph, node, args_of(inputs), i, results[i].spec());
    budget -= bytes;
    return results;
  } catch (const std::exception&) {
    // The error belongs to the run, and the node may be in a branch that is never taken.
    return {};
  }
}

template <class T>
void append_bytes(std::string& key, const T& item) {
  key.append(reinterpret_cast<const char*>(&item), sizeof item);
}

std::string key_of(const Node& node) {
  std::string key;
  append_bytes(key, node.op);
  append_bytes(key, node.inputs.size());
  for (int value : node.inputs) append_bytes(key, value);
  for (const AttrSchema& schema : node.op->attrs) {
    const Attr& attr = node.attrs[schema.name];
    if (const double* number = std::get_if<double>(&attr)) append_bytes(key, *number);
    const std::string shown = format_attr(attr);
    append_bytes(key, shown.size());
    key += shown;
  }
  return key;
}

void keep_nodes(Graph& graph, const std::vector<bool>& keep) {
  size_t kept = 0;
  for (size_t i = 0; i < keep.size(); ++i) {
    if (keep[i]) std::swap(graph.nodes[kept++], graph.nodes[i]);
  }
  graph.nodes.erase(graph.nodes.begin() + kept, graph.nodes.end());
}

}  // namespace

void fold_constants(Graph& graph) {
  std::vector<Tensor> known(graph.specs.size());
  for (const Constant& constant : graph.constants) known[constant.value] = constant.tensor;
  std::vector<bool> keep;
  int64_t budget = kMostFoldedBytes;
  for (const Node& node : graph.nodes) {
    const Tensors results = folded(graph, node, known, budget);
    keep.push_back(results.empty());
    for (size_t i = 0; i < results.size(); ++i) {
      known[node.outputs[i]] = results[i].as_constant();
      graph.constants.push_back({node.outputs[i], known[node.outputs[i]]});
    }
  }
  keep_nodes(graph, keep);
}

void merge_common_subexpressions(Graph& graph) {
  std::vector<int> first(graph.specs.size());
  std::iota(first.begin(), first.end(), 0);
  std::unordered_map<std::string, int> constants;
  for (const auto& [value, tensor] : graph.constants) {
    if (tensor.spec().bytes() > kMostComparedBytes) continue;
    const std::string_view bytes(static_cast<const char*>(tensor.data()), tensor.spec().bytes());
    first[value] = constants.try_emplace(text(tensor.spec(), bytes), value).first->second;
  }
  std::erase_if(graph.constants, [&](const Constant& constant) { return first[constant.value] != constant.value; });

  // A custom rule's arguments are told from what it closes over by their `identity` nodes.
  const bool keeps_identities = graph.has_custom_rules();
  std::unordered_map<std::string, const Node*> seen;
  std::vector<bool> keep;
  for (Node& node : graph.nodes) {
    for (int& value : node.inputs) value = first[value];
    const bool merges = is_plain(*node.op) && !(keeps_identities && node.op->name == "identity");
    const Node* twin = merges ? seen.try_emplace(key_of(node), &node).first->second : &node;
    keep.push_back(twin == &node);
    for (size_t i = 0; i < node.outputs.size(); ++i) first[node.outputs[i]] = twin->outputs[i];
  }
  for (int& value : graph.outputs) value = first[value];
  keep_nodes(graph, keep);
}

void prune(Graph& graph) {
  std::vector<bool> read(graph.specs.size()), keep(graph.nodes.size());
  for (int value : graph.outputs) read[value] = true;
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& node = graph.nodes[i];
    keep[i] =
        std::ranges::any_of(node.outputs, [&](int value) -> bool { return read[value]; }) || must_run(graph, node);
    if (!keep[i]) continue;
    for (int value : node.inputs) read[value] = true;
  }
  keep_nodes(graph, keep);
  std::erase_if(graph.constants, [&](const Constant& constant) { return !read[constant.value]; });
}

}  // namespace tapegrad
