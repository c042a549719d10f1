#ifndef WEFT_IR_HOST_CALL_H_
#define WEFT_IR_HOST_CALL_H_

#include <string>
#include <vector>

#include "ir/graph.h"

namespace weft {

// A call of the function that RegisterHostFunction knows as `name`. Unless it `is_pure`, it runs
// even if nothing uses its outputs.
Node HostCallNode(const std::string& name, bool is_pure, std::vector<Value> inputs,
                  std::vector<Value> outputs);

}  // namespace weft

#endif  // WEFT_IR_HOST_CALL_H_
