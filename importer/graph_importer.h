#ifndef WEFT_IMPORTER_GRAPH_IMPORTER_H_
#define WEFT_IMPORTER_GRAPH_IMPORTER_H_

#include <map>
#include <string>
#include <vector>

#include "importer/source.h"
#include "ir/builder.h"
#include "ir/value.h"

namespace weft::importer {

// Appends the model's main graph and returns its outputs. `inputs` take the
// place of initializers of the same names.
std::vector<Value> ImportMainGraph(const Source& source, Builder& b,
                                   const std::map<std::string, Value>& inputs);

}  // namespace weft::importer

#endif  // WEFT_IMPORTER_GRAPH_IMPORTER_H_
