#include "importer/node_order.h"

#include <functional>
#include <queue>

#include "absl/container/flat_hash_map.h"
#include "base/error.h"

namespace weft::importer {

std::string Place(const onnx::NodeProto& node) {
  if (!node.name().empty() || node.output().empty())
    return absl::StrCat(node.op_type(), " node '", node.name(), "'");
  return absl::StrCat(node.op_type(), " node that makes '", node.output(0), "'");
}

std::set<std::string> NamesReadBy(const onnx::NodeProto& node) {
  std::set<std::string> names(node.input().begin(), node.input().end());
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    if (attribute.has_g()) names.merge(FreeNames(attribute.g()));
  }
  names.erase("");
  return names;
}

std::set<std::string> FreeNames(const onnx::GraphProto& graph) {
  std::set<std::string> names;
  for (const auto& output : graph.output()) names.insert(output.name());
  for (const auto& node : graph.node()) names.merge(NamesReadBy(node));
  for (const auto& node : graph.node()) {
    for (const std::string& output : node.output()) names.erase(output);
  }
  for (const auto& input : graph.input()) names.erase(input.name());
  for (const auto& initializer : graph.initializer()) names.erase(initializer.name());
  for (const auto& initializer : graph.sparse_initializer())
    names.erase(initializer.values().name());
  return names;
}

std::vector<const onnx::NodeProto*> InDependencyOrder(
    const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes) {
  absl::flat_hash_map<std::string_view, int> producers;
  for (int k = 0; k < nodes.size(); ++k) {
    for (const std::string& output : nodes[k].output()) {
      if (!output.empty() && !producers.emplace(output, k).second)
        Fail("'", output, "' is defined twice");
    }
  }
  std::vector<std::vector<int>> readers(nodes.size());
  std::vector<int> waiting(nodes.size());
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int k = 0; k < nodes.size(); ++k) {
    for (const std::string& name : NamesReadBy(nodes[k])) {
      if (const auto producer = producers.find(name); producer != producers.end()) {
        readers[producer->second].push_back(k);
        ++waiting[k];
      }
    }
    if (waiting[k] == 0) ready.push(k);
  }
  std::vector<const onnx::NodeProto*> order;
  while (!ready.empty()) {
    const int next = ready.top();
    ready.pop();
    order.push_back(&nodes[next]);
    for (int reader : readers[next]) {
      if (--waiting[reader] == 0) ready.push(reader);
    }
  }
  for (int k = 0; k < nodes.size(); ++k) {
    if (waiting[k] > 0) Fail(Place(nodes[k]), " depends on a cycle");
  }
  return order;
}

}  // namespace weft::importer
