// Builtins for sequences and optionals.

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "base/builtin_support.h"

namespace weft::builtins {
namespace {

using Dims = std::vector<int64_t>;

// A position in [-size, size + spare).
int64_t Position(Arguments arguments, size_t i, int64_t size, int spare) {
  const int64_t position = Integer(arguments, i);
  if (position < -size || position >= size + spare) {
    Fail("position ", position, " is out of range for a sequence of length ", size);
  }
  return position < 0 ? position + size : position;
}

bool Has(Arguments arguments, size_t i) {
  return i < arguments.size() && !std::holds_alternative<None>(arguments[i]);
}

// The compiler takes all of a sequence to have the rank of the elements that it saw go in.
void CheckRank(const Tensor& tensor, int64_t rank) {
  if (rank >= 0 && tensor.rank() != rank) {
    Fail("an element is ", tensor.TypeString(), ", but the model is compiled for rank ", rank);
  }
}

int64_t Count(std::span<const int64_t> dims) {
  return static_cast<int64_t>(
      std::accumulate(dims.begin(), dims.end(), uint64_t{1}, std::multiplies<>()));
}

// Copies between `whole` and the `parts` that make it up along `axis`.
void CopyParts(const Tensor& whole, const std::vector<Tensor>& parts, int64_t axis, bool to_whole) {
  if (whole.size() == 0) return;
  const int64_t rows = Count(std::span(whole.shape()).first(axis));
  const int64_t width = ByteWidth(whole.dtype());
  int64_t offset = 0;
  for (int64_t row = 0; row < rows; ++row) {
    for (const Tensor& part : parts) {
      const int64_t length = part.size() / rows;
      std::byte* from = whole.data() + offset * width;
      std::byte* to = part.data() + row * length * width;
      if (to_whole) std::swap(from, to);
      if (whole.dtype() == DType::kString) {
        std::copy_n(reinterpret_cast<std::string*>(from), length,
                    reinterpret_cast<std::string*>(to));
      } else {
        std::copy_n(from, length * width, to);
      }
      offset += length;
    }
  }
}

Tensor Concatenate(const std::vector<Tensor>& parts, int64_t axis, bool new_axis) {
  const auto shape_of = [&](const Tensor& part) {
    Dims shape = part.shape();
    if (axis < 0 || axis >= part.rank() + new_axis) Fail(part.TypeString(), " has no axis ", axis);
    if (new_axis) shape.insert(shape.begin() + axis, 1);
    return shape;
  };
  Dims shape = shape_of(parts[0]);
  shape[axis] = 0;
  for (const Tensor& part : parts) {
    Dims joined = shape_of(part);
    const bool overflows = __builtin_add_overflow(joined[axis], shape[axis], &shape[axis]);
    joined[axis] = shape[axis];
    if (overflows || joined != shape || part.dtype() != parts[0].dtype()) {
      Fail("cannot join ", parts[0].TypeString(), " and ", part.TypeString());
    }
  }
  Tensor whole = Tensor::Uninitialized(parts[0].dtype(), shape);
  CopyParts(whole, parts, axis, /*to_whole=*/true);
  return whole;
}

// (tensors...) -> sequence
Results Construct(Arguments arguments, BuiltinState& /*state*/) {
  Sequence sequence;
  for (size_t i = 0; i < arguments.size(); ++i) {
    sequence.elements.push_back(std::move(Argument<Tensor>(arguments, i)));
  }
  return Only(std::move(sequence));
}

// (sequence, tensor, [position]) -> sequence
Results Insert(Arguments arguments, BuiltinState& /*state*/) {
  std::vector<Tensor>& elements = Argument<Sequence>(arguments, 0).elements;
  const int64_t size = std::ssize(elements);
  const int64_t position = Has(arguments, 2) ? Position(arguments, 2, size, 1) : size;
  elements.insert(elements.begin() + position, std::move(Argument<Tensor>(arguments, 1)));
  return Only(std::move(arguments[0]));
}

// (sequence, position) -> sequence
Results Erase(Arguments arguments, BuiltinState& /*state*/) {
  std::vector<Tensor>& elements = Argument<Sequence>(arguments, 0).elements;
  elements.erase(elements.begin() + Position(arguments, 1, std::ssize(elements), 0));
  return Only(std::move(arguments[0]));
}

// What only reads a sequence hands it back as well, so that its caller need not keep a copy.
Results WithSequence(Tensor result, Arguments arguments) {
  Results results = Only(std::move(result));
  results.push_back(std::move(arguments[0]));
  return results;
}

// (sequence, position, rank or -1) -> tensor, sequence
Results At(Arguments arguments, BuiltinState& /*state*/) {
  const std::vector<Tensor>& elements = Argument<Sequence>(arguments, 0).elements;
  const Tensor& element = elements[Position(arguments, 1, std::ssize(elements), 0)];
  CheckRank(element, Integer(arguments, 2));
  return WithSequence(element, arguments);
}

// (sequence) -> i64[], sequence
Results Length(Arguments arguments, BuiltinState& /*state*/) {
  const int64_t length = std::ssize(Argument<Sequence>(arguments, 0).elements);
  return WithSequence(Tensor::FromInts(DType::kI64, {}, {length}), arguments);
}

// (sequence, axis, new_axis, rank) -> tensor
Results Concat(Arguments arguments, BuiltinState& /*state*/) {
  const std::vector<Tensor>& parts = Argument<Sequence>(arguments, 0).elements;
  if (parts.empty()) Fail("cannot join the elements of an empty sequence");
  CheckRank(parts[0], Integer(arguments, 3));
  return {Concatenate(parts, Integer(arguments, 1), Integer(arguments, 2) != 0)};
}

// (sequence, element type, the shape to give if it is empty) -> tensor
Results Stack(Arguments arguments, BuiltinState& /*state*/) {
  const std::vector<Tensor>& rows = Argument<Sequence>(arguments, 0).elements;
  if (rows.empty()) return {Tensor::Zeros(ElementType(arguments, 1), Integers(arguments, 2))};
  return {Concatenate(rows, 0, /*new_axis=*/true)};
}

// The lengths of the parts: those listed, or as many as fit of a scalar and then the rest.
Dims PartLengths(Arguments arguments, int64_t extent) {
  if (Argument<Tensor>(arguments, 1).rank() == 0) {
    const int64_t length = Integer(arguments, 1);
    if (length < 1) Fail("the length of a part must be positive, not ", length);
    CheckedByteSize(DType::kString, {{extent / length}});  // An empty tensor may be very long.
    Dims lengths(extent / length, length);
    if (extent % length != 0) lengths.push_back(extent % length);
    return lengths;
  }
  Dims lengths = Integers(arguments, 1);
  int64_t left = extent;
  for (const int64_t length : lengths) left = length < 0 || left < 0 ? -1 : left - length;
  if (left != 0) Fail("the lengths of the parts must not be negative, and must add up to ", extent);
  return lengths;
}

// (tensor, lengths, axis, keep the axis) -> sequence
Results Split(Arguments arguments, BuiltinState& /*state*/) {
  const Tensor& whole = Argument<Tensor>(arguments, 0);
  const int64_t axis = Integer(arguments, 2);
  const bool keeps_axis = Integer(arguments, 3) != 0;
  if (axis < 0 || axis >= whole.rank()) Fail(whole.TypeString(), " has no axis ", axis);
  Sequence parts;
  for (const int64_t length : PartLengths(arguments, whole.shape()[axis])) {
    Dims shape = whole.shape();
    shape[axis] = length;
    if (!keeps_axis && length == 1) shape.erase(shape.begin() + axis);
    parts.elements.push_back(Tensor::Uninitialized(whole.dtype(), shape));
  }
  CopyParts(whole, parts.elements, axis, /*to_whole=*/false);
  return Only(std::move(parts));
}

// ([value]) -> optional
Results MakeOptional(Arguments arguments, BuiltinState& /*state*/) {
  return Only(arguments.empty() ? None{} : std::move(arguments[0]));
}

// (optional) -> bool[]
Results HasElement(Arguments arguments, BuiltinState& /*state*/) {
  return {Tensor::FromInts(DType::kBool, {}, {Has(arguments, 0)})};
}

// (optional tensor) -> i64[]
Results Rank(Arguments arguments, BuiltinState& /*state*/) {
  return {Tensor::FromInts(DType::kI64, {}, {Argument<Tensor>(arguments, 0).rank()})};
}

// (optional, rank or -1) -> value
Results GetElement(Arguments arguments, BuiltinState& /*state*/) {
  if (!Has(arguments, 0)) Fail("the optional is empty");
  if (const auto* tensor = std::get_if<Tensor>(&arguments[0])) {
    CheckRank(*tensor, Integer(arguments, 1));
  }
  return Only(std::move(arguments[0]));
}

}  // namespace

std::span<const Entry> SequenceBuiltins() {
  static constexpr Entry kEntries[] = {
      {"optional", MakeOptional},  {"optional_get", GetElement}, {"optional_has", HasElement},
      {"optional_rank", Rank},     {"sequence", Construct},      {"sequence_at", At},
      {"sequence_concat", Concat}, {"sequence_erase", Erase},    {"sequence_insert", Insert},
      {"sequence_length", Length}, {"sequence_split", Split},    {"sequence_stack", Stack},
  };
  return kEntries;
}

}  // namespace weft::builtins
