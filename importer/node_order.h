#ifndef WEFT_IMPORTER_NODE_ORDER_H_
#define WEFT_IMPORTER_NODE_ORDER_H_

#include <set>
#include <string>
#include <vector>

#include "onnx/onnx_pb.h"

namespace weft::importer {

// How messages name a node.
std::string Place(const onnx::NodeProto& node);

// The names that a node reads, also from inside its graphs.
std::set<std::string> NamesReadBy(const onnx::NodeProto& node);
// The names that a graph takes from outside.
std::set<std::string> FreeNames(const onnx::GraphProto& graph);

// The nodes in their own order, except that each follows those that it reads. ONNX demands that of
// a model, but graph editors often neglect it.
std::vector<const onnx::NodeProto*> InDependencyOrder(
    const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes);

}  // namespace weft::importer

#endif  // WEFT_IMPORTER_NODE_ORDER_H_
