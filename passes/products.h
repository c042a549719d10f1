#ifndef WEFT_PASSES_PRODUCTS_H_
#define WEFT_PASSES_PRODUCTS_H_

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "passes/dataflow.h"

// What the passes over products share.

namespace weft {

// The factors of a Reduce or Contract that only sums their product.
std::optional<std::array<Expr, 2>> AsSumOfProducts(const Stage& stage);

// Those of `axes` that `x` varies with, and whether there are any.
Indices UsedBy(const Expr& x, Indices axes);
inline bool VariesWith(const Expr& x, const Indices& axes) { return !UsedBy(x, axes).empty(); }

// The n for which `x` only depends on `axis` / n, as the keys that n heads share do.
int64_t Sharers(const Expr& x, const Expr& axis);

// What a rewrite of one stage may do to the region around it.
class Surroundings {
 public:
  // Calls `rewrite` on each SoleStage in `function`. What it adds stays only if it returns true.
  static void Rewrite(Function& function,
                      const std::function<bool(Stage&, Surroundings&)>& rewrite);

  // If `x` is a load from the buffer of a Map's PlainStore, that Map as it was before any rewrite.
  const Stage* MapBehind(const Expr& x) const;

  // Whether `x` reads only constants, perhaps through Maps.
  bool IsWeight(const Expr& x) const;

  // These two put a kernel in front of the stage, and give its first output.
  Value Add(Stage stage);
  Value AddMap(const Indices& indices, const Expr& value);

 private:
  explicit Surroundings(Region& region) : region_(region), flow_(region) {}

  Region& region_;
  const Dataflow flow_;
  std::vector<Node> nodes_;
  std::vector<std::string> locations_;
};

}  // namespace weft

#endif  // WEFT_PASSES_PRODUCTS_H_
