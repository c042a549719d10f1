#ifndef WEFT_TOOLS_VALUES_VALUE_PROTO_H_
#define WEFT_TOOLS_VALUES_VALUE_PROTO_H_

#include <string>
#include <string_view>

#include "tools/values/named_value.h"
#include "vm/executable.h"

namespace weft::tools {

// ONNX's TensorProto, SequenceProto and OptionalProto. A file does not say which of them it holds,
// so that follows from the port that it is meant for.
NamedValue ParseValueProto(std::string_view bytes, const vm::Port& port);
std::string SerializeValueProto(const HostValue& value, const vm::Port& port);

}  // namespace weft::tools

#endif  // WEFT_TOOLS_VALUES_VALUE_PROTO_H_
