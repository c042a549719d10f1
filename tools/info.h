#ifndef WEFT_TOOLS_INFO_H_
#define WEFT_TOOLS_INFO_H_

#include <string>

#include "vm/executable.h"

// The text of --info.

namespace weft::tools {

std::string FormatSignature(const vm::Signature& signature);
std::string DescribeExecutable(const std::string& path);

}  // namespace weft::tools

#endif  // WEFT_TOOLS_INFO_H_
