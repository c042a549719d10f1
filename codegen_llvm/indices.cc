// The emitter's index arithmetic and addressing, where known bounds allow cheaper instructions.

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "base/error.h"
#include "codegen_llvm/emitter.h"
#include "ir/algebra.h"

namespace weft::codegen {
namespace {

using enum ExprKind;
using llvm::ConstantInt;
namespace intrinsic = llvm::Intrinsic;

// With one to spare on each side.
bool FitsI32(const Expr& x) {
  constexpr int64_t kLimit = std::numeric_limits<int32_t>::max();
  return x.bounds().lower > -kLimit && x.bounds().upper < kLimit;
}

// A sum, as the terms that differ between lanes and those that do not.
struct SplitSum {
  explicit SplitSum(const Expr& sum) {
    for (const Expr& term : Terms(sum)) {
      if (term.lanes() > 1) varying = varying + term;
    }
    uniform = sum - varying;
  }

  Expr varying = 0;
  Expr uniform;
};

void CollectConjuncts(const Expr& condition, std::vector<Expr>& conjuncts) {
  if (condition.is(kAnd) && condition.lanes() > 1) {
    for (const Expr& operand : condition.operands()) CollectConjuncts(operand, conjuncts);
  } else if (!Proves(condition)) {
    conjuncts.push_back(condition);
  }
}

}  // namespace

bool Emitter::PrefersI32(const Expr& x) const {
  return (spec_.is_gpu || x.lanes() > 1) && FitsI32(x);
}

llvm::Value* Emitter::EmitI32(const Expr& x) {
  if (const auto known = i32_memo_.find(x); known != i32_memo_.end()) return known->second;
  llvm::Value* value = EmitIndex(x, /*as_i32=*/true);
  if (value == nullptr) value = Emit(x);
  return i32_memo_[x] = b_.CreateTrunc(value, TypeOf(DType::kI32, x.lanes()));
}

// Returns null for the kinds that treat an index as any other integer. With `as_i32`, the result
// may hold only the low 32 bits. Sums and products then need no more of their operands, whatever
// their size; the other kinds need the operands whole.
llvm::Value* Emitter::EmitIndex(const Expr& x, bool as_i32) {
  if (x.is(kLane)) {
    std::vector<uint32_t> lanes(x.lanes());
    std::iota(lanes.begin(), lanes.end(), 0);
    return llvm::ConstantDataVector::get(b_.getContext(), lanes);
  }
  if (variables_.contains(x)) return EmitVariable(x);  // The host has computed it.
  const bool wraps = x.is(kAdd) || x.is(kMul) || x.is(kSelect);
  if (!wraps && !x.is(kFloorDiv) && !x.is(kFloorMod) && !x.is(kMin) && !x.is(kMax)) return nullptr;
  as_i32 = as_i32 && (wraps || std::ranges::all_of(x.operands(), FitsI32));
  Values operands;
  for (const Expr& operand : x.operands()) {
    operands.push_back(as_i32 && operand.type() == DType::kIndex ? EmitI32(operand)
                                                                 : Emit(operand));
  }
  const auto combine = [&](llvm::Value* left, llvm::Value* right) -> llvm::Value* {
    if (left->getType() != right->getType()) {
      left = Broadcast(left, x.lanes());
      right = Broadcast(right, x.lanes());
    }
    if (x.is(kFloorDiv) || x.is(kFloorMod)) return EmitFloorDivision(x, left, right);
    if (!wraps) return EmitInteger(x, left, right);
    if (function_->saturates && !as_i32) {
      if (x.is(kAdd)) return b_.CreateBinaryIntrinsic(intrinsic::sadd_sat, left, right);
      return b_.CreateIntrinsic(intrinsic::smul_fix_sat, {left->getType()},
                                {left, right, b_.getInt32(0)});
    }
    // An index that came from data can be anything until its check has passed.
    const bool no_overflow = !as_i32 && !x.has_loads();
    return x.is(kAdd) ? b_.CreateAdd(left, right, "", false, no_overflow)
                      : b_.CreateMul(left, right, "", false, no_overflow);
  };
  if (x.is(kSelect)) {
    llvm::Value* if_true = Broadcast(operands[1], x.lanes());
    return b_.CreateSelect(operands[0], if_true, Broadcast(operands[2], x.lanes()));
  }
  if (wraps) {
    std::ranges::stable_partition(operands, [](auto* v) { return !v->getType()->isVectorTy(); });
  }
  return std::accumulate(operands.begin() + 1, operands.end(), operands[0], combine);
}

llvm::Value* Emitter::EmitFloorDivision(const Expr& x, llvm::Value* dividend,
                                        llvm::Value* divisor) {
  const int64_t constant = x.operand(1).AsInt().value_or(0);
  if (constant > 0 && std::has_single_bit<uint64_t>(constant)) {
    return x.is(kFloorMod) ? b_.CreateAnd(dividend, constant - 1)
                           : b_.CreateAShr(dividend, std::countr_zero<uint64_t>(constant));
  }
  llvm::Type* type = dividend->getType();
  if (constant <= 0) {
    divisor = b_.CreateBinaryIntrinsic(intrinsic::smax, divisor, ConstantInt::get(type, 1));
  }
  if (x.operand(0).bounds().lower >= 0) {
    return x.is(kFloorMod) ? b_.CreateURem(dividend, divisor) : b_.CreateUDiv(dividend, divisor);
  }
  // For a negative a, floor(a / b) is ~(~a / b).
  llvm::Value* sign = b_.CreateAShr(dividend, type->getScalarSizeInBits() - 1);
  llvm::Value* quotient = b_.CreateXor(b_.CreateUDiv(b_.CreateXor(dividend, sign), divisor), sign);
  return x.is(kFloorMod) ? b_.CreateSub(dividend, b_.CreateMul(quotient, divisor)) : quotient;
}

llvm::Value* Emitter::CompareIndices(llvm::CmpInst::Predicate predicate, const Expr& left,
                                     const Expr& right) {
  const int lanes = std::max(left.lanes(), right.lanes());
  const auto compare = [&](llvm::Value* first, llvm::Value* second) {
    first = Broadcast(first, lanes);
    return b_.CreateICmp(predicate, first, Broadcast(second, lanes));
  };
  if (lanes > 1) {
    // In a tail mask such as `16 * i + lane < n`, only the lane varies. Clamping the rest to just
    // beyond its range changes no result, and leaves a comparison of 32-bit lanes.
    const SplitSum difference(left - right);
    if (FitsI32(difference.varying)) {
      const Bounds range = difference.varying.bounds();
      llvm::Value* varying = EmitI32(difference.varying);
      return compare(varying,
                     EmitI32(Clamp(-difference.uniform, range.lower - 1, range.upper + 1)));
    }
  }
  const bool as_i32 = spec_.is_gpu && FitsI32(left) && FitsI32(right);
  llvm::Value* first = as_i32 ? EmitI32(left) : Emit(left);
  return compare(first, as_i32 ? EmitI32(right) : Emit(right));
}

llvm::Value* Emitter::BaseOf(const Value& buffer) {
  const auto base = buffers_.find(buffer);
  if (base == buffers_.end()) {
    InternalError(function_->name, " uses the undefined buffer '", buffer.label(), "'");
  }
  return base->second;
}

// The constant term comes last, so that neighbouring accesses share the rest and differ only in an
// instruction's immediate.
llvm::Value* Emitter::PointerTo(const Value& buffer, const Expr& offset) {
  int64_t constant = 0;
  for (const Expr& term : Terms(offset)) constant += term.AsInt().value_or(0);
  const Expr rest = offset - constant;
  llvm::Type* element = MemoryType(buffer.dtype());
  llvm::Value* pointer =
      b_.CreateGEP(element, BaseOf(buffer), PrefersI32(rest) ? EmitI32(rest) : Emit(rest));
  return constant == 0 ? pointer : b_.CreateGEP(element, pointer, b_.getInt64(constant));
}

Emitter::Access Emitter::Locate(const Value& buffer, const Expr& offset, const Expr& mask,
                                int lanes) {
  const int element_bytes = ByteWidth(buffer.dtype());
  Access access{.buffer = buffer, .lanes = lanes, .alignment = element_bytes};
  std::vector<Expr> conjuncts;
  CollectConjuncts(mask, conjuncts);
  for (const Expr& conjunct : conjuncts) {
    llvm::Value*& all = conjunct.lanes() == 1 ? access.scalar_mask : access.vector_mask;
    all = all == nullptr ? Emit(conjunct) : b_.CreateAnd(all, Emit(conjunct));
  }

  const std::optional<Linear> linear =
      offset.lanes() == 1 ? Linear{offset, lanes == 1 ? 1 : 0} : AsLinear(offset, Lane(lanes));
  if (linear && linear->base.lanes() == 1 && linear->stride.lanes() == 1) {
    access.pointer = PointerTo(buffer, linear->base);
    access.stride = linear->stride.AsInt();
    if (!access.stride) access.runtime_stride = Emit(linear->stride);
    if (access.stride != 1) return access;
    const int limit = std::min(spec_.buffer_alignment, lanes * element_bytes);
    while (2 * access.alignment <= limit &&
           ExactQuotient(linear->base, 2 * access.alignment / element_bytes)) {
      access.alignment *= 2;
    }
    return access;
  }
  // A gather. The lanes that it reads lie inside the buffer, which bounds their offsets too.
  const SplitSum sum(offset);
  const bool whole_fits = !FitsI32(sum.varying) && FitsI32(buffer.size());
  access.pointer = PointerTo(buffer, whole_fits ? Expr(0) : sum.uniform);
  const Expr& offsets = whole_fits ? offset : sum.varying;
  access.offsets = whole_fits || FitsI32(offsets) ? EmitI32(offsets) : Emit(offsets);
  // Such as those of a reflection or a repetition, which jump only now and then.
  access.is_often_contiguous = !sum.varying.has_loads();
  return access;
}

}  // namespace weft::codegen
