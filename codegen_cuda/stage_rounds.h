#ifndef WEFT_CODEGEN_CUDA_STAGE_ROUNDS_H_
#define WEFT_CODEGEN_CUDA_STAGE_ROUNDS_H_

#include "ir/kernel.h"
#include "ir/target.h"

namespace weft::cuda {

// A launch in which the whole grid runs one stage.
Launch ScheduleStage(const Stage& stage);

// A launch in which a warp or a block runs all the stages of each tile.
Launch ScheduleTiles(const Kernel& kernel);

}  // namespace weft::cuda

#endif  // WEFT_CODEGEN_CUDA_STAGE_ROUNDS_H_
