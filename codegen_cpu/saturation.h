#ifndef WEFT_CODEGEN_CPU_SATURATION_H_
#define WEFT_CODEGEN_CPU_SATURATION_H_

#include <functional>
#include <optional>

#include "codegen_cpu/register_tile.h"
#include "ir/expr.h"
#include "ir/stmt.h"
#include "ir/value.h"

namespace weft::cpu {

// Makes exact the sums of a tile that multiplies bytes with saturation (ir/byte_pairs.h), by going
// again over the few vectors of weights that could have saturated.
class SaturationRepair {
 public:
  // `weights` are i8[panels, groups, width, 4]. Gives nothing unless they are constant, and few of
  // them need repair.
  static std::optional<SaturationRepair> Plan(const Value& weights, int lanes);

  // To follow the last `call` for a tile of `panel`. `left` gives where each of its rows starts.
  Block Repair(const TileCall& call, const Expr& panel,
               const std::function<Address(const Expr& row)>& left) const;

 private:
  Value weights_;
  // Where each panel's list starts in this table, and where the last ends. Then the lists, of the
  // numbers of vectors within their panel.
  Value table_;
};

}  // namespace weft::cpu

#endif  // WEFT_CODEGEN_CPU_SATURATION_H_
