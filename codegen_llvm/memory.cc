// The emitter's loads and stores, by the distance between their lanes.

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "codegen_llvm/emitter.h"
#include "ir/traverse.h"
#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/InlineAsm.h"

namespace weft::codegen {
namespace {

// Up to here, loading the elements between the lanes as well is cheaper than a gather.
constexpr int64_t kMaxDenseStride = 4;

// What a masked-off load reads instead, if it is no longer.
constexpr int kZeroBytes = 256;

llvm::Constant* Zeros(llvm::Module& module, unsigned address_space) {
  llvm::Type* type = llvm::ArrayType::get(llvm::Type::getInt8Ty(module.getContext()), kZeroBytes);
  return module.getOrInsertGlobal("zeros", type, [&] {
    auto* zeros = new llvm::GlobalVariable(module, type, /*isConstant=*/true,
                                           llvm::GlobalValue::PrivateLinkage,
                                           llvm::Constant::getNullValue(type), "zeros", nullptr,
                                           llvm::GlobalValue::NotThreadLocal, address_space);
    zeros->setAlignment(llvm::Align(64));
    return zeros;
  });
}

// Where LLVM 22's AVX back end finds that one register of a wider load is always off, it can load
// that register whole. So Weft splits such loads, and passes each mask through empty assembly.
llvm::Value* Opaque(llvm::IRBuilderBase& b, llvm::Value* mask, int element_bytes) {
  auto* type = llvm::VectorType::get(b.getIntNTy(8 * element_bytes),
                                     llvm::cast<llvm::VectorType>(mask->getType()));
  const bool fills_register = type->getPrimitiveSizeInBits() % 128 == 0;
  if (llvm::isa<llvm::Constant>(mask) || element_bytes < 4 || !fills_register) return mask;
  auto* nothing = llvm::InlineAsm::get(llvm::FunctionType::get(type, {type}, /*isVarArg=*/false),
                                       "", "=x,0", /*hasSideEffects=*/false);
  llvm::CallInst* copy = b.CreateCall(nothing, {b.CreateSExt(mask, type)});
  // It may then leave a loop.
  copy->setDoesNotAccessMemory();
  copy->setDoesNotThrow();
  copy->addFnAttr(llvm::Attribute::WillReturn);
  return b.CreateIsNeg(copy);
}

}  // namespace

llvm::Type* Emitter::MemoryType(DType type, int lanes) {
  return TypeOf(type == DType::kBool ? DType::kU8 : type, lanes);
}

llvm::Value* Emitter::LaneMask(const Access& access) {
  llvm::Value* scalar = access.scalar_mask != nullptr ? access.scalar_mask : b_.getTrue();
  llvm::Value* mask = Broadcast(scalar, access.lanes);
  return access.vector_mask != nullptr ? b_.CreateAnd(mask, access.vector_mask) : mask;
}

llvm::Value* Emitter::LaneOffsets(const Access& access) {
  if (access.offsets != nullptr) return access.offsets;
  const bool fits = access.stride &&
                    std::abs(*access.stride) < std::numeric_limits<int32_t>::max() / access.lanes;
  llvm::Type* type = TypeOf(fits ? DType::kI32 : DType::kI64, access.lanes);
  llvm::Value* stride = access.stride ? llvm::ConstantInt::getSigned(type, *access.stride)
                                      : Broadcast(access.runtime_stride, access.lanes);
  return b_.CreateMul(b_.CreateStepVector(type), stride);
}

llvm::Value* Emitter::LanePointers(const Access& access) {
  return b_.CreateGEP(MemoryType(access.buffer.dtype()), access.pointer, LaneOffsets(access));
}

// A GPU has no masked vectors and no gathers.
bool Emitter::GoesByLane(const Access& access) const {
  return spec_.is_gpu && (access.vector_mask != nullptr || access.stride != 1);
}

Emitter::Access Emitter::Reversed(Access access) {
  access.stride = 1;
  access.pointer = b_.CreateGEP(MemoryType(access.buffer.dtype()), access.pointer,
                                b_.getInt64(1 - access.lanes));
  if (access.vector_mask != nullptr)
    access.vector_mask = b_.CreateVectorReverse(access.vector_mask);
  return access;
}

std::vector<Emitter::Access> Emitter::EachLane(const Access& access) {
  llvm::Value* offsets = LaneOffsets(access);
  llvm::Value* mask = LaneMask(access);
  std::vector<Access> lanes;
  for (int lane = 0; lane < access.lanes; ++lane) {
    llvm::Value* pointer = b_.CreateGEP(MemoryType(access.buffer.dtype()), access.pointer,
                                        b_.CreateExtractElement(offsets, lane));
    lanes.push_back({.buffer = access.buffer,
                     .pointer = pointer,
                     .stride = 1,
                     .alignment = ByteWidth(access.buffer.dtype()),
                     .scalar_mask = b_.CreateExtractElement(mask, lane)});
  }
  return lanes;
}

void Emitter::Observe(const Access& access, bool is_store) {
  if (!spec_.observes_accesses) return;
  ObserveAccess(access.pointer, access.lanes * ByteWidth(access.buffer.dtype()), access.alignment,
                access.scalar_mask != nullptr ? access.scalar_mask : b_.getTrue(), is_store);
}

llvm::Value* Emitter::EmitLoad(const Expr& load) {
  const Access access = Locate(load.buffer(), FlatOffset(load), load.mask(), load.lanes());

  llvm::Value* value = Load(access);
  return load.type() == DType::kBool ? b_.CreateIsNotNull(value) : value;
}

llvm::Value* Emitter::LoadContiguous(const Access& access) {
  llvm::Type* type = MemoryType(access.buffer.dtype(), access.lanes);
  llvm::Value* zero = llvm::Constant::getNullValue(type);
  const llvm::Align alignment(access.alignment);
  if (access.vector_mask != nullptr) {
    const int element_bytes = ByteWidth(access.buffer.dtype());
    const int step = spec_.vector_bytes / element_bytes;
    llvm::Value* mask = LaneMask(access);
    if (!spec_.has_masked_loads || access.lanes <= step) {
      return b_.CreateMaskedLoad(type, access.pointer, alignment, mask, zero);
    }
    std::vector<llvm::Value*> parts;
    for (int first = 0; first < access.lanes; first += step) {
      const int lanes = std::min(step, access.lanes - first);
      llvm::Type* part = llvm::FixedVectorType::get(type->getScalarType(), lanes);
      llvm::Value* part_mask =
          b_.CreateShuffleVector(mask, llvm::createSequentialMask(first, lanes, 0));
      if (spec_.vector_bytes == 32) part_mask = Opaque(b_, part_mask, element_bytes);
      parts.push_back(b_.CreateMaskedLoad(
          part, b_.CreateConstGEP1_64(type->getScalarType(), access.pointer, first),
          llvm::commonAlignment(alignment, spec_.vector_bytes), part_mask,
          llvm::Constant::getNullValue(part)));
    }
    return llvm::concatenateVectors(b_, parts);
  }
  Observe(access, /*is_store=*/false);
  const auto load = [&](llvm::Value* from) { return b_.CreateAlignedLoad(type, from, alignment); };
  if (access.scalar_mask == nullptr) return load(access.pointer);
  if (access.pointer->getType() == GlobalPointer() &&
      access.lanes * ByteWidth(access.buffer.dtype()) <= kZeroBytes) {
    return load(b_.CreateSelect(access.scalar_mask, access.pointer,
                                Zeros(module_, GlobalPointer()->getAddressSpace())));
  }
  return Branch(access.scalar_mask, [&] { return load(access.pointer); }, [&] { return zero; });
}

llvm::Value* Emitter::Load(const Access& access) {
  const int lanes = access.lanes;
  const int element_bytes = ByteWidth(access.buffer.dtype());
  llvm::Type* type = MemoryType(access.buffer.dtype(), lanes);
  llvm::Value* zero = llvm::Constant::getNullValue(type);
  const auto gather = [&] {
    return b_.CreateMaskedGather(type, LanePointers(access), llvm::Align(element_bytes),
                                 LaneMask(access), zero);
  };
  Access simpler = access;
  simpler.stride = 1;
  simpler.runtime_stride = nullptr;

  if (GoesByLane(access) && access.stride != 0) {
    llvm::Value* result = zero;
    for (const auto [lane, one] : llvm::enumerate(EachLane(access))) {
      result = b_.CreateInsertElement(result, LoadContiguous(one), lane);
    }
    return result;
  }
  if (access.runtime_stride != nullptr) {
    // Usually a broadcast between two unknown sizes.
    const auto try_stride = [&](int stride, llvm::function_ref<llvm::Value*()> otherwise) {
      simpler.stride = stride;
      return Branch(
          b_.CreateICmpEQ(access.runtime_stride, b_.getInt64(stride)),
          [&] { return Load(simpler); }, otherwise);
    };
    return try_stride(1, [&] { return try_stride(0, gather); });
  }
  if (!access.stride) {
    if (!access.is_often_contiguous) return gather();
    llvm::Value* first = b_.CreateExtractElement(access.offsets, uint64_t{0});
    llvm::Value* run =
        b_.CreateAdd(Broadcast(first, lanes), b_.CreateStepVector(access.offsets->getType()));
    simpler.pointer = b_.CreateGEP(MemoryType(access.buffer.dtype()), access.pointer, first);
    return Branch(AnyLane(b_.CreateICmpNE(access.offsets, run)), gather,
                  [&] { return LoadContiguous(simpler); });
  }
  const int64_t stride = *access.stride;
  if (stride == 1) return LoadContiguous(access);
  if (stride == -1) return b_.CreateVectorReverse(LoadContiguous(Reversed(access)));
  if (stride == 0) {
    simpler.lanes = 1;
    if (access.vector_mask == nullptr) return Broadcast(LoadContiguous(simpler), lanes);
    llvm::Value* mask = LaneMask(access);
    simpler.scalar_mask = AnyLane(mask);
    simpler.vector_mask = nullptr;
    return b_.CreateSelect(mask, Broadcast(LoadContiguous(simpler), lanes), zero);
  }
  if (stride < 0 || stride > kMaxDenseStride || !spec_.has_masked_loads || element_bytes < 4) {
    return gather();
  }
  simpler.lanes = lanes * static_cast<int>(stride);
  std::vector<int> spread(simpler.lanes, lanes);
  for (int lane = 0; lane < lanes; ++lane) spread[lane * stride] = lane;
  llvm::Value* mask = LaneMask(access);
  simpler.scalar_mask = nullptr;
  simpler.vector_mask =
      b_.CreateShuffleVector(mask, llvm::Constant::getNullValue(mask->getType()), spread);
  return b_.CreateShuffleVector(LoadContiguous(simpler), llvm::createStrideMask(0, stride, lanes));
}

void Emitter::EmitStores(const std::vector<Store>& stores) {
  std::vector<std::pair<Access, llvm::Value*>> writes;
  std::vector<Expr> values;
  for (const Store& store : stores) values.push_back(Cast(store.buffer.dtype(), store.value));
  values = EmitInTurns(std::move(values));
  for (const Store& store : stores) {
    const Expr offset = FlatOffset(store.buffer.shape(), store.indices);
    const int lanes = std::max({offset.lanes(), store.value.lanes(), store.mask.lanes()});
    llvm::Value* value = Emit(values[writes.size()], lanes);
    if (store.buffer.dtype() == DType::kBool)
      value = b_.CreateZExt(value, TypeOf(DType::kU8, lanes));
    writes.emplace_back(Locate(store.buffer, offset, store.mask, lanes), value);
  }
  for (const auto& [access, value] : writes) {
    StoreTo(access, value);
  }
}

void Emitter::StoreTo(const Access& access, llvm::Value* value) {
  const llvm::Align alignment(access.alignment);
  Access simpler = access;
  const auto store_simpler = [&] {
    StoreTo(simpler, value);
    return nullptr;
  };
  const auto scatter = [&] {
    b_.CreateMaskedScatter(value, LanePointers(access), alignment, LaneMask(access));
    return nullptr;
  };
  if (access.scalar_mask != nullptr) {
    simpler.scalar_mask = nullptr;
    Branch(access.scalar_mask, store_simpler);
  } else if (GoesByLane(access)) {
    for (const auto [lane, one] : llvm::enumerate(EachLane(access))) {
      StoreTo(one, b_.CreateExtractElement(value, lane));
    }
  } else if (access.runtime_stride != nullptr) {
    simpler.stride = 1;
    simpler.runtime_stride = nullptr;
    Branch(b_.CreateICmpEQ(access.runtime_stride, b_.getInt64(1)), store_simpler, scatter);
  } else if (access.stride == -1) {
    llvm::Value* reversed = b_.CreateVectorReverse(value);
    StoreTo(Reversed(access), reversed);
  } else if (access.stride != 1) {
    scatter();
  } else if (access.vector_mask != nullptr) {
    b_.CreateMaskedStore(value, access.pointer, alignment, access.vector_mask);
  } else {
    Observe(access, /*is_store=*/true);
    b_.CreateAlignedStore(value, access.pointer, alignment);
  }
}

}  // namespace weft::codegen
