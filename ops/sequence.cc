#include "ops/sequence.h"

#include "ops/definition.h"
#include "ops/host_values.h"
#include "ops/indexing.h"

namespace weft::ops {
namespace {

const Value& SequenceInput(const OperatorCall& call) {
  const Value& sequence = call.input(0);
  if (!sequence.type().is_sequence) Fail("expected a sequence, not ", sequence.type().ToString());
  return sequence;
}

Type SequenceOf(const Value& element) {
  RequireRankAtLeast(element, 0, "an element of a sequence");
  return {.dtype = element.dtype(), .shape = element.shape(), .is_sequence = true};
}

// An element whose rank is unknown can only be passed on, as an optional can.
Type ElementOf(const Type& container) {
  return {container.dtype, container.shape, false, !container.has_rank, container.has_rank};
}

Value RankToCheck(const Value& container) {
  return IntLiteral(container.type().has_rank ? container.rank() : -1);
}

Value SequenceEmpty(Builder& b, const OperatorCall& call) {
  return CallBuiltin(
      b, "sequence", {},
      {.dtype = TypeAttribute(call, "dtype", DType::kF32), .is_sequence = true, .has_rank = false});
}

Value SequenceConstruct(Builder& b, const OperatorCall& call) {
  Type type = SequenceOf(call.input(0));
  bool has_rank = true;
  for (int i = 1; i < std::ssize(call.inputs); ++i) {
    const Type joined = JoinTypes(type, SequenceOf(call.input(i)));
    if (has_rank) type = joined;
    has_rank &= joined.has_rank;
  }
  return CallBuiltin(b, "sequence", call.inputs, type);
}

Value SequenceInsert(Builder& b, const OperatorCall& call) {
  Type type = JoinTypes(SequenceInput(call).type(), SequenceOf(call.input(1)));
  type.is_optional = false;
  return CallBuiltin(b, "sequence_insert", call.inputs, type);
}

Value SequenceErase(Builder& b, const OperatorCall& call) {
  const Value& sequence = SequenceInput(call);
  return CallBuiltin(b, "sequence_erase",
                     {sequence, call.has_input(1) ? call.input(1) : IntLiteral(-1)},
                     sequence.type());
}

Value SequenceAt(Builder& b, const OperatorCall& call) {
  const Value& sequence = SequenceInput(call);
  return CallBuiltin(b, "sequence_at", {sequence, call.input(1), RankToCheck(sequence)},
                     ElementOf(sequence.type()));
}

Value SequenceLength(Builder& b, const OperatorCall& call) {
  return CallBuiltin(b, "sequence_length", {SequenceInput(call)}, Type{DType::kI64});
}

Value ConcatFromSequence(Builder& b, const OperatorCall& call) {
  const Value& sequence = SequenceInput(call);
  const bool new_axis = Flag(call, "new_axis");
  Type type = ElementOf(sequence.type());
  int64_t axis = call.Get<int64_t>("axis");
  if (type.has_rank) {
    const int place = NormalizeAxis(axis, sequence.rank() + new_axis);
    type.shape = new_axis ? Insert(type.shape, place, {}) : Replace(type.shape, place, {});
    axis = place;
  }
  return CallBuiltin(b, "sequence_concat",
                     {sequence, IntLiteral(axis), IntLiteral(new_axis), RankToCheck(sequence)},
                     type);
}

Value SplitToSequence(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  Type type = SequenceOf(x);
  const int axis = NormalizeAxis(call.Get<int64_t>("axis", 0), x.rank());
  const bool has_lengths = call.has_input(1);
  const bool keeps_axis = has_lengths || Flag(call, "keepdims", true);
  type.shape =
      keeps_axis ? Replace(type.shape, axis, has_lengths ? Expr() : 1) : Remove(type.shape, axis);
  return CallBuiltin(
      b, "sequence_split",
      {x, has_lengths ? call.input(1) : IntLiteral(1), IntLiteral(axis), IntLiteral(keeps_axis)},
      type);
}

// The importer makes the empty optional, whose type is an attribute.
Value Optional(Builder& b, const OperatorCall& call) {
  Type type = call.input(0).type();
  type.is_optional = true;
  return CallBuiltin(b, "optional", {call.input(0)}, type);
}

Value OptionalHasElement(Builder& b, const OperatorCall& call) {
  if (!call.has_input(0) || !call.input(0).type().is_optional) {
    return ScalarLiteral(DType::kBool, call.has_input(0));
  }
  return CallBuiltin(b, "optional_has", {call.input(0)}, Type{DType::kBool});
}

Value OptionalGetElement(Builder& b, const OperatorCall& call) {
  const Value& optional = call.input(0);
  Type type = optional.type();
  if (!type.is_optional) return optional;
  type.is_optional = false;
  return CallBuiltin(b, "optional_get", {optional, RankToCheck(optional)},
                     type.is_sequence ? type : ElementOf(type));
}

}  // namespace

Registry SequenceOperators() {
  return {
      {"ConcatFromSequence", Define({"axis", "new_axis"}, ConcatFromSequence)},
      {"Optional", Define({}, Optional)},
      {"OptionalGetElement", Define({}, OptionalGetElement)},
      {"OptionalHasElement", Define({}, OptionalHasElement)},
      {"SequenceAt", Define({}, SequenceAt)},
      {"SequenceConstruct", Define({}, SequenceConstruct)},
      {"SequenceEmpty", Define({"dtype"}, SequenceEmpty)},
      {"SequenceErase", Define({}, SequenceErase)},
      {"SequenceInsert", Define({}, SequenceInsert)},
      {"SequenceLength", Define({}, SequenceLength)},
      {"SplitToSequence", Define({"axis", "keepdims"}, SplitToSequence)},
  };
}

}  // namespace weft::ops
