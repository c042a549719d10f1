#include "passes/dataflow.h"

#include <algorithm>
#include <utility>

#include "absl/base/no_destructor.h"
#include "ir/traverse.h"

namespace weft {

Dataflow::Dataflow(const Region& region) : results_(region.results.begin(), region.results.end()) {
  for (int i = 0; i < std::ssize(region.nodes); ++i) Add(i, region.nodes[i]);
}

int Dataflow::producer(const Value& value) const {
  const auto found = producers_.find(value);
  return found == producers_.end() ? -1 : found->second;
}

std::vector<int> Dataflow::readers(const Value& value) const {
  const std::set<int>& positions = reader_set(value);
  return {positions.begin(), positions.end()};
}

const std::set<int>& Dataflow::reader_set(const Value& value) const {
  static const absl::NoDestructor<std::set<int>> kNone;
  const auto found = readers_.find(value);
  return found == readers_.end() ? *kNone : found->second;
}

void Dataflow::Add(int position, const Node& node) {
  for (const Value& output : node.outputs) producers_[output] = position;
  for (const Value& input : node.inputs) {
    if (input.defined()) readers_[input].insert(position);
  }
}

void Dataflow::Remove(int position, const Node& node) {
  for (const Value& output : node.outputs) producers_.erase(output);
  for (const Value& input : node.inputs) {
    if (input.defined()) readers_[input].erase(position);
  }
}

Stage* SoleStage(Node& node) {
  if (node.kind != Node::Kind::kKernel || node.kernel.tiled || node.kernel.stages.size() != 1) {
    return nullptr;
  }
  Stage& stage = node.kernel.stages[0];
  return stage.primitive <= Primitive::kContract && !stage.stores.empty() ? &stage : nullptr;
}

const Store* PlainStore(const Stage& stage) {
  if (stage.primitive != Primitive::kMap || stage.stores.size() != 1) return nullptr;
  const Store& store = stage.stores[0];
  const bool is_plain = Proves(store.mask) &&
                        std::ranges::is_permutation(WithoutConstants(store.indices), stage.axes) &&
                        Extents(store.indices) == store.buffer.shape();
  return is_plain ? &store : nullptr;
}

Expr InlineLoad(const Stage& map, const Expr& load) {
  const Store& store = map.stores[0];
  const Indices indices = FullIndices(load);
  // The mask may depend on loads inside the indices, so those must not be guarded by it.
  const Expr mask = Local("mask", DType::kBool);
  Substitution substitution = {{mask, load.mask()}};
  for (size_t i = 0; i < indices.size(); ++i)
    substitution.emplace_back(store.indices[i], indices[i]);
  const Expr zero(Scalar::FromBits(load.type(), 0));
  return Substitute(Proves(load.mask()) ? store.value : When(mask, store.value, zero),
                    substitution);
}

Indices FullIndices(const Expr& load) {
  const Indices indices = load.indices();
  const Shape& shape = load.buffer().shape();
  return indices.size() == shape.size() ? indices : Unflatten(shape, indices[0]);
}

std::vector<Expr> LoadsFrom(const Stage& stage, const Value& buffer) {
  std::vector<Expr> loads = LoadsOf(stage);
  std::erase_if(loads, [&](const Expr& load) { return load.buffer() != buffer; });
  return loads;
}

void ReplaceLoads(Stage& stage, const Value& buffer, const ExprMapper& replace) {
  MapBody(stage, BottomUp([&](const Expr& x) {
            return x.is(ExprKind::kLoad) && x.buffer() == buffer ? replace(x) : x;
          }));
}

bool OnlyKernelsRead(const Region& region, const Dataflow& flow, const Value& buffer) {
  return !flow.is_result(buffer) && std::ranges::all_of(flow.reader_set(buffer), [&](int reader) {
    return region.nodes[reader].kind == Node::Kind::kKernel;
  });
}

void RedirectLoads(Region& region, const Dataflow& flow, const Value& buffer,
                   const ExprMapper& replace) {
  for (int position : flow.readers(buffer)) {
    Node& reader = region.nodes[position];
    for (Stage& stage : reader.kernel.stages) ReplaceLoads(stage, buffer, replace);
    Refresh(reader);
  }
}

Node MapNode(const Indices& indices, const Expr& value, const std::vector<std::string>& locations) {
  const Value buffer(Type{value.type(), Extents(indices)});
  return KernelNode(
      {.stages = {{.axes = WithoutConstants(indices), .stores = {{buffer, indices, value}}}}},
      locations);
}

void MergeLocations(const Node& earlier, Node& node) {
  // A view may be inlined into any number of kernels, so the list needs a bound.
  constexpr size_t kMostLocations = 64;
  std::vector<std::string> locations;
  for (const std::string& location : earlier.locations) {
    if (locations.size() + node.locations.size() < kMostLocations &&
        std::ranges::count(node.locations, location) == 0) {
      locations.push_back(location);
    }
  }
  node.locations.insert(node.locations.begin(), locations.begin(), locations.end());
}

void Discard(Node& node) { node = {.kind = Node::Kind::kKernel}; }

void Sweep(Region& region) {
  std::erase_if(region.nodes, [](const Node& node) {
    return node.kind == Node::Kind::kKernel && node.kernel.stages.empty();
  });
}

}  // namespace weft
