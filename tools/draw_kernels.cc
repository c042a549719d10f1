#include "tools/draw_kernels.h"

#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace weft::tools {
namespace {

// Names come from the model, so nothing in them may act as an escape, an entity or a quote.
std::string Label(const std::vector<std::string>& lines) {
  const auto append = [](std::string* out, const std::string& line) {
    const std::string visible = absl::StrReplaceAll(absl::CEscape(line), {{"\\'", "'"}});
    *out += absl::StrReplaceAll(visible, {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}});
  };
  return absl::StrCat("label=\"", absl::StrJoin(lines, "\\n", append), "\"");
}

std::string Title(const Node& node) {
  if (node.kind == Node::Kind::kIf) return absl::StrCat("if ", node.exprs[0]);
  if (node.kind == Node::Kind::kLoop) return "loop";
  if (node.kind == Node::Kind::kBind) return "bind " + absl::StrJoin(node.exprs, ", ");
  if (node.kind != Node::Kind::kKernel) return node.name;
  std::vector<std::string_view> primitives;
  for (const Stage& stage : node.kernel.stages) primitives.push_back(Name(stage.primitive));
  return absl::StrCat(node.kernel.tiled ? "tiled kernel: " : "kernel: ",
                      absl::StrJoin(primitives, ", "));
}

class Drawing {
 public:
  void AddFunction(const Function& function) {
    OpenCluster(function.name);
    for (size_t i = 0; i < function.body.parameters.size(); ++i) {
      sources_[function.body.parameters[i]] = AddVertex("ellipse", {function.parameter_names[i]});
    }
    AddNodes(function.body);
    for (size_t i = 0; i < function.body.results.size(); ++i) {
      AddEdge(function.body.results[i], AddVertex("ellipse", {function.result_names[i]}));
    }
    vertices_ += "}\n";
  }

  // Edges come last, since one inside a cluster would draw both of its ends into that.
  std::string Text() const { return absl::StrCat("digraph weft {\n", vertices_, edges_, "}\n"); }

 private:
  void OpenCluster(const std::string& title) {
    absl::StrAppend(&vertices_, "subgraph cluster_", count_++, " {\n", Label({title}), ";\n");
  }

  int AddVertex(std::string_view shape, const std::vector<std::string>& lines) {
    absl::StrAppend(&vertices_, "n", count_, " [shape=", shape, ", ", Label(lines), "];\n");
    return count_++;
  }

  // Constants are left out.
  void AddEdge(const Value& value, int to) {
    if (!value.defined() || value.is_literal()) return;
    absl::StrAppend(&edges_, "n", sources_.at(value), " -> n", to, " [",
                    Label({value.type().ToString()}), "];\n");
  }

  void AddNodes(const Region& region) {
    for (const Node& node : region.nodes) {
      if (node.kind == Node::Kind::kRequire || node.kind == Node::Kind::kAssume) continue;
      std::vector<std::string> lines = node.locations;
      lines.insert(lines.begin(), Title(node));
      const int vertex = AddVertex(node.kind == Node::Kind::kKernel ? "box" : "octagon", lines);
      for (const Value& input : node.inputs) AddEdge(input, vertex);
      for (const Value& output : node.outputs) sources_[output] = vertex;
      for (const Region& inner : node.regions) {
        OpenCluster(node.kind == Node::Kind::kLoop ? "do"
                    : &inner == &node.regions[0]   ? "then"
                                                   : "else");
        for (const Value& parameter : inner.parameters) sources_[parameter] = vertex;
        AddNodes(inner);
        for (const Value& result : inner.results) AddEdge(result, vertex);
        vertices_ += "}\n";
      }
    }
  }

  std::string vertices_;
  std::string edges_;
  int count_ = 0;
  absl::flat_hash_map<Value, int> sources_;
};

}  // namespace

std::string DrawKernels(const Module& module) {
  Drawing drawing;
  for (const Function& function : module.functions) drawing.AddFunction(function);
  return drawing.Text();
}

}  // namespace weft::tools
