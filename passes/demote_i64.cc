#include "passes/demote_i64.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "passes/dataflow.h"

namespace weft {
namespace {

bool Fits(int64_t value) { return std::in_range<int32_t>(value); }

ExprMapper LoadFrom(const Value& narrow) {
  return [=](const Expr& load) { return Cast(DType::kI64, narrow(load.indices(), load.mask())); };
}

// Absent if an element does not fit.
Value Narrowed(const Tensor& wide) {
  const std::span elements(wide.data<int64_t>(), wide.size());
  if (!std::ranges::all_of(elements, Fits)) return {};
  return Value::Constant(
      Tensor::FromInts(DType::kI32, wide.shape(), {elements.begin(), elements.end()}));
}

class Demoter {
 public:
  void Demote(Region& region) {
    const Dataflow flow(region);
    for (Node& node : region.nodes) {
      if (node.kind != Node::Kind::kKernel) continue;
      DemoteConstants(node);
      Stage* stage = SoleStage(node);
      if (stage == nullptr || stage->stores.size() != 1) continue;
      Store& store = stage->stores[0];
      const Value wide = store.buffer;
      if (wide.dtype() != DType::kI64 || !OnlyKernelsRead(region, flow, wide)) continue;
      if (!Fits(store.value.bounds().lower) || !Fits(store.value.bounds().upper)) continue;
      store.buffer = Value(Type{DType::kI32, wide.shape()});
      store.value = Cast(DType::kI32, store.value);
      Refresh(node);
      RedirectLoads(region, flow, wide, LoadFrom(store.buffer));
    }
  }

 private:
  void DemoteConstants(Node& node) {
    for (const Value& input : node.inputs) {
      if (input.dtype() != DType::kI64 || input.constant() == nullptr) continue;
      const auto [entry, is_new] = constants_.try_emplace(input);
      if (is_new) entry->second = Narrowed(*input.constant());
      if (!entry->second.defined()) continue;
      for (Stage& stage : node.kernel.stages) ReplaceLoads(stage, input, LoadFrom(entry->second));
    }
    Refresh(node);
  }

  absl::flat_hash_map<Value, Value> constants_;
};

}  // namespace

void DemoteI64(Function& function, const PassContext& /*context*/) {
  Demoter demoter;
  ForEachRegion(function.body, [&](Region& region) { demoter.Demote(region); });
}

}  // namespace weft
