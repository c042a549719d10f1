#include "compiler/growth.h"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "ir/traverse.h"
#include "passes/dataflow.h"

namespace weft {
namespace {

// A new buffer has room for this many more entries, and for this fraction of those that it holds.
// Each entry is then copied about four times in all.
constexpr int64_t kLeastSpare = 32;
constexpr int64_t kSpareDivisor = 4;

// A kernel whose first stage copies the start of `source` to the start of `result`, and whose other
// stages write only past that.
struct Append {
  Value source;
  Value result;
  int axis;
  Expr copied;  // The first stage's axis along that dimension.
};

std::optional<Append> AsAppend(const Node& node) {
  const std::vector<Stage>& stages = node.kernel.stages;
  const auto is_map = [](const Stage& stage) {
    return stage.primitive == Primitive::kMap && stage.stores.size() == 1;
  };
  if (node.kernel.tiled || stages.size() < 2 || node.outputs.size() != 1 ||
      !std::ranges::all_of(stages, is_map)) {
    return std::nullopt;
  }
  const auto& [result, indices, value, mask] = stages[0].stores[0];
  if (!value.is(ExprKind::kLoad) || value.indices() != indices || !Proves(mask & value.mask()) ||
      std::ssize(indices) != result.rank() || value.buffer().rank() != result.rank() ||
      !std::ranges::is_permutation(WithoutConstants(indices), stages[0].axes)) {
    return std::nullopt;
  }
  const Shape extents = Extents(indices);
  const auto axis = std::ranges::mismatch(extents, result.shape()).in1 - extents.begin();
  if (axis == result.rank() || !indices[axis].is(ExprKind::kVar) ||
      std::ranges::any_of(extents, &Expr::has_vars)) {
    return std::nullopt;
  }
  for (const Stage& stage : std::span(stages).subspan(1)) {
    const Indices& written = stage.stores[0].indices;
    if (written.size() != indices.size() || !Proves(written[axis] >= extents[axis])) return {};
  }
  return Append{value.buffer(), result, static_cast<int>(axis), indices[axis]};
}

// Makes kernels use a buffer with `spare` more entries along `axis` in place of `dense`.
Value AddRoom(Region& body, const Dataflow& flow, const Value& dense, int axis, const Expr& spare) {
  Type type = dense.type();
  type.shape[axis] = type.shape[axis] + spare;
  const Value roomy(type, dense.label());
  RedirectLoads(body, flow, dense,
                [&](const Expr& load) { return roomy(FullIndices(load), load.mask()); });
  return roomy;
}

Growth Rewrite(Region& body, const Dataflow& flow, Node& node, const Append& append, int input,
               int output) {
  const auto& [source, result, axis, copied] = append;
  const Expr spare = SignedSymbol(absl::StrCat("$spare", input));
  const Expr added = result.dim(axis) - source.dim(axis);
  Expr in_place = Eq(copied.extent(), source.dim(axis)) & (Max(added, 1) <= spare);
  for (int d = 0; d < result.rank(); ++d) {
    if (d != axis) in_place = in_place & Eq(result.dim(d), source.dim(d));
  }
  const Expr fresh_spare = Select(spare < 0, 0, result.dim(axis) / kSpareDivisor + kLeastSpare);
  const Expr new_spare = Max(Select(in_place, spare - added, fresh_spare), 0);

  const Expr needed = Axis(copied.name(), Select(in_place, 0, copied.extent()));
  MapExprs(node.kernel.stages[0], Substituter({{copied, needed}}));
  body.results[output] = AddRoom(body, flow, result, axis, new_spare);
  for (Stage& stage : node.kernel.stages) stage.stores[0].buffer = body.results[output];
  const Value roomy_source = AddRoom(body, flow, source, axis, Max(spare, 0));
  return {input, output, axis, spare, roomy_source, in_place, new_spare};
}

}  // namespace

std::vector<Growth> MakeRoomForGrowth(Function& function) {
  Region& body = function.body;
  const Dataflow flow(body);
  const auto is_kernel = [&](int reader) { return body.nodes[reader].kind == Node::Kind::kKernel; };
  std::vector<Growth> growths;
  for (int output = 0; output < std::ssize(body.results); ++output) {
    const Value result = body.results[output];
    const int position = flow.producer(result);
    const auto append = position < 0 ? std::nullopt : AsAppend(body.nodes[position]);
    if (!append || std::ranges::count(body.results, result) > 1 ||
        !std::ranges::all_of(flow.readers(result), is_kernel) ||
        !OnlyKernelsRead(body, flow, append->source) ||
        std::ranges::any_of(body.nodes[position].kernel.stages,
                            [&](const Stage& x) { return !LoadsFrom(x, result).empty(); })) {
      continue;
    }
    // One that an earlier result extends is no longer read as a parameter.
    const auto input = std::ranges::find(body.parameters, append->source) - body.parameters.begin();
    if (input == std::ssize(body.parameters)) continue;
    growths.push_back(
        Rewrite(body, flow, body.nodes[position], *append, static_cast<int>(input), output));
  }
  return growths;
}

}  // namespace weft
