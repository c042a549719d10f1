#include "codegen_cuda/block_program.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "codegen_cuda/intrinsics.h"
#include "ir/algebra.h"
#include "ir/axes.h"
#include "ir/kernel.h"

namespace weft::cuda {
namespace {

constexpr int64_t kCacheLineBytes = 128;
constexpr int64_t kMostPrefetchedBytes = int64_t{16} << 20;

// At batch 1 a kernel would spend most of its time on a chain of misses for its weights. So the
// grid first requests them all, which it can do while the previous kernel finishes.
Block PrefetchWeights(const Block& body, const Expr& thread_in_grid, const Expr& grid_threads) {
  std::vector<Value> seen;
  Block block;
  for (const Expr& load : Collect(ExprsOf(body), ExprKind::kLoad)) {
    const Value& buffer = load.buffer();
    const bool is_table = FlatOffset(load).has_loads();
    if (buffer.constant() == nullptr || is_table || std::ranges::count(seen, buffer) > 0) continue;
    seen.push_back(buffer);
    const int64_t bytes = buffer.constant()->byte_size();
    if (bytes > kMostPrefetchedBytes) continue;
    const Expr line = Local("line", DType::kIndex);
    block.push_back(Assign(line, thread_in_grid));
    block.push_back(While(line < CeilDiv(bytes, kCacheLineBytes),
                          {Prefetch({buffer, line * (kCacheLineBytes / ByteWidth(buffer.dtype()))}),
                           Assign(line, line + grid_threads)}));
  }
  return block;
}

bool OnlyReadsWeights(const Stmt& stmt) {
  const Block block = {stmt};
  bool writes = false;
  Walk(block,
       [&](const Stmt& inner) { writes |= !inner.stores.empty() || !inner.addresses.empty(); });
  return !writes &&
         std::ranges::all_of(Collect(ExprsOf(block), ExprKind::kLoad),
                             [](const Expr& load) { return load.buffer().constant() != nullptr; });
}

}  // namespace

BlockProgram::BlockProgram(int threads) : threads_(threads), thread_(Axis("thread", threads)) {}

Value BlockProgram::Allocate(DType type, const Expr& size, MemorySpace space) {
  const Value buffer(Type{type, {size}});
  Expr& end = space == MemorySpace::kShared ? shared_end_ : scratch_bytes_;
  allocations_.push_back(weft::Allocate(buffer, space, end));
  end = end + CeilDiv(size * ByteWidth(type), kVectorBytes) * kVectorBytes;
  shared_bytes_ = Max(shared_bytes_, shared_end_);
  return buffer;
}

Launch BlockProgram::Finish(const Expr& task, Block body) && {
  const Expr tasks = Extents({task})[0];
  Block each = PrefetchWeights(body, task * threads_ + thread_, tasks * threads_);
  body.insert(std::ranges::find_if_not(body, OnlyReadsWeights), Perform(kAwaitEarlierKernels));
  Append(each, std::move(body));
  if (scratch_bytes_ != Expr(0)) each.push_back(Perform(kBlockBarrier));

  Block all = std::move(allocations_);
  all.push_back(Assign(thread_, Intrinsic(kThreadIndex, DType::kIndex)));
  all.push_back(Parallel(task, std::move(each)));
  LoopFunction function = MakeEntryPoint(std::move(all));
  function.block_threads = threads_;
  // Division is slow here, so the host does it once wherever it can.
  for (const Expr& x : Subexpressions(ExprsOf(function.body))) {
    if ((x.is(ExprKind::kFloorDiv) || x.is(ExprKind::kFloorMod)) && !x.has_vars() &&
        !x.has_loads()) {
      function.scalars.push_back(x);
    }
  }
  return {.function = std::move(function),
          .tasks = tasks,
          .scratch_bytes = scratch_bytes_,
          .shared_bytes = shared_bytes_};
}

Expr Let(Block& block, const std::string& name, const Expr& extent, const Expr& value) {
  const Expr variable = Axis(name, extent);
  if (variable.is(ExprKind::kVar)) block.push_back(Assign(variable, value));
  return variable;
}

bool HoldsWholeVectors(const std::vector<Expr>& axes, int lanes) {
  return !axes.empty() && ExactQuotient(axes.back().extent(), lanes);
}

Substitution AtVector(const std::vector<Expr>& axes, const Expr& number, int lanes) {
  if (!HoldsWholeVectors(axes, lanes)) return AsDigitsOf(axes, number * lanes + Lane(lanes));
  Shape extents = Extents(axes);
  extents.back() = extents.back() / lanes;
  Indices digits = Unflatten(extents, number);
  digits.back() = digits.back() * lanes + Lane(lanes);
  Substitution place;
  for (size_t i = 0; i < axes.size(); ++i) place.emplace_back(axes[i], digits[i]);
  return place;
}

std::vector<Store> Placed(std::vector<Store> stores, const ExprMapper& place,
                          const Expr& condition) {
  for (Store& store : stores) {
    MapExprs(store, [&](const Expr& x) { return Guard(place ? place(x) : x, condition); });
    store.mask = store.mask & condition;
  }
  return stores;
}

int PowerOfTwoNear(int64_t n, int limit) {
  return static_cast<int>(std::bit_ceil<uint64_t>(std::clamp<int64_t>(n, 1, limit)));
}

}  // namespace weft::cuda
