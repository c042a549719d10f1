#ifndef WEFT_CODEGEN_CUDA_MATRIX_TILES_H_
#define WEFT_CODEGEN_CUDA_MATRIX_TILES_H_

#include <optional>
#include <vector>

#include "ir/kernel.h"
#include "ir/target.h"

namespace weft::cuda {

// The launches of a Contract as tiles of a matrix product, or nothing if it is better run as a
// Reduce. Where sizes are known only at run time, so is the choice of the launches that have tasks.
std::optional<std::vector<Launch>> ScheduleMatrixTiles(const Stage& stage);

}  // namespace weft::cuda

#endif  // WEFT_CODEGEN_CUDA_MATRIX_TILES_H_
