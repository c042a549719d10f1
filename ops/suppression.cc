#include "ops/suppression.h"

#include "ir/stmt.h"
#include "ops/definition.h"
#include "ops/indexing.h"
#include "ops/sort_list.h"

namespace weft::ops {
namespace {

// Boxes as their lowest and highest coordinate along each of the two axes.
Value Corners(Builder& b, const Value& boxes, bool is_centred) {
  return b.Map({boxes.dim(0), boxes.dim(1), 2, 2}, [&](const Indices& i) {
    const Expr first = Widen(boxes({i[0], i[1], i[2]}));
    const Expr second = Widen(boxes({i[0], i[1], i[2] + 2}));
    return is_centred ? Select(Eq(i[3], 0), first - second / 2, first + second / 2)
                      : Select(Eq(i[3], 0), Min(first, second), Max(first, second));
  });
}

// Whether the intersection of two boxes is more than `limit` times their union.
Expr Overlap(const Value& corners, const Indices& one, const Indices& other, const Expr& limit) {
  const auto low = [&](const Indices& box, int axis) { return corners(Join({box, {axis, 0}})); };
  const auto high = [&](const Indices& box, int axis) { return corners(Join({box, {axis, 1}})); };
  const auto area = [&](const Indices& box) {
    return (high(box, 0) - low(box, 0)) * (high(box, 1) - low(box, 1));
  };
  const auto shared = [&](int axis) {
    return Max(Min(high(one, axis), high(other, axis)) - Max(low(one, axis), low(other, axis)), 0);
  };
  const Expr intersection = shared(0) * shared(1);
  return (intersection > 0) & (intersection / (area(one) + area(other) - intersection) > limit);
}

// For each image and class: the boxes that survive, best first, then -1 up to `most`.
Value SuppressBoxes(Builder& b, const OperatorCall& call, const Expr& most) {
  const Value& scores = call.input(1);
  const Value corners = Corners(b, call.input(0), Flag(call, "center_point_box"));
  const Expr limit =
      Cast(corners.dtype(), call.has_input(3) ? OnlyElement(b, call.input(3), "iou_threshold") : 0);
  const Shape rows = Before(scores.shape(), 2);
  return b.Serial(
      rows, {{DType::kI64, Join({rows, {most}})}},
      SortList::Temporaries(scores.dtype(), scores.dim(2)),
      [&](const Indices& row, const Values& outputs, const Values& temporaries) {
        const SortList list(temporaries);
        const Expr box = Axis("box", scores.dim(2));
        const Expr score = scores(Join({row, {box}}));
        const Expr qualifies =
            call.has_input(4) ? score > OnlyElement(b, call.input(4), "score_threshold") : true;
        const Expr next = Counter("next");
        const Expr kept = Counter("kept");
        const Expr rival = Counter("rival");
        const Expr survives = Local("survives", DType::kBool);
        // Survivors move to the front of the list.
        const Expr overlap =
            Overlap(corners, {row[0], list.position(next)}, {row[0], list.position(rival)}, limit);
        const Block consider = {
            AssignAll({rival, survives}, {0, true}),
            While(survives & (rival < kept), {AssignAll({rival, survives}, {rival + 1, !overlap})}),
            If(survives,
               {list.Set(kept, list.key(next), list.position(next)), Assign(kept, kept + 1)}),
            Assign(next, next + 1)};
        const Expr j = Axis("j", most);
        Block block = {list.Clear(), For(box, {If(qualifies, list.Push(!SortKey(score), box))})};
        Append(block, list.Sort());
        Append(block, {AssignAll({next, kept}, {0, 0}),
                       While((next < list.size()) & (kept < most), consider),
                       For(j, {Write(outputs[0], Join({row, {j}}),
                                     Cast(DType::kI64, When(j < kept, list.position(j), -1)))})});
        return block;
      })[0];
}

Value NonMaxSuppression(Builder& b, const OperatorCall& call) {
  const Value& scores = call.input(1);
  RequireRank(scores, 3, "the scores");
  RequireFloat(call.input(0), "the boxes");
  RequireShape(b, call.input(0), {scores.dim(0), scores.dim(2), 4}, "the boxes");
  const Expr wanted = call.has_input(2) ? ReadIndex(b, call.input(2), "the number of boxes") : 0;
  const Value boxes = SuppressBoxes(b, call, b.AsDimension(Clamp(wanted, 0, scores.dim(2))));
  const Value places =
      b.Call("NonZero", {b.Map(boxes.shape(), [&](const Indices& i) { return boxes(i) >= 0; })});
  return b.Map({places.dim(1), 3}, [&](const Indices& i) {
    const auto place = [&](int axis) { return AsIndex(places({axis, i[0]})); };
    return Select(i[1] < 2, places({i[1], i[0]}), boxes({place(0), place(1), place(2)}));
  });
}

}  // namespace

Registry SuppressionOperators() {
  return {{"NonMaxSuppression", Define({"center_point_box"}, NonMaxSuppression)}};
}

}  // namespace weft::ops
