// The emitter's arithmetic, which must agree with Evaluate and Scalar::To.

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "base/error.h"
#include "base/scalar.h"
#include "codegen_llvm/emitter.h"
#include "codegen_llvm/math.h"
#include "codegen_llvm/narrow_floats.h"
#include "ir/traverse.h"

namespace weft::codegen {
namespace {

using enum ExprKind;
using llvm::CmpInst;
using llvm::ConstantFP;
using llvm::ConstantInt;
namespace intrinsic = llvm::Intrinsic;

bool IsNarrowFloat(DType type) { return IsFloat(type) && BitWidth(type) < 32; }

bool IsNumber(llvm::Value* value) {
  auto* constant = llvm::dyn_cast<llvm::Constant>(value);
  return constant != nullptr && !constant->isNaN();
}

// Whether `x` is a whole number, perhaps less a zero point, as in a dequantization.
bool IsLevel(const Expr& x) {
  return x.is(kSub) ? IsLevel(x.operand(0)) : x.is(kCast) && IsInteger(x.operand(0).type());
}

}  // namespace

llvm::Type* Emitter::TypeOf(DType type, int lanes) {
  llvm::Type* element = b_.getIntNTy(type == DType::kBool ? 1 : 8 * ByteWidth(type));
  if (type == DType::kF32) element = b_.getFloatTy();
  if (type == DType::kF64) element = b_.getDoubleTy();
  return lanes == 1 ? element : llvm::FixedVectorType::get(element, lanes);
}

llvm::Value* Emitter::Broadcast(llvm::Value* value, int lanes) {
  return lanes == 1 || value->getType()->isVectorTy() ? value : b_.CreateVectorSplat(lanes, value);
}

llvm::Value* Emitter::AnyLane(llvm::Value* mask) {
  return mask->getType()->isVectorTy() ? b_.CreateOrReduce(mask) : mask;
}

Expr Emitter::Wrap(llvm::Value* value, DType type, int lanes) {
  const Expr name = Local(absl::StrCat("$value", memo_.size()), type, lanes);
  memo_[name] = value;
  return name;
}

llvm::Value* Emitter::Emit(const Expr& x) {
  if (const auto known = memo_.find(x); known != memo_.end()) return known->second;
  llvm::Value* value = EmitNode(x);
  return memo_[x] = value;
}

// If the roots call inline math or quantize, emits one step of each in turn, so that their
// latencies overlap. Gives the expressions under which their values are then known.
std::vector<Expr> Emitter::EmitInTurns(std::vector<Expr> roots) {
  if (spec_.is_gpu || roots.size() < 2 || roots.size() > kInterleavedChains) return roots;
  bool has_math = false;
  const ExprMapper expand = BottomUp([&](const Expr& x) {
    has_math |= x.is(kBitcast);
    const auto expansion = x.kind() >= kExp ? ExpandMath(x) : std::nullopt;
    if (!expansion || !Proves(!expansion->out_of_range)) return x;
    has_math = true;
    return expansion->value;
  });
  std::ranges::transform(roots, roots.begin(), expand);
  if (!has_math) return roots;
  std::vector<std::vector<Expr>> chains;
  size_t longest = 0;
  for (const Expr& root : roots) {
    std::vector<Expr>& chain = chains.emplace_back(Subexpressions({&root, 1}));
    std::erase_if(chain, [](const Expr& x) { return x.lanes() == 1 || !IsFloat(x.type()); });
    longest = std::max(longest, chain.size());
  }
  for (size_t step = 0; step < longest; ++step) {
    for (const std::vector<Expr>& chain : chains) {
      if (step < chain.size()) Emit(chain[step]);
    }
  }
  return roots;
}

llvm::Value* Emitter::EmitNode(const Expr& x) {
  const int lanes = x.lanes();
  switch (x.kind()) {
    case kConstant:
      return b_.CreateBitCast(
          b_.getIntN(TypeOf(x.type())->getScalarSizeInBits(), x.constant().bits()),
          TypeOf(x.type()));
    case kSymbol:
    case kVar:
      return EmitVariable(x);
    case kLoad:
      return EmitLoad(x);
    case kCheck:
      return EmitCheck(x);
    case kIntrinsic: {
      Values arguments;
      for (const Expr& operand : x.operands()) arguments.push_back(Emit(operand));
      return EmitIntrinsic(x.name(), arguments, {TypeOf(x.type(), lanes)})[0];
    }
    case kShuffle: {
      if (lanes == 1) return Emit(x.operand(0));
      std::vector<int> sources(lanes);
      for (int i = 0; i < lanes; ++i) sources[i] = i ^ static_cast<int>(*x.operand(1).AsInt());
      return b_.CreateShuffleVector(Emit(x.operand(0)), sources);
    }
    case kFirstLane:
      if (x.operand(0).lanes() == 1) return Emit(x.operand(0));
      return b_.CreateExtractElement(Emit(x.operand(0)), uint64_t{0});
    case kCast: {
      const Expr& from = x.operand(0);
      if (from.type() == DType::kIndex && PrefersI32(from)) {
        return Convert(EmitI32(from), DType::kI32, x.type(), lanes);
      }
      return Convert(Emit(from), from.type(), x.type(), lanes);
    }
    case kBitcast:
      return b_.CreateBitCast(Emit(x.operand(0)), TypeOf(x.type(), lanes));
    case kEq:
    case kLt:
    case kLe:
      return EmitComparison(x);
    default:
      break;
  }
  if (x.type() == DType::kIndex) {
    if (llvm::Value* value = EmitIndex(x, PrefersI32(x))) {
      return b_.CreateSExt(value, TypeOf(DType::kIndex, lanes));
    }
  }
  Values operands;
  for (const Expr& operand : x.operands()) operands.push_back(Emit(operand, lanes));
  if (x.is(kSelect)) return b_.CreateSelect(Emit(x.operand(0)), operands[1], operands[2]);
  if (IsFloat(x.type())) return EmitFloat(x, operands);
  return EmitInteger(x, operands.front(), operands.back());
}

llvm::Value* Emitter::EmitVariable(const Expr& x) {
  const auto slot = variables_.find(x);
  if (slot == variables_.end()) InternalError(function_->name, " reads ", x, " before setting it");
  return b_.CreateLoad(slot->second->getAllocatedType(), slot->second);
}

llvm::Value* Emitter::EmitCheck(const Expr& check) {
  const auto message = std::ranges::find(function_->checks, check.name());
  if (message == function_->checks.end() || launch_.error == nullptr) {
    InternalError(function_->name, " does not list the check: ", check.name());
  }
  const int lanes = check.lanes();
  llvm::Value* ok = Emit(check.operand(0), lanes);
  llvm::Value* culprit = Emit(check.operand(1));
  llvm::Value* failed = b_.CreateNot(ok);
  const auto report = [&] {
    if (culprit->getType()->isVectorTy()) {
      llvm::Value* lane = b_.CreateBinaryIntrinsic(
          intrinsic::cttz, b_.CreateBitCast(failed, b_.getIntNTy(lanes)), b_.getTrue());
      culprit = b_.CreateExtractElement(culprit, lane);
    }
    llvm::Value* number = b_.getInt64(message - function_->checks.begin() + 1);
    // Only the first failure is kept, so that the message and the culprit belong together.
    constexpr auto kRelaxed = llvm::AtomicOrdering::Monotonic;
    llvm::Value* exchange = b_.CreateAtomicCmpXchg(launch_.error, b_.getInt64(0), number,
                                                   llvm::Align(8), kRelaxed, kRelaxed);
    return Branch(b_.CreateExtractValue(exchange, 1), [&] {
      b_.CreateStore(Convert(culprit, check.operand(1).type(), DType::kI64, 1),
                     b_.CreateConstGEP1_64(b_.getInt64Ty(), launch_.error, 1));
      return nullptr;
    });
  };
  Branch(AnyLane(failed), report, nullptr, /*unlikely=*/true);
  return ok;
}

llvm::Value* Emitter::EmitComparison(const Expr& x) {
  const DType type = x.operand(0).type();
  const auto pick = [&](auto equal, auto less, auto at_most) {
    return x.is(kEq) ? equal : x.is(kLt) ? less : at_most;
  };
  const CmpInst::Predicate predicate =
      IsFloat(type)    ? pick(CmpInst::FCMP_OEQ, CmpInst::FCMP_OLT, CmpInst::FCMP_OLE)
      : IsSigned(type) ? pick(CmpInst::ICMP_EQ, CmpInst::ICMP_SLT, CmpInst::ICMP_SLE)
                       : pick(CmpInst::ICMP_EQ, CmpInst::ICMP_ULT, CmpInst::ICMP_ULE);
  if (type == DType::kIndex) return CompareIndices(predicate, x.operand(0), x.operand(1));
  llvm::Value* left = Emit(x.operand(0), x.lanes());
  return b_.CreateCmp(predicate, left, Emit(x.operand(1), x.lanes()));
}

llvm::Value* Emitter::EmitInteger(const Expr& x, llvm::Value* left, llvm::Value* right) {
  const bool is_signed = IsSigned(x.type());
  const auto number = [&](int64_t n) { return ConstantInt::getSigned(left->getType(), n); };
  switch (x.kind()) {
    case kAdd:
      return b_.CreateAdd(left, right);
    case kSub:
      return b_.CreateSub(left, right);
    case kMul:
      return b_.CreateMul(left, right);
    case kDiv:
    case kRem: {
      // The divisors that could trap, 0 and -1, become 1. The quotient is then the dividend times
      // the divisor, and the remainder is 0.
      llvm::Value* special = b_.CreateIsNull(right);
      if (is_signed) special = b_.CreateOr(special, b_.CreateICmpEQ(right, number(-1)));
      llvm::Value* divisor = b_.CreateSelect(special, ConstantInt::get(left->getType(), 1), right);
      if (x.is(kRem))
        return is_signed ? b_.CreateSRem(left, divisor) : b_.CreateURem(left, divisor);
      llvm::Value* quotient =
          is_signed ? b_.CreateSDiv(left, divisor) : b_.CreateUDiv(left, divisor);
      return b_.CreateSelect(special, b_.CreateMul(left, right), quotient);
    }
    case kMin:
      return b_.CreateBinaryIntrinsic(is_signed ? intrinsic::smin : intrinsic::umin, left, right);
    case kMax:
      return b_.CreateBinaryIntrinsic(is_signed ? intrinsic::smax : intrinsic::umax, left, right);
    case kNot:
      return b_.CreateNot(left);
    case kAnd:
      return b_.CreateAnd(left, right);
    case kOr:
      return b_.CreateOr(left, right);
    case kXor:
      return b_.CreateXor(left, right);
    case kShiftLeft:
    case kShiftRight: {
      llvm::Value* last_bit = number(BitWidth(x.type()) - 1);
      if (x.is(kShiftRight) && is_signed) {
        return b_.CreateAShr(left, b_.CreateBinaryIntrinsic(intrinsic::umin, right, last_bit));
      }
      llvm::Value* shifted =
          x.is(kShiftLeft) ? b_.CreateShl(left, right) : b_.CreateLShr(left, right);
      return b_.CreateSelect(b_.CreateICmpULE(right, last_bit), shifted, number(0));
    }
    case kNeg:
      return b_.CreateNeg(left);
    case kAbs:
      return is_signed ? b_.CreateBinaryIntrinsic(intrinsic::abs, left, b_.getFalse()) : left;
    default:
      InternalError("cannot emit ", Name(x.kind()), " of ", x.type());
  }
}

llvm::Value* Emitter::EmitFloat(const Expr& x, const Values& operands) {
  llvm::Value* left = operands.front();
  llvm::Value* right = operands.back();
  const auto call = [&](intrinsic::ID id) {
    return b_.CreateIntrinsic(id, {left->getType()}, operands);
  };
  switch (x.kind()) {
    case kAdd:
      return b_.CreateFAdd(left, right);
    case kSub:
      return b_.CreateFSub(left, right);
    case kMul:
      // A dequantization is never fused with a sum, so that it rounds alike on every processor.
      return IsLevel(x.operand(0)) ? b_.CreateFMulFMF(left, right, llvm::FastMathFlags())
                                   : b_.CreateFMul(left, right);
    case kDiv:
      return b_.CreateFDiv(left, right);
    case kMin:
    case kMax:
      return EmitFloatMinMax(x.is(kMax), left, right);
    case kFma:
      return call(spec_.has_fma ? intrinsic::fma : intrinsic::fmuladd);
    case kNeg:
      return b_.CreateFNeg(left);
    case kAbs:
      return call(intrinsic::fabs);
    case kSqrt:
      return call(intrinsic::sqrt);
    case kFloor:
      return call(intrinsic::floor);
    case kCeil:
      return call(intrinsic::ceil);
    case kRound:
      return call(intrinsic::rint);
    default:
      break;
  }
  const std::optional<InlineMath> expansion = ExpandMath(x);
  if (!expansion) return CallMathLibrary(x, operands);
  llvm::Value* value = Emit(expansion->value);
  if (Proves(!expansion->out_of_range)) return value;
  // Lanes in range keep their value, which must not depend on their neighbours.
  llvm::Value* out_of_range = Emit(expansion->out_of_range);
  return Branch(
      AnyLane(out_of_range),
      [&] { return b_.CreateSelect(out_of_range, CallMathLibrary(x, operands), value); },
      [&] { return value; }, /*unlikely=*/true);
}

// On x86 a comparison with its select is one instruction, which gives its second operand if either
// is NaN. So only the first needs a test, and a constant needs none.
llvm::Value* Emitter::EmitFloatMinMax(bool is_max, llvm::Value* left, llvm::Value* right) {
  if (spec_.has_nan_propagating_max &&
      (!spec_.is_gpu || left->getType()->getScalarType()->isFloatTy())) {
    return b_.CreateBinaryIntrinsic(is_max ? intrinsic::maximum : intrinsic::minimum, left, right);
  }
  if (IsNumber(right)) std::swap(left, right);
  llvm::Value* result = b_.CreateSelect(
      b_.CreateFCmp(is_max ? CmpInst::FCMP_OGT : CmpInst::FCMP_OLT, left, right), left, right);
  return IsNumber(left) ? result : b_.CreateSelect(b_.CreateFCmpUNO(left, left), left, result);
}

llvm::Value* Emitter::CallMathLibrary(const Expr& x, const Values& operands) {
  llvm::Type* element = TypeOf(x.type());
  const std::string name =
      absl::StrCat(x.is(kRem) ? "fmod" : Name(x.kind()), x.type() == DType::kF32 ? "f" : "");
  const llvm::FunctionCallee function = module_.getOrInsertFunction(
      MathSymbol(name),
      llvm::FunctionType::get(element, std::vector(operands.size(), element), false));
  const auto call = [&](const Values& arguments) {
    llvm::CallInst* result = b_.CreateCall(function, arguments);
    result->setDoesNotAccessMemory();
    result->setDoesNotThrow();
    return result;
  };
  if (x.lanes() == 1) return call(operands);
  llvm::Value* result = llvm::PoisonValue::get(operands[0]->getType());
  for (int lane = 0; lane < x.lanes(); ++lane) {
    Values arguments;
    for (llvm::Value* operand : operands)
      arguments.push_back(b_.CreateExtractElement(operand, lane));
    result = b_.CreateInsertElement(result, call(arguments), lane);
  }
  return result;
}

// LLVM's own saturating conversion goes lane by lane on x86.
llvm::Value* Emitter::FloatToInteger(llvm::Value* value, DType to, int lanes) {
  llvm::Type* type = TypeOf(to, lanes);
  const double limit = std::ldexp(1, BitWidth(to) - IsSigned(to));
  const auto bound = [&](Scalar extreme) { return ConstantInt::get(type, extreme.bits()); };
  llvm::Value* result = IsSigned(to) ? b_.CreateFPToSI(value, type) : b_.CreateFPToUI(value, type);
  result = b_.CreateSelect(b_.CreateFCmpOGE(value, ConstantFP::get(value->getType(), limit)),
                           bound(Scalar::Highest(to)), result);
  result = b_.CreateSelect(
      b_.CreateFCmpOLE(value, ConstantFP::get(value->getType(), IsSigned(to) ? -limit : 0)),
      bound(Scalar::Lowest(to)), result);
  return b_.CreateSelect(b_.CreateFCmpUNO(value, value), ConstantInt::get(type, 0), result);
}

llvm::Value* Emitter::Convert(llvm::Value* value, DType from, DType to, int lanes) {
  if (from == to) return value;
  llvm::Type* type = TypeOf(to, lanes);
  llvm::Type* half = type->getWithNewType(b_.getHalfTy());
  if (IsNarrowFloat(from)) {
    if (from == DType::kF16 && spec_.has_f16_conversions) {
      value = b_.CreateFPExt(b_.CreateBitCast(value, half), TypeOf(DType::kF32, lanes));
    } else {
      llvm::Value* bits = b_.CreateZExt(value, TypeOf(DType::kU32, lanes));
      value = Emit(DecodeFloat(from, Wrap(bits, DType::kU32, lanes)));
    }
    return Convert(value, DType::kF32, to, lanes);
  }
  if (IsNarrowFloat(to)) {
    value = Convert(value, from, DType::kF32, lanes);
    if (to == DType::kF16 && spec_.has_f16_conversions) {
      // Otherwise LLVM could narrow the steps that led here, into calls to its runtime library.
      value = b_.CreateArithmeticFence(value, value->getType());
      return b_.CreateBitCast(b_.CreateFPTrunc(value, half), type);
    }
    return b_.CreateTrunc(Emit(EncodeFloat(to, Wrap(value, DType::kF32, lanes))), type);
  }
  if (to == DType::kBool) {
    if (!IsFloat(from)) return b_.CreateIsNotNull(value);
    return b_.CreateFCmpUNE(value, ConstantFP::get(value->getType(), 0));
  }
  if (IsFloat(to)) {
    if (IsFloat(from)) return b_.CreateFPCast(value, type);
    return IsSigned(from) ? b_.CreateSIToFP(value, type) : b_.CreateUIToFP(value, type);
  }
  if (IsFloat(from)) {
    const DType wide = BitWidth(to) < 32 ? DType::kI32 : to;
    return Convert(FloatToInteger(value, wide, lanes), wide, to, lanes);
  }
  value = b_.CreateIntCast(value, type, IsSigned(from));
  const int spare_bits = 8 - BitWidth(to);
  if (spare_bits <= 0) return value;
  value = b_.CreateShl(value, spare_bits);
  return IsSigned(to) ? b_.CreateAShr(value, spare_bits) : b_.CreateLShr(value, spare_bits);
}

}  // namespace weft::codegen
