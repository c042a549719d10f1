#include "passes/fold_constants.h"

#include <algorithm>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/status.h"
#include "ir/analysis/symbols.h"
#include "ir/interpreter/run_kernel.h"

namespace weft {
namespace {

// The interpreter takes some tens of milliseconds over this many steps. More is left to hoisting,
// which compiles what it evaluates.
constexpr double kMostSteps = 1 << 16;
constexpr double kMostBytes = 16 << 10;
// Up to this size, storing a result costs less than any kernel would.
constexpr double kNegligibleBytes = 64;

// In floating point, since sizes from a model may overflow.
double MostPoints(const Shape& extents) {
  double points = 1;
  for (const Expr& extent : extents) points *= static_cast<double>(extent.bounds().upper);
  return points;
}

double Bytes(const std::vector<Value>& values) {
  double bytes = 0;
  for (const Value& value : values) bytes += MostPoints(value.shape()) * ByteWidth(value.dtype());
  return bytes;
}

bool IsWorthFolding(const Node& node) {
  if (node.kind != Node::Kind::kKernel || !std::ranges::all_of(node.inputs, &Value::constant) ||
      Bytes(node.outputs) > kMostBytes || !SymbolsReadBy(node).empty()) {
    return false;
  }
  double steps = 0;
  bool only_maps = true;
  for (const Stage& stage : node.kernel.stages) {
    // The length of a program is unknown, so its inputs must be small too.
    if (stage.primitive == Primitive::kSerial && Bytes(node.inputs) > kMostBytes) return false;
    steps += MostPoints(Extents(stage.axes)) * MostPoints(Extents(stage.inner_axes));
    only_maps &= stage.primitive == Primitive::kMap;
  }
  if (node.kernel.step.defined()) steps *= MostPoints({node.kernel.step.extent()});
  // A Map that widens its inputs, such as a broadcast or a range, costs nothing once it is fused.
  return steps * MostPoints(Extents(node.kernel.tile_axes)) <= kMostSteps &&
         (!only_maps || Bytes(node.outputs) <= std::max(Bytes(node.inputs), kNegligibleBytes));
}

void Fold(Region& region) {
  absl::flat_hash_map<Value, Value> constants;
  const auto replace = [&](const Value& value) {
    const auto entry = constants.find(value);
    return entry == constants.end() ? value : entry->second;
  };
  const auto fold = [&](const Node& node) {
    const auto results = Catch([&] {
      return RunKernel(node.kernel, {}, [](const Value& input) { return *input.constant(); });
    });
    // A kernel whose check fails stays, to fail if it is ever reached.
    if (!results.ok()) return false;
    for (size_t i = 0; i < results->size(); ++i) {
      constants[node.outputs[i]] = Value::Constant((*results)[i]);
    }
    return true;
  };
  std::vector<Node> kept;
  for (Node& node : region.nodes) {
    MapInputs(node, replace);
    if (!IsWorthFolding(node) || !fold(node)) kept.push_back(std::move(node));
  }
  region.nodes = std::move(kept);
  for (Value& result : region.results) result = replace(result);
}

}  // namespace

void FoldConstants(Function& function, const PassContext& /*context*/) {
  ForEachRegion(function.body, Fold);
}

}  // namespace weft
