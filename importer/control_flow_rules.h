#ifndef WEFT_IMPORTER_CONTROL_FLOW_RULES_H_
#define WEFT_IMPORTER_CONTROL_FLOW_RULES_H_

#include <vector>

#include "importer/rule.h"

namespace weft::importer {

// The operators that have a graph or a type as an attribute.
std::vector<Rule> ControlFlowRules();

}  // namespace weft::importer

#endif  // WEFT_IMPORTER_CONTROL_FLOW_RULES_H_
