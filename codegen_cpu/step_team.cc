#include "codegen_cpu/step_team.h"

#include <algorithm>
#include <utility>

#include "codegen_cpu/machine.h"
#include "ir/axes.h"
#include "ir/contraction.h"
#include "ir/lowering.h"
#include "ir/traverse.h"

namespace weft::cpu {
namespace {

// Reading fewer weights takes no longer than fetching another core's results.
constexpr int64_t kLeastBytesPerMember = int64_t{48} << 10;
// A pause lasts about twice as long as reading this much, so a member waits for two shares' time.
constexpr int64_t kBytesPerPause = 1024;
constexpr int64_t kMostLag = 128;  // In steps.
// Processors fetch cache lines in pairs.
constexpr int64_t kCounterSpacing = int64_t{2} * kCacheLineBytes / sizeof(int64_t);

// Zero unless the stage is a Contract whose right operand has a known size.
int64_t WeightBytes(const Stage& stage) {
  const auto product = AsContraction(stage);
  if (!product) return 0;
  const Expr count = Product(Extents(product->columns)) * Product(Extents(stage.inner_axes));
  return count.AsInt().value_or(0) * ByteWidth(product->right.type());
}

bool Reads(const Stage& stage, const Value& buffer) {
  return std::ranges::count(LoadsOf(stage), buffer, &Expr::buffer) > 0;
}

Stmt Perform(const char* name, std::vector<Expr> results, std::vector<Address> addresses,
             std::vector<Expr> arguments = {}) {
  return {.kind = Stmt::Kind::kIntrinsic,
          .vars = std::move(results),
          .exprs = std::move(arguments),
          .addresses = std::move(addresses),
          .name = name};
}

}  // namespace

std::optional<StepTeam> StepTeam::Form(const Kernel& kernel) {
  if (!kernel.step.defined() || kernel.step.extent().has_vars()) return std::nullopt;
  int64_t bytes = 0;
  for (const Stage& stage : kernel.stages) {
    if (stage.primitive == Primitive::kSerial) return std::nullopt;
    bytes = std::max(bytes, WeightBytes(stage));
  }
  // Only the first member would find its outputs written.
  for (const Value& output : OutputsOf(kernel)) {
    const auto reads = [&](const Stage& stage) { return Reads(stage, output); };
    if (std::ranges::any_of(kernel.stages, reads)) return std::nullopt;
  }
  if (bytes < 2 * kLeastBytesPerMember) return std::nullopt;
  return StepTeam(kernel, bytes / kLeastBytesPerMember);
}

StepTeam::StepTeam(Kernel kernel, int64_t most_members)
    : kernel_(std::move(kernel)),
      tiles_(Extents(kernel_.tile_axes)),
      tile_(kernel_.tile_axes),
      size_(Max(Min(WorkerCount() / Max(Product(tiles_), 1), most_members), 1)),
      member_(Axis("member", size_)),
      is_alone_(Local("is_alone", DType::kBool)),
      progress_(
          Type{DType::kI64, {Product(tiles_), kernel_.stages.size(), size_, kCounterSpacing}}),
      workspace_{progress_} {
  kernel_.tile_axes.push_back(member_);
  for (Stage& stage : kernel_.stages) {
    for (Store& store : stage.stores) {
      if (!IsScratch(store)) store.mask = store.mask & Eq(member_, 0);
    }
  }
}

bool StepTeam::IsScratch(const Store& store) const {
  return std::ranges::count(kernel_.scratch, store.buffer) > 0;
}

Address StepTeam::Progress(const Expr& stage, const Expr& share) const {
  return {progress_, FlatOffset(progress_.shape(), {FlatOffset(tiles_, tile_), stage, share, 0})};
}

std::optional<Block> StepTeam::Share(const Stage& stage, const ContractLoops& loops) {
  const Store& store = stage.stores[0];
  if (WeightBytes(stage) < kLeastBytesPerMember || stage.stores.size() > 1 || !IsScratch(store) ||
      !Proves(store.mask) || WithoutConstants(store.indices) != stage.axes ||
      Reads(stage, store.buffer) || workspace_.size() > kernel_.stages.size()) {
    return std::nullopt;
  }
  const Expr& step = kernel_.step;
  const Expr turn = Axis("turn", size_);
  const Expr share = Axis("share", size_);
  const Expr first_panel = Local("first_panel", DType::kIndex);
  const Expr panels = Local("panels", DType::kIndex);
  const Expr visit = Axis("visit", panels);
  const Expr panel = Axis("own_panel", loops.panels());
  // Going backwards at every other step finds the last panels still in the nearest cache.
  const auto for_each_panel = [&](Block body) {
    body.insert(body.begin(), AssignDigits({panel}, first_panel + Select(Eq(step % 2, 0), visit,
                                                                         panels - 1 - visit)));
    return For(visit, std::move(body));
  };
  const Address progress = Progress(workspace_.size() - 1, share);

  Shape used = store.buffer.shape();
  for (size_t d = 0; d < used.size(); ++d) {
    if (store.indices[d].AsInt() == 0) used[d] = 1;
  }
  const Value& log = workspace_.emplace_back(Type{
      store.buffer.dtype(), {Select(size_ > 1, step.extent(), 0), Product(tiles_), Product(used)}});
  const auto copy = [&](bool to_log) {
    const Indices entry = {step, FlatOffset(tiles_, tile_), FlatOffset(used, store.indices)};
    const Store move = to_log ? Store{log, entry, store.buffer(store.indices)}
                              : Store{store.buffer, store.indices, log(entry)};
    return loops.OnePanel(panel, {.axes = stage.axes, .stores = {move}});
  };

  const Expr logged = Local("logged_steps", DType::kI64);
  const Expr is_missing = logged <= Cast(DType::kI64, step);
  const Expr patience = Local("patience", DType::kIndex);
  const Stmt look = Perform(kLoadAcquire, {logged}, {progress});
  Block compute = loops.OnePanel(panel);
  compute.push_back(If(size_ > 1, copy(/*to_log=*/true)));
  const Stmt publish = Perform(kStoreRelease, {}, {progress}, {Cast(DType::kI64, step + 1)});
  return Block{For(turn, {AssignDigits({share}, (member_ + turn) % size_),
                          Assign(first_panel, loops.panels() * share / size_),
                          Assign(panels, loops.panels() * (share + 1) / size_ - first_panel),
                          Assign(patience, Select(Eq(turn, 0) | is_alone_, 0,
                                                  WeightBytes(stage) / kBytesPerPause / size_)),
                          look,
                          While(is_missing & (patience > 0),
                                {Perform(kPause, {}, {}), Assign(patience, patience - 1), look}),
                          If(turn > 0, {Assign(is_alone_, is_missing)}),
                          If(is_missing, {for_each_panel(std::move(compute)), publish},
                             {for_each_panel(copy(/*to_log=*/false))})})};
}

// A member whose thread had other work leaves, if catching up would take long or be of no use.
Block StepTeam::Run(Block step) const {
  const Expr logged = Local("logged_steps", DType::kI64);
  const Expr stays = Local("stays", DType::kBool);
  const Expr horizon = Min(kernel_.step + kMostLag, kernel_.step.extent());
  const Stmt decide = If(stays & (member_ > 0) & Eq(kernel_.step % kMostLag, 0),
                         {Perform(kLoadAcquire, {logged}, {Progress(0, 0)}),
                          Assign(stays, logged < Cast(DType::kI64, horizon))});
  return {Assign(is_alone_, false), Assign(stays, true),
          For(kernel_.step, {decide, If(stays, std::move(step))})};
}

Stage StepTeam::Reset() const {
  const Indices i = MakeAxes("i", progress_.shape());
  return {.axes = WithoutConstants(i), .stores = {{progress_, i, Constant(DType::kI64, 0)}}};
}

}  // namespace weft::cpu
