#ifndef WEFT_CODEGEN_CUDA_SPLIT_STAGE_H_
#define WEFT_CODEGEN_CUDA_SPLIT_STAGE_H_

#include <vector>

#include "ir/kernel.h"
#include "ir/target.h"

namespace weft::cuda {

// As ScheduleStage, but first breaks up a Scan or Scatter that has a long sequence of steps
// and too few points to fill a GPU. The results are the same on every run.
std::vector<Launch> ScheduleInPhases(const Stage& stage);

}  // namespace weft::cuda

#endif  // WEFT_CODEGEN_CUDA_SPLIT_STAGE_H_
