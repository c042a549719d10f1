#ifndef WEFT_CODEGEN_LLVM_LINK_H_
#define WEFT_CODEGEN_LLVM_LINK_H_

#include <string>
#include <vector>

namespace weft::codegen {

// Links the contents of ELF objects and libraries, in this process. Thread-safe.
std::string LinkSharedObject(const std::vector<std::string>& inputs,
                             const std::string& soname = "");

}  // namespace weft::codegen

#endif  // WEFT_CODEGEN_LLVM_LINK_H_
