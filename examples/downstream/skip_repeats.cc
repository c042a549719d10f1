#include "skip_repeats.h"

#include "ir/graph.h"
#include "l1_normalize.h"

namespace example {

void SkipRepeats(weft::Function& function, const weft::PassContext& /*context*/) {
  weft::ForEachRegion(function.body, [](weft::Region& region) {
    std::vector<const weft::Node*> earlier;
    for (weft::Node& node : region.nodes) {
      if (node.kind != weft::Node::Kind::kOperator || node.name != kL1Normalize) continue;
      for (const weft::Node* producer : earlier) {
        if (producer->outputs[0] == node.inputs[0]) node.inputs[0] = producer->inputs[0];
      }
      earlier.push_back(&node);
    }
  });
}

}  // namespace example
