#ifndef WEFT_VM_LOAD_PARTS_H_
#define WEFT_VM_LOAD_PARTS_H_

#include <memory>

#include "absl/status/statusor.h"
#include "vm/executable.h"
#include "vm/format.h"

namespace weft::vm {

// As Executable::Load of the file that `parts` would make, without making it.
absl::StatusOr<std::unique_ptr<Executable>> LoadParts(Parts parts, const LoadOptions& options = {});

}  // namespace weft::vm

#endif  // WEFT_VM_LOAD_PARTS_H_
