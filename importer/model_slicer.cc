#include "importer/model_slicer.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <span>

#include "base/error.h"
#include "importer/node_order.h"
#include "importer/source.h"

namespace weft {
namespace {

using importer::NamesReadBy;

void Declare(const HostValue& value, onnx::ValueInfoProto& port) {
  const auto* tensor = std::get_if<Tensor>(&value);
  if (tensor == nullptr) Unsupported("a model cannot be cut at '", port.name(), "', no tensor");
  onnx::TypeProto::Tensor& type = *port.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int>(tensor->dtype()));
  onnx::TensorShapeProto& shape = *type.mutable_shape();
  for (int64_t extent : tensor->shape()) shape.add_dim()->set_dim_value(extent);
}

}  // namespace

struct ModelSlicer::State {
  importer::Source source;
  const onnx::GraphProto& graph = source.model().graph();
  std::vector<const onnx::NodeProto*> nodes = importer::InDependencyOrder(graph.node());
};

ModelSlicer::ModelSlicer(const std::string& path)
    : state_(new State{importer::Source::FromFile(path)}) {
  state_->source.EmbedExternalData();
}

ModelSlicer::~ModelSlicer() = default;

int ModelSlicer::node_count() const { return static_cast<int>(state_->nodes.size()); }

std::string ModelSlicer::NameOf(int node) const { return importer::Place(*state_->nodes[node]); }

int ModelSlicer::ProducerOf(const std::string& value) const {
  for (int k = 0; k < node_count(); ++k) {
    if (std::ranges::count(state_->nodes[k]->output(), value) > 0) return k;
  }
  Fail("no node computes '", value, "'");
}

std::vector<std::string> ModelSlicer::outputs() const {
  std::vector<std::string> names;
  for (const auto& output : state_->graph.output()) names.push_back(output.name());
  return names;
}

std::vector<std::string> ModelSlicer::LiveAt(int end) const {
  const std::span nodes = state_->nodes;
  std::set<std::string> read;
  for (const std::string& name : outputs()) read.insert(name);
  for (const onnx::NodeProto* node : nodes.subspan(end)) read.merge(NamesReadBy(*node));
  std::vector<std::string> live;
  for (const onnx::NodeProto* node : nodes.first(end)) {
    if (node->op_type() == "Constant") continue;
    for (const std::string& name : node->output()) {
      if (read.contains(name)) live.push_back(name);
    }
  }
  return live;
}

ModelSlicer::Slice ModelSlicer::Cut(const std::vector<std::string>& outputs, const Values& given,
                                    const Values& examples) const {
  const onnx::ModelProto& whole = state_->source.model();
  onnx::ModelProto model;
  model.set_ir_version(whole.ir_version());
  *model.mutable_opset_import() = whole.opset_import();
  *model.mutable_functions() = whole.functions();
  onnx::GraphProto& graph = *model.mutable_graph();
  graph.set_name("slice");

  std::set<std::string> needed(outputs.begin(), outputs.end());
  const auto is_missing = [&](const std::string& name) {
    return needed.contains(name) && !given.contains(name);
  };
  for (const onnx::NodeProto* node : std::views::reverse(state_->nodes)) {
    if (std::ranges::none_of(node->output(), is_missing)) continue;
    *graph.add_node() = *node;
    needed.merge(NamesReadBy(*node));
  }
  std::reverse(graph.mutable_node()->pointer_begin(), graph.mutable_node()->pointer_end());
  for (const auto& input : state_->graph.input()) {
    if (needed.contains(input.name())) *graph.add_input() = input;
  }
  for (const auto& constant : state_->graph.initializer()) {
    if (needed.contains(constant.name())) *graph.add_initializer() = constant;
  }
  for (const auto& constant : state_->graph.sparse_initializer()) {
    if (needed.contains(constant.values().name())) *graph.add_sparse_initializer() = constant;
  }
  for (const auto& [name, value] : given) {
    if (!needed.contains(name)) continue;
    onnx::ValueInfoProto& input = *graph.add_input();
    input.set_name(name);
    Declare(value, input);
  }
  for (const std::string& name : outputs) {
    onnx::ValueInfoProto& output = *graph.add_output();
    output.set_name(name);
    const auto example = examples.find(name);
    if (example != examples.end() && std::holds_alternative<Tensor>(example->second)) {
      Declare(example->second, output);
    }
  }

  Slice slice = {.node_count = graph.node_size()};
  for (const auto& input : graph.input()) slice.inputs.push_back(input.name());
  if (!model.SerializeToString(&slice.bytes)) Unsupported("a part of the model is over 2 GB");
  return slice;
}

}  // namespace weft
