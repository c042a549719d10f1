#ifndef WEFT_PYTHON_ARRAYS_H_
#define WEFT_PYTHON_ARRAYS_H_

#include "absl/container/inlined_vector.h"
#include "base/tensor.h"
#include "nanobind/nanobind.h"
#include "vm/executable.h"

// Conversions between NumPy's arrays and host values. They need the GIL.

namespace weft::python {

// Call this before the others.
void ImportNumpy();

// Keeps alive the arrays whose memory some tensors view.
using Borrowed = absl::InlinedVector<nanobind::object, 8>;

// An array keeps its element type, and is copied only if its layout differs from a tensor's. Lists
// and Python's scalars take the element type of `port`.
HostValue FromPython(nanobind::handle value, const vm::Port& port, Borrowed& borrowed);

// Hands the value's memory, which nothing else may share, over to NumPy or to a GpuTensor.
nanobind::object ToPython(const HostValue& value);

}  // namespace weft::python

#endif  // WEFT_PYTHON_ARRAYS_H_
