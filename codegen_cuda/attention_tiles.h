#ifndef WEFT_CODEGEN_CUDA_ATTENTION_TILES_H_
#define WEFT_CODEGEN_CUDA_ATTENTION_TILES_H_

#include <optional>

#include "ir/kernel.h"
#include "ir/target.h"

namespace weft::cuda {

// Schedules a kernel as StreamSoftmax makes them, with the scores in registers. Gives nothing for
// any other.
std::optional<Launch> ScheduleAttention(const Kernel& kernel);

}  // namespace weft::cuda

#endif  // WEFT_CODEGEN_CUDA_ATTENTION_TILES_H_
