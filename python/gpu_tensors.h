#ifndef WEFT_PYTHON_GPU_TENSORS_H_
#define WEFT_PYTHON_GPU_TENSORS_H_

#include <optional>

#include "base/tensor.h"
#include "nanobind/nanobind.h"

// Tensors in a GPU's memory, which Python exchanges through DLPack. The functions need the GIL.

namespace weft::python {

// Defines the class GpuTensor, to which nanobind::cast converts a Tensor.
void DefineGpuTensor(nanobind::module_& module);

// A view of a GpuTensor, or of any array that DLPack says is on a GPU.
std::optional<Tensor> AsGpuTensor(nanobind::handle value);

}  // namespace weft::python

#endif  // WEFT_PYTHON_GPU_TENSORS_H_
