#ifndef WEFT_CODEGEN_CPU_VERSIONS_H_
#define WEFT_CODEGEN_CPU_VERSIONS_H_

#include <vector>

#include "ir/expr.h"
#include "ir/kernel.h"

namespace weft::cpu {

// A stage, and the sizes that it is for.
struct Version {
  Expr condition;
  Stage stage;
};

// Simpler stages that between them do the work of `stage`: one for each case of a Contract that is
// packed only for some sizes, and one for each part of a concatenation.
std::vector<Version> VersionsOf(const Stage& stage);

}  // namespace weft::cpu

#endif  // WEFT_CODEGEN_CPU_VERSIONS_H_
