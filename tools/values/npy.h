#ifndef WEFT_TOOLS_VALUES_NPY_H_
#define WEFT_TOOLS_VALUES_NPY_H_

#include <string>
#include <string_view>

#include "base/tensor.h"

namespace weft::tools {

// Reads versions 1 to 3 of NumPy's .npy format, in either element order and either byte order.
Tensor ParseNpy(std::string_view bytes);

// Fails for an element type that NumPy lacks, such as bf16.
std::string SerializeNpy(const Tensor& tensor);

}  // namespace weft::tools

#endif  // WEFT_TOOLS_VALUES_NPY_H_
