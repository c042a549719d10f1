#ifndef WEFT_IMPORTER_CONSTANT_H_
#define WEFT_IMPORTER_CONSTANT_H_

#include <vector>

#include "importer/rule.h"

namespace weft::importer {

// An attribute as a scalar or vector of i64, f32 or strings, or as its tensor.
Value AttributeLiteral(const Attribute& attribute);

// Constant, which becomes a literal rather than a node.
std::vector<Rule> ConstantRules();

}  // namespace weft::importer

#endif  // WEFT_IMPORTER_CONSTANT_H_
