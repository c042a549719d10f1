#ifndef WEFT_VM_CUDA_TRANSFER_H_
#define WEFT_VM_CUDA_TRANSFER_H_

#include <cstdint>
#include <vector>

#include "base/tensor.h"

// Tensors that a caller keeps on a GPU between calls. The functions throw Error.

namespace weft::vm::cuda {

// An uninitialized tensor of numbers, on the host or on a GPU.
Tensor AllocateIn(Residence residence, DType dtype, std::vector<int64_t> shape);

// Copies between tensors of one type, at least one of which is on a GPU, and waits for it.
void CopyElements(const Tensor& from, const Tensor& to);

}  // namespace weft::vm::cuda

#endif  // WEFT_VM_CUDA_TRANSFER_H_
