#ifndef WEFT_OPS_OPERAND_GROUPS_H_
#define WEFT_OPS_OPERAND_GROUPS_H_

#include <iterator>
#include <vector>

#include "ops/definition.h"

namespace weft::ops {

// A kernel's compile time grows with the square of its operands, so an operator with thousands of
// them works on groups. Gives `operands` as the one group if they are fewer.
inline std::vector<Values> InGroups(const Values& operands) {
  constexpr size_t kMostOperands = 1024;
  constexpr int kGroupSize = 64;
  if (operands.size() <= kMostOperands) return {operands};
  std::vector<Values> groups;
  for (auto next = operands.begin(); next != operands.end();) {
    const auto first = next;
    std::ranges::advance(next, kGroupSize, operands.end());
    groups.emplace_back(first, next);
  }
  return groups;
}

}  // namespace weft::ops

#endif  // WEFT_OPS_OPERAND_GROUPS_H_
