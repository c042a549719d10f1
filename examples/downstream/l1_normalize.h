#ifndef EXAMPLE_L1_NORMALIZE_H_
#define EXAMPLE_L1_NORMALIZE_H_

#include "ir/registry.h"

namespace example {

inline constexpr char kL1Normalize[] = "com.example.L1Normalize";

// y = x / sum(|x|), along the last axis.
weft::Operator L1Normalize();

}  // namespace example

#endif  // EXAMPLE_L1_NORMALIZE_H_
