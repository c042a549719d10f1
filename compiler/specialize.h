#ifndef WEFT_COMPILER_SPECIALIZE_H_
#define WEFT_COMPILER_SPECIALIZE_H_

#include <map>
#include <optional>
#include <string>

#include "compiler/session.h"

// For a model that leaves the rank or the element type of an input open, and so can only be
// compiled once its arguments are known.

namespace weft {

// A signature with only inputs, of which the open ones are tensors without a shape. Nothing if none
// is open, or if the model cannot be read.
std::optional<vm::Signature> FindOpenSignature(const Session::ModelSource& source,
                                               ImportOptions options, const std::string& function);

bool IsOpen(const vm::Port& input);

// `options`, with the element type and the rank of each open input. Sizes stay dynamic.
ImportOptions Specialize(ImportOptions options, const vm::Signature& open,
                         const std::map<std::string, HostValue>& inputs);

}  // namespace weft

#endif  // WEFT_COMPILER_SPECIALIZE_H_
