#include "codegen_cpu/contract_loops.h"

#include <algorithm>
#include <utility>

#include "codegen_cpu/stage_loops.h"
#include "ir/algebra.h"
#include "ir/axes.h"
#include "ir/lowering.h"
#include "ir/traverse.h"

namespace weft::cpu {
namespace {

// Past this, a block's rows gain little from sharing a panel.
constexpr int64_t kMostBlockRows = 256;
// Shorter runs are not worth a call each, so the tile itself loops over them.
constexpr int64_t kShortRun = 64;
// The steps of narrow weights that are expanded at a time, on the stack.
constexpr int64_t kLongestExpansion = 256;

// The sizes that pieces of `most` may have when they cover `total`, the commonest first.
std::vector<int> PieceSizes(const Expr& total, int most) {
  std::vector<int> sizes;
  if (const auto known = total.AsInt(); known && *known > 0) {
    if (*known >= most) sizes.push_back(most);
    if (*known % most != 0) sizes.push_back(static_cast<int>(*known % most));
    return sizes;
  }
  for (int size = most; size > 0; --size) sizes.push_back(size);
  return sizes;
}

Substitution AtZero(const std::vector<Expr>& axes) { return AsDigitsOf(axes, 0); }

}  // namespace

ContractLoops::ContractLoops(const Stage& stage, Contraction product, const TargetCosts& costs,
                             const CpuMachine& machine)
    : stage_(stage),
      product_(std::move(product)),
      machine_(&machine),
      width_(PanelWidth(product_, costs)),
      dot_(DotLength(product_, costs)),
      lanes_(machine.vector_bytes / std::max(ByteWidth(product_.right.type()), 4)),
      tile_rows_(TileRows(static_cast<int>(width_ / lanes_), machine)),
      rows_(Product(Extents(product_.rows))),
      columns_(product_.columns[0].extent()),
      panel_(Axis("panel", CeilDiv(columns_, width_))),
      narrow_(NarrowWeights::Match(stage, product_, panel_, width_, machine)) {
  if (narrow_) {
    Shape shape = Extents(stage.inner_axes);
    shape.emplace_back(width_);
    Indices indices = stage.inner_axes;
    indices.push_back(product_.columns[0] % width_);
    product_.right = Value(Type{product_.right.type(), shape})(indices);
    // A row takes a register for each vector, and the weights and their parts take as many again.
    if (narrow_->multiplies_integers()) tile_rows_ = machine.vector_registers / 8;
  }
  if (dot_ == 1) return;
  for (Expr* factor : {&product_.left, &product_.right}) *factor = Expr(factor->operand(0));
}

std::optional<ContractLoops> ContractLoops::Plan(const Stage& stage, const TargetCosts& costs,
                                                 const CpuMachine& machine) {
  const auto product = AsContraction(stage);
  if (!product || product->columns.size() != 1 || stage.stores.empty()) return std::nullopt;
  ContractLoops plan(stage, *product, costs, machine);
  const bool needs_tiles = !plan.narrow_ || !plan.narrow_->multiplies_integers();
  if (needs_tiles && !plan.FindLevels()) return std::nullopt;
  if (plan.dot_ > costs.dot_length) plan.PlanForSaturation();
  return plan;
}

void ContractLoops::PlanForSaturation() {
  // The products pass through a register of their own, and another holds ones.
  tile_rows_ = std::min(tile_rows_,
                        (machine_->vector_registers - 3) * lanes_ / static_cast<int>(width_) - 1);
  const Value& weights = product_.right.buffer();
  const TileLoop& run = levels_[0];
  if (levels_.size() == 1 && run.left_stride == Expr(1) && run.right_stride == Expr(width_) &&
      weights.shape() == Shape{CeilDiv(columns_, width_), run.extent, width_, dot_} &&
      right_offset_ == panel_ * run.extent * width_ * dot_) {
    repair_ = SaturationRepair::Plan(weights, lanes_);
  }
}

bool ContractLoops::FindLevels() {
  const Expr& column = product_.columns[0];
  const Expr& right = product_.right;
  if (AsStridedLoad(product_.left, stage_) != product_.left ||
      AsStridedLoad(right, stage_) != right) {
    return false;
  }
  // Tiles read whole vectors, so a partial one must be padding that exists.
  const int lane_dimension = right.buffer().rank() - 1 - (dot_ > 1);
  const bool is_padded = lane_dimension >= 0 &&
                         std::ssize(right.indices()) == right.buffer().rank() &&
                         right.buffer().dim(lane_dimension).AsInt() == width_ &&
                         right.indices()[lane_dimension] == column % width_;
  const Expr lane = Axis("lane", width_);
  const auto across =
      AsLinear(FlatOffset(Substitute(right, {{column, panel_ * width_ + lane}})), lane);
  if (!across || across->stride.AsInt() != dot_ ||
      !(is_padded || ExactQuotient(columns_, lanes_))) {
    return false;
  }
  right_offset_ = Substitute(across->base, AtZero(stage_.inner_axes));
  std::vector<Expr> inner = stage_.inner_axes;
  if (dot_ > 1) {
    if (inner.empty() || inner.back().extent().AsInt() != dot_ ||
        StrideOf(FlatOffset(product_.left), inner.back()) != Expr(1) ||
        StrideOf(across->base, inner.back()) != Expr(1)) {
      return false;
    }
    inner.pop_back();
  }
  for (const Expr& axis : inner) {
    const auto stride = [&](const Expr& offset) {
      const auto elements = StrideOf(offset, axis);
      return elements ? ExactQuotient(*elements, dot_) : std::nullopt;
    };
    const auto left_stride = stride(FlatOffset(product_.left));
    const auto right_stride = stride(across->base);
    if (!left_stride || !right_stride) return false;
    TileLoop level{axis.extent(), *left_stride, *right_stride};
    if (!levels_.empty() && levels_.back().left_stride == level.left_stride * level.extent &&
        levels_.back().right_stride == level.right_stride * level.extent) {
      level.extent = level.extent * levels_.back().extent;
      levels_.pop_back();
    }
    levels_.push_back(level);
  }
  if (levels_.empty()) levels_.emplace_back();
  // The first call of a tile clears its sums, so there must be one.
  return std::all_of(levels_.begin(), levels_.end() - 1,
                     [](const TileLoop& level) { return Proves(level.extent > 0); });
}

// Where all of the right operand stays in cache, short blocks keep the output's writes together.
int64_t ContractLoops::MostTilesPerBlock() const {
  const int64_t right_bytes =
      Estimate(columns_ * Product(Extents(stage_.inner_axes))) * ByteWidth(product_.right.type());
  return (right_bytes <= machine_->l2_bytes / 4 ? kMostBlockRows / 4 : kMostBlockRows) / tile_rows_;
}

// One group of a convolution reads a sliver of each row, which no prefetcher follows. So if all the
// weights stay in cache, a tile of rows goes through every group.
bool ContractLoops::GoesAcrossGroups() const {
  const Value& weights = product_.right.buffer();
  if (product_.batch.empty() || product_.rows.empty() || !weights.is_literal() ||
      Estimate(weights.size()) * ByteWidth(weights.dtype()) > machine_->l2_bytes / 2) {
    return false;
  }
  const auto stride = [&](const Expr& axis) {
    return Estimate(StrideOf(FlatOffset(product_.left), axis).value_or(0));
  };
  return stride(product_.batch.back()) < stride(product_.rows.back());
}

Expr ContractLoops::LeftOffset(const Expr& row) const {
  Substitution position = AsDigitsOf(product_.rows, row);
  std::ranges::copy(AtZero(stage_.inner_axes), std::back_inserter(position));
  Indices indices = product_.left.indices();
  for (Expr& index : indices) index = Substitute(index, position);
  return FlatOffset(product_.left.buffer().shape(), indices);
}

Block ContractLoops::Epilogue(const Value& sums, const Expr& first_sum_row, const Expr& first_row,
                              const Expr& rows) const {
  const Expr row = Axis("sum_row", rows);
  const Expr column = Axis("sum_column", ChunkExtent(columns_, width_, panel_));
  Substitution position = AsDigitsOf(product_.rows, first_row + row);
  position.emplace_back(product_.columns[0], panel_ * width_ + column);
  position.emplace_back(stage_.accumulators[0].state, sums({first_sum_row + row, column}));
  Stage map{.axes = WithoutConstants({row, column}), .stores = stage_.stores};
  MapBody(map, Substituter(position));
  return StageLoops(Normalize(std::move(map)), *machine_);
}

// Where there is no epilogue and the output is a plain matrix, points the tile's sums at it.
bool ContractLoops::StoresInPlace(const Expr& first_row, TileCall& call) const {
  const Store& store = stage_.stores[0];
  if (stage_.stores.size() > 1 || store.value != stage_.accumulators[0].state ||
      !Proves(store.mask) || !ExactQuotient(columns_, lanes_)) {
    return false;
  }
  const Expr row = Axis("any_row", rows_);
  const Expr& column = product_.columns[0];
  const Expr offset =
      Substitute(FlatOffset(store.buffer.shape(), store.indices), AsDigitsOf(product_.rows, row));
  const auto row_stride = StrideOf(offset, row);
  if (!row_stride || row_stride->has_vars() || StrideOf(offset, column) != Expr(1)) return false;
  call.sums = {store.buffer, Substitute(offset, {{row, first_row}, {column, panel_ * width_}})};
  call.sums_stride = *row_stride;
  return true;
}

Block ContractLoops::MultiplyBlock(const Expr& first_tile, const Expr& tiles) const {
  if (!narrow_) return MultiplyInTiles(first_tile, tiles);
  if (narrow_->multiplies_integers()) return MultiplyNarrow(first_tile, tiles, tile_rows_);
  if (rows_.AsInt() == 1) return MultiplyNarrow(first_tile, tiles, 1);
  if (Proves(rows_ > 1)) return MultiplyInTiles(first_tile, tiles);
  return {If(Eq(rows_, 1), MultiplyNarrow(0, 1, 1), MultiplyInTiles(first_tile, tiles))};
}

// A tile of `most_rows` has code of its own, and any other goes row by row.
Block ContractLoops::MultiplyNarrow(const Expr& first_tile, const Expr& tiles,
                                    int most_rows) const {
  const Value sums(Type{product_.right.type(), {most_rows, width_}});
  const Expr tile = Axis("tile", tiles);
  const Expr first_row = (first_tile + tile) * most_rows;
  const Expr rows = ChunkExtent(rows_, most_rows, first_tile + tile);
  const Expr row = Axis("lone_row", rows);
  Block body = {For(row, narrow_->Multiply(first_row + row, 1, sums, row))};
  if (most_rows > 1 && !Proves(rows_ < most_rows)) {
    body = {If(Eq(rows, most_rows), narrow_->Multiply(first_row, most_rows, sums, 0), body)};
  }
  Block finish = Epilogue(sums, 0, first_row, rows);
  if (!narrow_->multiplies_integers()) {
    // Scales come last here, so a sum can overflow that would not with the weights themselves.
    Expr total = sums({0, 0});
    for (int64_t column = 1; column < width_; ++column) total = total + sums({0, column});
    finish = {If(Eq(total * 0, 0), std::move(finish), MultiplyInTiles(first_tile, tiles))};
  }
  Append(body, std::move(finish));
  return {Allocate(sums, MemorySpace::kStack), For(tile, std::move(body))};
}

Block ContractLoops::MultiplyInTiles(const Expr& first_tile, const Expr& tiles) const {
  const DType type = stage_.accumulators[0].state.type();
  TileCall call{.type = type,
                .lanes = lanes_,
                .dot_length = dot_,
                .may_saturate = repair_.has_value(),
                .sums_stride = width_,
                .run = levels_.back()};
  std::vector<TileLoop> steps(levels_.begin(), levels_.end() - 1);
  // A piece of the panel and the next one share the cache with the rows.
  const int64_t longest =
      narrow_ ? kLongestExpansion : machine_->l2_bytes / 4 / (width_ * ByteWidth(type));
  const Expr depth = call.run.extent;
  Expr covered = depth;
  while (!steps.empty() && ((!narrow_ && Estimate(covered) < kShortRun) ||
                            Estimate(covered * steps.back().extent) <= longest)) {
    call.segments.insert(call.segments.begin(), steps.back());
    covered = covered * steps.back().extent;
    steps.pop_back();
  }
  const Expr pieces = call.segments.empty() ? Max(CeilDiv(depth, longest), 1) : 1;
  const int64_t unit = narrow_ && pieces.AsInt() != 1 ? NarrowWeights::kMostStepsPerWord : 1;
  const Expr piece_length = pieces.AsInt() ? CeilDiv(depth, pieces * unit) * unit : longest;
  steps.push_back(
      {pieces, call.run.left_stride * piece_length, call.run.right_stride * piece_length});

  Shape step_extents;
  for (const TileLoop& level : steps) step_extents.push_back(level.extent);
  const Expr step = Axis("step", Product(step_extents));
  const Indices digits = Unflatten(step_extents, step);
  Expr left_offset = 0;
  Expr right_offset = right_offset_;
  for (size_t i = 0; i < steps.size(); ++i) {
    left_offset = left_offset + digits[i] * steps[i].left_stride * dot_;
    right_offset = right_offset + digits[i] * steps[i].right_stride * dot_;
  }
  call.run.extent = ChunkExtent(depth, piece_length, digits.back());
  call.accumulates = step > 0;

  const Expr tile = Axis("tile", tiles);
  const Expr first_row = (first_tile + tile) * tile_rows_;
  call.rows = ChunkExtent(rows_, tile_rows_, first_tile + tile);
  call.row_choices = PieceSizes(rows_, tile_rows_);
  call.vectors = ChunkExtent(CeilDiv(columns_, lanes_), width_ / lanes_, panel_);
  call.vector_choices = PieceSizes(CeilDiv(columns_, lanes_), static_cast<int>(width_ / lanes_));
  for (int r = 0; r < call.row_choices[0]; ++r) {
    call.left.push_back({product_.left.buffer(), LeftOffset(first_row + r) + left_offset});
  }
  call.right = {product_.right.buffer(), right_offset};
  // Packed weights lie in the order of their use, so the next piece follows this one.
  const Expr piece_steps = call.segments.empty() ? call.run.extent : covered;
  Expr piece_size = piece_steps * width_;
  const bool is_cold = product_.right.buffer().is_literal() || narrow_;
  const Expr share = Local("prefetch_share", DType::kIndex);
  call.prefetch_size = is_cold ? share : 0;
  call.prefetch = {call.right.buffer,
                   right_offset + (is_cold ? piece_size + tile * call.prefetch_size : 0) * dot_};
  Block before_tiles;
  if (narrow_) {
    const Value piece(Type{type, {kLongestExpansion, width_}});
    const Expr first_step = right_offset / width_;
    before_tiles = {Allocate(piece, MemorySpace::kStack)};
    Append(before_tiles, narrow_->Expand(first_step, piece_steps, piece));
    call.right = {piece, 0};
    piece_size = narrow_->BytesOf(piece_steps) / ByteWidth(type);
    auto& [bulk, offset] = call.prefetch = narrow_->AddressOf(first_step + piece_steps);
    offset = offset + tile * share * ByteWidth(type) / ByteWidth(bulk.dtype());
  }
  // A division for each tile would show where the depth is short.
  before_tiles.push_back(Assign(share, CeilDiv(piece_size, tiles)));
  const auto for_each_tile = [&](Block body) {
    before_tiles.push_back(For(tile, std::move(body)));
    return For(step, std::move(before_tiles));
  };

  const auto multiply = [&] {
    Block block = {CallTile(call, *machine_)};
    if (!repair_) return block;
    block.push_back(
        If(Eq(step, Product(step_extents) - 1), repair_->Repair(call, panel_, [&](const Expr& row) {
          return Address{product_.left.buffer(), LeftOffset(first_row + row)};
        })));
    return block;
  };
  if (StoresInPlace(first_row, call)) return {for_each_tile(multiply())};

  // Stores that run down the columns need more rows at once than a tile has.
  const Store& store = stage_.stores[0];
  const auto store_stride =
      StrideOf(FlatOffset(store.buffer.shape(), store.indices), product_.columns[0]);
  const bool stores_by_block = store_stride && store_stride != Expr(1);
  const bool keeps_block = stores_by_block || !step.is(ExprKind::kConstant);
  const Value sums(Type{type, {(keeps_block ? MostTilesPerBlock() : 1) * tile_rows_, width_}});
  const Expr sum_row = keeps_block ? tile * tile_rows_ : 0;
  call.sums = {sums, sum_row * width_};

  Block per_tile = multiply();
  if (!stores_by_block) {
    per_tile.push_back(
        If(Eq(step, Product(step_extents) - 1), Epilogue(sums, sum_row, first_row, call.rows)));
  }
  Block block = {Allocate(sums, MemorySpace::kStack), for_each_tile(std::move(per_tile))};
  if (stores_by_block) {
    const Expr block_row = first_tile * tile_rows_;
    Append(block, Epilogue(sums, 0, block_row, Min(tiles * tile_rows_, rows_ - block_row)));
  }
  return block;
}

Block ContractLoops::OverBlocks(const Expr& panel_loop) const {
  const Expr tiles = CeilDiv(rows_, tile_rows_);
  const int64_t most = MostTilesPerBlock();
  const Expr block = tiles.bounds().upper <= most ? 0 : Axis("block", CeilDiv(tiles, most));
  std::vector<Expr> axes = product_.batch;
  axes.insert(axes.end(), {block, panel_loop});
  return Nest(axes, MultiplyBlock(block * most, Min(tiles - block * most, most)));
}

Block ContractLoops::AcrossGroups(const Expr& tile) const {
  std::vector<Expr> axes = product_.batch;
  axes.push_back(panel_);
  return Nest(axes, MultiplyBlock(tile, 1));
}

Block ContractLoops::Serial() const {
  if (!GoesAcrossGroups()) return OverBlocks(panel_);
  const Expr tile = Axis("row_tile", CeilDiv(rows_, tile_rows_));
  return {For(tile, AcrossGroups(tile))};
}

Block ContractLoops::OnePanel(const Expr& panel) const {
  Block block = {AssignDigits({panel_}, panel)};
  Append(block, OverBlocks(0));
  return block;
}

Block ContractLoops::OnePanel(const Expr& panel, Stage map) const {
  const Expr& column = product_.columns[0];
  const Expr own = Axis("own_column", ChunkExtent(columns_, width_, panel));
  MapBody(map, Substituter({{column, panel * width_ + own}}));
  std::ranges::replace(map.axes, column, own);
  map.axes = WithoutConstants(map.axes);
  return StageLoops(Normalize(std::move(map)), *machine_);
}

Stmt ContractLoops::Parallel() const {
  const Expr tiles = CeilDiv(rows_, tile_rows_);
  if (GoesAcrossGroups()) {
    const Expr task = Axis("task", tiles);
    return weft::Parallel(task, AcrossGroups(task));
  }
  const Expr batch = Product(Extents(product_.batch));
  const Expr panels = CeilDiv(columns_, width_);
  // A few tasks that do not divide among the workers are cut finer.
  const Expr workers = WorkerCount();
  const Expr fewest_blocks = CeilDiv(tiles, MostTilesPerBlock());
  const Expr fewest = Max(batch * panels * fewest_blocks, 1);
  const Expr refinement =
      Select(Eq(fewest % workers, 0) | (fewest >= 8 * workers), 1, 2 * CeilDiv(workers, fewest));
  const Expr block_tiles = Max(CeilDiv(tiles, Max(fewest_blocks * refinement, 1)), 1);
  const Expr blocks = CeilDiv(tiles, block_tiles);

  // A thread takes neighbouring tasks, so the larger operand is the one to divide among threads.
  const Expr task = Axis("task", batch * panels * blocks);
  const Expr within = task % (panels * blocks);
  const Expr divides_columns = rows_ <= columns_;
  const Expr block = Select(divides_columns, within % blocks, within / panels);
  const Expr first_tile = Axis("first_tile", tiles);
  const Expr spare_tiles = Axis("spare_tiles", MostTilesPerBlock());
  Block body = {AssignDigits(product_.batch, task / (panels * blocks)),
                AssignDigits({panel_}, Select(divides_columns, within / blocks, within % panels)),
                AssignDigits({first_tile}, block * block_tiles),
                AssignDigits({spare_tiles}, Min(block_tiles, tiles - first_tile) - 1)};
  Append(body, MultiplyBlock(first_tile, spare_tiles + 1));
  return weft::Parallel(task, std::move(body));
}

}  // namespace weft::cpu
