#include "passes/pack_tables.h"

#include <algorithm>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "ir/traverse.h"
#include "passes/dataflow.h"

namespace weft {
namespace {

bool IsLookup(const Expr& x) {
  return x.is(ExprKind::kLoad) && x.buffer().constant() != nullptr && IsInteger(x.type()) &&
         BitWidth(x.type()) < 8 && FlatOffset(x).has_loads();
}

Value Packed(const Tensor& table) {
  const std::string bytes = table.ToPackedBytes();
  return Value::Constant(Tensor::FromPackedBytes(DType::kU8, {std::ssize(bytes)}, bytes));
}

}  // namespace

void PackTables(Function& function, const PassContext& /*context*/) {
  absl::flat_hash_map<Value, Value> tables;
  const ExprMapper unpack = BottomUp([&](const Expr& x) {
    if (!IsLookup(x)) return x;
    Value& bytes = tables[x.buffer()];
    if (!bytes.defined()) bytes = Packed(*x.buffer().constant());
    const int bits = BitWidth(x.type());
    const Expr offset = FlatOffset(x);
    const Expr byte = bytes({offset / (8 / bits)}, x.mask());
    return Cast(x.type(), byte >> Cast(DType::kU8, offset % (8 / bits) * bits));
  });
  const auto is_narrow = [](const Value& x) { return BitWidth(x.dtype()) < 8; };
  ForEachRegion(function.body, [&](Region& region) {
    for (Node& node : region.nodes) {
      Stage* stage = SoleStage(node);
      if (stage == nullptr || std::ranges::none_of(node.inputs, is_narrow)) continue;
      MapBody(*stage, unpack);
      Refresh(node);
    }
  });
}

}  // namespace weft
