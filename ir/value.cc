#include "ir/value.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/error.h"
#include "ir/expr_node.h"

namespace weft {
namespace {

int64_t NextId() {
  static std::atomic<int64_t> next = 0;
  return next++;
}

std::optional<Expr> ReadLiteral(const Value& value, const Indices& indices) {
  const Expr zero(Scalar::FromBits(value.dtype(), 0));
  if (const Tensor* tensor = value.constant()) {
    if (tensor->size() <= 1) return tensor->size() == 0 ? zero : Expr(tensor->Get(0));
    if (!std::ranges::all_of(indices, [](const Expr& i) { return i.is(ExprKind::kConstant); })) {
      return std::nullopt;
    }
    // Out of range, the read is masked or never reached.
    const int64_t offset = FlatOffset(value.shape(), indices).constant().as_int();
    return offset >= 0 && offset < tensor->size() ? Expr(tensor->Get(offset)) : zero;
  }
  const std::vector<Expr>& elements = *value.symbolic();
  const Expr offset = FlatOffset(value.shape(), indices);
  Expr result = elements.back();
  for (int64_t i = std::ssize(elements) - 2; i >= 0; --i) {
    result = Select(Eq(offset, i), elements[i], result);
  }
  return result;
}

}  // namespace

std::string Type::ToString() const {
  std::string text = absl::StrCat(dtype, "[", has_rank ? absl::StrJoin(shape, ",") : "*", "]");
  if (is_sequence) text = absl::StrCat("sequence<", text, ">");
  return is_optional ? absl::StrCat("optional<", text, ">") : text;
}

Value::Value(Info info) {
  if (info.type.shape.size() > kMaxRank) {
    Fail("rank ", info.type.shape.size(), " is over the limit of ", kMaxRank);
  }
  info_ = std::make_shared<const Info>(std::move(info));
}

Value::Value(Type type, std::string label)
    : Value(Info{.id = NextId(), .type = std::move(type), .label = std::move(label)}) {}

Value Value::Constant(Tensor tensor, std::string label) {
  Type type{tensor.dtype(), ToShape(tensor.shape())};
  return Value(Info{.id = NextId(),
                    .type = std::move(type),
                    .label = std::move(label),
                    .constant = std::move(tensor)});
}

Value Value::Symbolic(DType dtype, const std::vector<int64_t>& shape, std::vector<Expr> elements) {
  const Tensor tensor = Tensor::Uninitialized(dtype, shape);
  if (tensor.size() != std::ssize(elements)) {
    Fail(tensor.TypeString(), " needs ", tensor.size(), " elements, not ", elements.size());
  }
  bool is_constant = true;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    elements[i] = Cast(dtype, elements[i]);
    is_constant &= elements[i].is(ExprKind::kConstant);
    if (is_constant) tensor.Set(i, elements[i].constant());
  }
  if (is_constant) return Constant(tensor);
  return Value(
      Info{.id = NextId(), .type = {dtype, ToShape(shape)}, .symbolic = std::move(elements)});
}

const Expr& Value::dim(int64_t axis) const {
  if (axis < -rank() || axis >= rank()) Fail(type().ToString(), " has no axis ", axis);
  return shape()[axis < 0 ? axis + rank() : axis];
}

Expr Value::size() const { return Product(shape()); }

Expr Value::operator()(const Indices& indices, const Expr& mask) const {
  if (!defined()) Fail("a required operand is absent");
  if (!type().is_tensor() || dtype() == DType::kString) {
    Unsupported("a kernel cannot read ", type().ToString());
  }
  if (std::ssize(indices) != rank() && indices.size() != 1) {
    Fail(type().ToString(), " cannot take ", indices.size(), " indices");
  }
  if (mask.type() != DType::kBool) Fail("a mask must be a bool, not ", mask.type());
  std::vector<Expr> operands = {mask};
  for (const Expr& index : indices) {
    if (index.type() != DType::kIndex) Fail("an index must be of type index, not ", index.type());
    operands.push_back(index);
  }
  const auto zero = [&] { return Expr(Scalar::FromBits(dtype(), 0)); };
  if (mask.AsInt() == 0) return zero();
  if (is_literal()) {
    if (const auto element = ReadLiteral(*this, indices)) return Select(mask, *element, zero());
  }
  return Seal(
      {.kind = ExprKind::kLoad, .type = dtype(), .operands = std::move(operands), .buffer = *this});
}

Shape ToShape(const std::vector<int64_t>& extents) { return {extents.begin(), extents.end()}; }

std::optional<std::vector<int64_t>> StaticShape(const Shape& shape) {
  std::vector<int64_t> extents;
  for (const Expr& dimension : shape) {
    const auto extent = dimension.AsInt();
    if (!extent) return std::nullopt;
    extents.push_back(*extent);
  }
  return extents;
}

Expr Product(const Shape& shape) {
  Expr product = 1;
  for (const Expr& dimension : shape) product = product * dimension;
  return product;
}

Expr FlatOffset(const Shape& shape, const Indices& indices) {
  if (indices.empty()) return 0;
  Expr offset = indices[0];
  for (size_t i = 1; i < indices.size(); ++i) {
    offset = offset * shape[i] + indices[i];
  }
  return offset;
}

Indices Unflatten(const Shape& shape, const Expr& offset) {
  Indices indices(shape.size(), 0);
  const auto outermost = std::ranges::find_if(shape, [](const Expr& x) { return x.AsInt() != 1; });
  Expr rest = offset;
  for (int64_t i = std::ssize(shape) - 1; i >= outermost - shape.begin(); --i) {
    indices[i] = i == outermost - shape.begin() ? rest : rest % shape[i];
    rest = rest / shape[i];
  }
  return indices;
}

}  // namespace weft
