#include "ir/streamed_softmax.h"

#include <algorithm>
#include <limits>

namespace weft {
namespace {

// Fills in the identities and the combining steps of members whose locals are set.
void Complete(std::vector<Accumulator>& members) {
  Accumulator& peak = members[kPeak];
  peak.identity = Constant(DType::kF32, -std::numeric_limits<double>::infinity());
  peak.combine = Max(peak.state, peak.incoming);
  for (Accumulator* sum : {&members[kTotal], &members[kWeighted]}) {
    sum->identity = Constant(DType::kF32, 0);
    sum->combine = sum->state * SoftmaxWeight(peak.state, peak.combine) +
                   sum->incoming * SoftmaxWeight(peak.incoming, peak.combine);
  }
}

}  // namespace

std::vector<Accumulator> StreamedSoftmax(const Expr& score, const Expr& unit, const Expr& value) {
  const auto member = [](const std::string& name, const Expr& element) {
    return Accumulator{.state = Local(name, DType::kF32),
                       .incoming = Local("next_" + name, DType::kF32),
                       .element = element};
  };
  std::vector<Accumulator> members = {member("peak", score), member("total", unit),
                                      member("weighted", value)};
  Complete(members);
  return members;
}

bool IsStreamedSoftmax(const Stage& stage) {
  const auto is_f32 = [](const Accumulator& x) { return x.state.type() == DType::kF32; };
  if (stage.primitive != Primitive::kReduce || stage.accumulators.size() != 3 ||
      !std::ranges::all_of(stage.accumulators, is_f32)) {
    return false;
  }
  std::vector<Accumulator> expected = stage.accumulators;
  Complete(expected);
  return std::ranges::equal(expected, stage.accumulators, [](const auto& a, const auto& b) {
    return a.identity == b.identity && a.combine == b.combine;
  });
}

Expr SoftmaxWeight(const Expr& score, const Expr& peak) {
  return Exp(score - Max(peak, std::numeric_limits<float>::lowest()));
}

}  // namespace weft
