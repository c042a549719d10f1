#ifndef WEFT_IR_VALUE_H_
#define WEFT_IR_VALUE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "ir/expr.h"

namespace weft {

// A tensor's type. For a sequence, that of its elements, where an undefined
// Expr is a dimension that may differ between them.
struct Type {
  DType dtype = DType::kF32;
  Shape shape;
  bool is_sequence = false;
  bool is_optional = false;
  bool has_rank = true;  // False only for sequences and optionals.

  bool is_tensor() const { return !is_sequence && !is_optional; }
  bool operator==(const Type&) const = default;
  std::string ToString() const;  // "f32[batch,3]"
};

// An immutable handle on an SSA value, which is also a row-major buffer.
// Handles compare by identity. A literal needs no defining node and is visible
// everywhere: it is either a constant, or a small tensor whose elements are
// expressions of symbols.
class Value {
 public:
  Value() = default;  // An absent optional operand.
  // `label` only serves messages and text.
  explicit Value(Type type, std::string label = "");
  static Value Constant(Tensor tensor, std::string label = "");
  // A constant, if all the elements are.
  static Value Symbolic(DType dtype, const std::vector<int64_t>& shape, std::vector<Expr> elements);

  bool defined() const { return info_ != nullptr; }
  int64_t id() const { return info_->id; }
  const std::string& label() const { return info_->label; }
  const Type& type() const { return info_->type; }
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int rank() const { return static_cast<int>(shape().size()); }
  // Counts from the end if negative, and fails if out of range.
  const Expr& dim(int64_t axis) const;
  Expr size() const;

  const Tensor* constant() const { return info_->constant ? &*info_->constant : nullptr; }
  const std::vector<Expr>* symbolic() const {
    return info_->symbolic ? &*info_->symbolic : nullptr;
  }
  bool is_literal() const { return constant() != nullptr || symbolic() != nullptr; }

  // Reads an element. Reading a symbolic tensor, or a constant at a known
  // place, leaves no kLoad. At loop level, one index into a buffer of any rank
  // is a row-major offset.
  Expr operator()(const Indices& indices, const Expr& mask = true) const;

  bool operator==(const Value& other) const { return info_ == other.info_; }

  template <typename H>
  friend H AbslHashValue(H state, const Value& value) {
    return H::combine(std::move(state), value.id());
  }

 private:
  struct Info {
    int64_t id;
    Type type;
    std::string label;
    std::optional<Tensor> constant;
    std::optional<std::vector<Expr>> symbolic;
  };
  explicit Value(Info info);

  std::shared_ptr<const Info> info_;
};

Shape ToShape(const std::vector<int64_t>& extents);
// The extents, if all are constants.
std::optional<std::vector<int64_t>> StaticShape(const Shape& shape);
Expr Product(const Shape& shape);

// The row-major offset of `indices` (a single index is its own), and its
// inverse.
Expr FlatOffset(const Shape& shape, const Indices& indices);
Indices Unflatten(const Shape& shape, const Expr& offset);

}  // namespace weft

#endif  // WEFT_IR_VALUE_H_
