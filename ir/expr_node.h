#ifndef WEFT_IR_EXPR_NODE_H_
#define WEFT_IR_EXPR_NODE_H_

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "base/scalar.h"
#include "ir/expr.h"
#include "ir/value.h"

namespace weft {

inline constexpr int64_t kMinusInfinity = std::numeric_limits<int64_t>::min();
inline constexpr int64_t kPlusInfinity = std::numeric_limits<int64_t>::max();

struct ExprNode {
  ExprKind kind = ExprKind::kConstant;
  DType type = DType::kIndex;
  int lanes = 1;
  std::vector<Expr> operands;
  std::string name;
  Scalar constant;  // For a symbol, its lower bound.
  Value buffer;

  // Derived by Seal. Together the two hashes are the expression's identity. The first ignores which
  // buffers are loaded, so that the order of terms does not depend on how values were numbered.
  uint64_t form_hash = 0;
  uint64_t full_hash = 0;
  Bounds bounds = {kMinusInfinity, kPlusInfinity};
  int height = 0;
  bool has_loads = false;
  bool has_checks = false;
  bool has_vars = false;
};

// Makes an expression of `node` as it stands, or the constant that its bounds prove it to be.
Expr Seal(ExprNode node);
Expr Seal(ExprKind kind, DType type, std::vector<Expr> operands);

// The canonical order of commuting operands.
bool Precedes(const Expr& a, const Expr& b);

// The values that `type` holds; the infinities for a float or a 64-bit integer.
Bounds BoundsOf(DType type);
Bounds operator+(Bounds a, Bounds b);
Bounds operator*(Bounds a, Bounds b);

}  // namespace weft

#endif  // WEFT_IR_EXPR_NODE_H_
