#include "l1_normalize.h"

#include "ir/builder.h"
#include "ir/expr.h"
#include "ops/definition.h"

namespace example {

using weft::Indices;
using weft::Value;
using weft::ops::Before;
using weft::ops::Join;
using weft::ops::Widen;

weft::Operator L1Normalize() {
  return weft::ops::Define({}, [](weft::Builder& b, const weft::OperatorCall& call) {
    const Value& x = call.input(0);
    weft::ops::RequireFloat(x, "the input");
    weft::ops::RequireRankAtLeast(x, 1, "the input");
    const Value total =
        b.Reduce(Before(x.shape(), -1), {x.dim(-1)}, weft::ExprKind::kAdd,
                 [&](const Indices& i, const Indices& r) { return Abs(Widen(x(Join({i, r})))); });
    return b.Map(x.shape(), [&](const Indices& i) {
      return Cast(x.dtype(), Widen(x(i)) / total(Before(i, -1)));
    });
  });
}

}  // namespace example
