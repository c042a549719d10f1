#include "codegen_cuda/block_program.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "codegen_cuda/intrinsics.h"
#include "ir/algebra.h"
#include "ir/axes.h"
#include "ir/kernel.h"

namespace weft::cuda {
namespace {

constexpr int64_t kCacheLineBytes = 128;
constexpr int64_t kMostPrefetchedBytes = int64_t{16} << 20;

constexpr size_t kMostPinned = 32;

bool IsDivision(const Expr& x) { return x.is(ExprKind::kFloorDiv) || x.is(ExprKind::kFloorMod); }

// What `block` reads: by loads, and by copies.
std::vector<Address> ReadsOf(const Block& block) {
  std::vector<Address> reads;
  for (const Expr& load : Collect(ExprsOf(block), ExprKind::kLoad)) {
    reads.push_back({load.buffer(), FlatOffset(load)});
  }
  Walk(block, [&](const Stmt& stmt) {
    if (stmt.name == kStartCopy) reads.push_back(stmt.addresses[1]);
  });
  return reads;
}

// At batch 1 a kernel would spend most of its time on a chain of misses for its weights. So the
// grid first requests them all, which it can do while the previous kernel finishes.
Block PrefetchWeights(const Block& body, const Expr& thread_in_grid, const Expr& grid_threads) {
  std::vector<Value> seen;
  Block block;
  for (const auto& [buffer, offset] : ReadsOf(body)) {
    const bool is_table = offset.has_loads();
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

// The divisions in `late` that a thread can do at the end of `early`, and so while it waits.
std::vector<Expr> KnownDivisions(const Block& early, const Block& late,
                                 absl::flat_hash_set<Expr> known) {
  for (const Stmt& stmt : early) {
    if (stmt.kind == Stmt::Kind::kAssign) known.insert(stmt.vars.begin(), stmt.vars.end());
  }
  Walk(late, [&](const Stmt& stmt) {
    for (const Expr& variable : stmt.vars) known.erase(variable);
  });
  std::vector<Expr> divisions;
  for (const Expr& x : Subexpressions(ExprsOf(late))) {
    const auto is_known = [&](const Expr& y) { return known.contains(y); };
    if (x.is(ExprKind::kVar) || x.has_loads() || x.lanes() > 1 ||
        !std::ranges::all_of(x.operands(), is_known)) {
      continue;
    }
    known.insert(x);
    if (IsDivision(x) && x.has_vars() &&
        !std::has_single_bit<uint64_t>(x.operand(1).AsInt().value_or(0))) {
      divisions.push_back(x);
    }
  }
  if (divisions.size() > kMostPinned) return {};
  return divisions;
}

}  // namespace

BlockProgram::BlockProgram(int threads) : threads_(threads), thread_(Axis("thread", threads)) {}

Value BlockProgram::Allocate(DType type, const Expr& size, MemorySpace space) {
  const Value buffer(Type{type, {size}});
  Place(buffer, size, space);
  return buffer;
}

void BlockProgram::Place(const Value& buffer, const Expr& size, MemorySpace space) {
  Expr& end = space == MemorySpace::kShared ? shared_end_ : scratch_bytes_;
  allocations_.push_back(weft::Allocate(buffer, space, end));
  end = end + CeilDiv(size * ByteWidth(buffer.dtype()), kVectorBytes) * kVectorBytes;
  shared_bytes_ = Max(shared_bytes_, shared_end_);
}

// It may write shared memory, which no earlier kernel can see.
bool BlockProgram::OnlyReadsWeights(const Stmt& stmt) const {
  const auto is_shared = [&](const Value& buffer) {
    return std::ranges::any_of(allocations_, [&](const Stmt& allocation) {
      return allocation.space == MemorySpace::kShared && allocation.addresses[0].buffer == buffer;
    });
  };
  const Block block = {stmt};
  bool writes = false;
  Walk(block, [&](const Stmt& inner) {
    writes |= !std::ranges::all_of(inner.stores, is_shared, &Store::buffer) ||
              (!inner.addresses.empty() && !is_shared(inner.addresses[0].buffer));
  });
  return !writes && std::ranges::all_of(ReadsOf(block), [](const Address& read) {
    return read.buffer.constant() != nullptr;
  });
}

Launch BlockProgram::Finish(const Expr& task, Block body) && {
  const Expr tasks = Extents({task})[0];
  Block each = PrefetchWeights(body, task * threads_ + thread_, tasks * threads_);
  const auto is_early = [&](const Stmt& stmt) { return OnlyReadsWeights(stmt); };
  const auto late = std::ranges::find_if_not(body, is_early);
  const std::vector<Expr> divisions =
      KnownDivisions({body.begin(), late}, {late, body.end()}, {task, thread_});
  body.insert(late, {Perform(kPin, divisions, divisions), Perform(kAwaitEarlierKernels)});
  Append(each, std::move(body));
  if (scratch_bytes_ != Expr(0)) each.push_back(Perform(kBlockBarrier));

  Block all = std::move(allocations_);
  all.push_back(Assign(thread_, Intrinsic(kThreadIndex, DType::kIndex)));
  all.push_back(Parallel(task, std::move(each)));
  LoopFunction function = MakeEntryPoint(std::move(all));
  function.block_threads = threads_;
  // Division is slow here, so the host does it once wherever it can.
  for (const Expr& x : Subexpressions(ExprsOf(function.body))) {
    if (IsDivision(x) && !x.has_vars() && !x.has_loads()) {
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

Expr LetStart(Block& block, const std::string& name, const std::vector<Expr>& axes, int lanes,
              const Expr& first) {
  const auto unknown = std::find_if(axes.rbegin(), axes.rend(),
                                    [](const Expr& axis) { return !axis.extent().AsInt(); });
  const auto period = ExactQuotient(Product(Extents({unknown.base(), axes.end()})), lanes);
  if (unknown == axes.rend() || unknown == axes.rbegin() || !period || period->AsInt() == 0)
    return first;
  const Expr outer = Local(name + "_outer", DType::kIndex);
  block.push_back(Assign(outer, first / *period));
  return outer * *period + Let(block, name + "_inner", *period, first % *period);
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
