#include "ops/language.h"

#include "ops/broadcast.h"
#include "ops/definition.h"
#include "ops/host_values.h"

namespace weft::ops {
namespace {

Value FusedMultiplyAdd(Builder& b, const OperatorCall& call) {
  const Values inputs = {call.input(0), call.input(1), call.input(2)};
  CommonType(inputs);
  return MapBroadcast(b, inputs, [](const std::vector<Expr>& x) { return Fma(x[0], x[1], x[2]); });
}

// A shape is a literal of sizes, which is a tensor already. So this serves in both directions.
Value AsShape(Builder& b, const OperatorCall& call) {
  RequireRank(call.input(0), 1, "a shape");
  Shape sizes = b.ReadIndices(call.input(0));
  for (Expr& size : sizes) size = b.AsDimension(size);
  return IndexLiteral(sizes);
}

Value StopHoisting(Builder& b, const OperatorCall& call) {
  return CallBuiltin(b, "opaque", {call.input(0)}, call.input(0).type());
}

}  // namespace

Registry LanguageOperators() {
  return {
      {"fma", Define({}, FusedMultiplyAdd)},
      {"shape_to_tensor", Define({}, AsShape)},
      {"stop_hoisting", Define({}, StopHoisting)},
      {"tensor_to_shape", Define({}, AsShape)},
  };
}

}  // namespace weft::ops
