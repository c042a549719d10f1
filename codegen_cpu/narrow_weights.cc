#include "codegen_cpu/narrow_weights.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "codegen_cpu/register_tile.h"
#include "ir/axes.h"
#include "ir/bit_fields.h"
#include "ir/lowering.h"
#include "ir/traverse.h"

namespace weft::cpu {
namespace {

using enum DType;

// Each block's sum of products of bytes then converts to a float exactly.
constexpr int64_t kLongestIntegerBlock = 512;
constexpr int64_t kPrefetchBytes = 4096;

Tuple Locals(std::string_view name, size_t count, DType type, int lanes) {
  Tuple locals;
  for (size_t i = 0; i < count; ++i) {
    locals.push_back(Local(absl::StrCat(name, i, "_", type), type, lanes));
  }
  return locals;
}

Stmt Clear(const Tuple& locals) { return AssignAll(locals, Tuple(locals.size(), 0)); }

bool IsFreeOf(const Expr& x, std::span<const Expr> axes) {
  return std::ranges::none_of(WithoutConstants({axes.begin(), axes.end()}),
                              [&](const Expr& axis) { return Contains(x, axis); });
}

}  // namespace

NarrowWeights::NarrowWeights(const Stage& stage, Contraction product, const Expr& panel,
                             int64_t width, const CpuMachine& machine)
    : product_(std::move(product)),
      panel_(panel),
      width_(width),
      lanes_(machine.vector_bytes / ByteWidth(kF32)),
      vectors_(static_cast<int>(width / lanes_)),
      has_vnni_(DotLength(machine) == 4),
      words_(stage.inner_axes),
      level_(product_.right),
      scale_(Constant(kF32, 1)) {
  bulk_ = std::ranges::max(Collect(product_.right, ExprKind::kLoad), {},
                           [](const Expr& load) { return Estimate(load.buffer().size()); });
}

std::optional<NarrowWeights> NarrowWeights::Match(const Stage& stage, const Contraction& product,
                                                  const Expr& panel, int64_t width,
                                                  const CpuMachine& machine) {
  const Expr& right = product.right;
  const Expr& column = product.columns[0];
  const auto is_in_panels = [&](const Expr& load) {
    const Indices indices = load.indices();
    return Proves(load.mask()) && indices.size() > 1 && indices.front() == column / width &&
           indices.back() == column % width && load.buffer().dim(-1).AsInt() == width &&
           !FlatOffset(load).has_loads();
  };
  if (right.type() != kF32 || right.is(ExprKind::kLoad) || !right.has_loads() ||
      stage.inner_axes.empty() || Product(Extents(stage.inner_axes)).AsInt().value_or(0) == 0 ||
      !std::ranges::all_of(Collect(right, ExprKind::kLoad), is_in_panels)) {
    return std::nullopt;
  }
  NarrowWeights weights(stage, product, panel, width, machine);
  weights.FindBlocks();
  if (weights.fields_ > 1 && DotLength(machine) > 1) weights.FindIntegers();
  return weights;
}

void NarrowWeights::FindBlocks() {
  const Expr last = words_.back();
  const int64_t fields = Estimate(last.extent());
  if (fields != 4 && fields != 8 && fields != kMostStepsPerWord) return;
  const std::vector<Expr> loads = Collect(level_, ExprKind::kLoad);
  const auto word = std::ranges::find_if(loads, [&](const Expr& load) {
    return load.type() == kI32 &&
           Contains(level_, ReadField(load, last, static_cast<int>(32 / fields)));
  });
  if (word == loads.end()) return;
  bulk_ = *word;
  field_ = last;
  fields_ = static_cast<int>(fields);
  words_.pop_back();
  if (!level_.is(ExprKind::kMul) || Contains(level_.operand(1), field_)) return;
  scale_ = level_.operand(1);
  level_ = Expr(level_.operand(0));
  while (!IsFreeOf(scale_, words_)) {
    blocks_.push_back(words_.front());
    words_.erase(words_.begin());
  }
}

void NarrowWeights::FindIntegers() {
  const Expr& left = product_.left;
  if (!left.is(ExprKind::kMul) || !left.operand(0).is(ExprKind::kCast)) return;
  const Expr& bytes = left.operand(0).operand(0);
  const bool has_zero = level_.is(ExprKind::kSub);
  const Expr zero = has_zero ? level_.operand(1) : Constant(kF32, 0);
  const Expr& field = has_zero ? level_.operand(0) : level_;
  std::vector<Expr> within = words_;
  within.push_back(field_);
  if (bytes.type() != kI8 || !bytes.is(ExprKind::kLoad) || !Proves(bytes.mask()) ||
      StrideOf(FlatOffset(bytes), field_) != Expr(1) || (fields_ == 4 && !has_vnni_) ||
      field != Cast(kF32, ReadField(bulk_, field_, 32 / fields_)) || !IsFreeOf(zero, within) ||
      !IsFreeOf(left.operand(1), within) ||
      Estimate(Product(Extents(within))) > kLongestIntegerBlock) {
    return;
  }
  bytes_ = bytes;
  byte_scale_ = left.operand(1);
  zero_ = zero;
}

Substitution NarrowWeights::AtVector(int vector) const {
  return {{product_.columns[0], panel_ * width_ + vector * lanes_ + Lane(lanes_)}};
}

Block NarrowWeights::MultiplyFloats(const std::vector<ExprMapper>& cells, const Tuple& sums) const {
  Block step;
  for (int n = 0; n < fields_; ++n) {
    const ExprMapper here = Substituter({{field_, n}});
    Tuple next;
    for (const ExprMapper& cell : cells) {
      next.push_back(Fma(cell(here(product_.left)), cell(here(level_)), sums[next.size()]));
    }
    step.push_back(AssignAll(sums, next));
  }
  return step;
}

Block NarrowWeights::MultiplyIntegers(const std::vector<ExprMapper>& cells, const Tuple& sums,
                                      const Tuple& row_totals) const {
  const Expr quad = Local("quad", kI32);
  const auto add_dot = [&](const Expr& sum, const Expr& weights) {
    return Assign(sum, Intrinsic(has_vnni_ ? "dot4" : "small_dot4", kI32, {sum, weights, quad}));
  };
  Block step;
  for (int n = 0; n < fields_; n += 4) {
    const Expr offset = Substitute(FlatOffset(bytes_), {{field_, n}});
    for (size_t r = 0; r < row_totals.size(); ++r) {
      const size_t first = r * vectors_;
      step.push_back(LoadBytes(quad, {bytes_.buffer(), cells[first](offset)}));
      for (size_t i = first; i < first + vectors_; ++i) {
        step.push_back(add_dot(sums[i], ReadQuad(cells[i](bulk_), n / 4, 32 / fields_)));
      }
      step.push_back(add_dot(row_totals[r], Constant(kI32, 0x01010101)));
    }
  }
  return step;
}

// Each block has sums of its own, to which its scales are applied once.
Block NarrowWeights::Multiply(const Expr& first_row, int rows, const Value& sums,
                              const Expr& first_sum_row) const {
  const Tuple partial =
      Locals("partial", size_t{1} * rows * vectors_, multiplies_integers() ? kI32 : kF32, lanes_);
  const Tuple row_totals = Locals("row_total", multiplies_integers() ? rows : 0, kI32, lanes_);
  std::vector<ExprMapper> cells;
  std::vector<Store> clear;
  std::vector<Store> add;
  for (int r = 0; r < rows; ++r) {
    for (int v = 0; v < vectors_; ++v) {
      Substitution place = AsDigitsOf(product_.rows, first_row + r);
      place.push_back(AtVector(v)[0]);
      Expr sum = Cast(kF32, partial[cells.size()]);
      const ExprMapper& cell = cells.emplace_back(Substituter(place));
      Expr scale = cell(scale_);
      if (multiplies_integers()) {
        sum = Fma(cell(-zero_), Cast(kF32, row_totals[r]), sum);
        scale = scale * cell(byte_scale_);
      }
      const Indices at = {first_sum_row + r, v * lanes_ + Lane(lanes_)};
      clear.push_back({sums, at, Constant(kF32, 0)});
      add.push_back({sums, at, Fma(sum, scale, sums(at))});
    }
  }
  Block step = multiplies_integers() ? MultiplyIntegers(cells, partial, row_totals)
                                     : MultiplyFloats(cells, partial);
  // Few rows leave the processor waiting for memory, and its own prefetcher stops at each page.
  const int64_t line = kTensorAlignment / ByteWidth(bulk_.type());
  const Expr start = Substitute(FlatOffset(bulk_), {{product_.columns[0], panel_ * width_}});
  for (int64_t lane = 0; lane < width_; lane += line) {
    step.push_back(
        Prefetch({bulk_.buffer(), start + lane + kPrefetchBytes / ByteWidth(bulk_.type())}));
  }
  Block block = {Clear(partial), Clear(row_totals)};
  Append(block, Nest(words_, std::move(step)));
  for (Store& store : add) block.push_back(WriteAll({std::move(store)}));
  Block all = {WriteAll(std::move(clear))};
  Append(all, Nest(blocks_, std::move(block)));
  return all;
}

Block NarrowWeights::Expand(const Expr& first_step, const Expr& steps, const Value& piece) const {
  const Expr word = Axis("piece_word", steps / fields_);
  std::vector<Expr> outer = blocks_;
  outer.insert(outer.end(), words_.begin(), words_.end());
  Block body = {AssignDigits(outer, first_step / fields_ + word)};
  for (int v = 0; v < vectors_; ++v) {
    const Expr weights = Substitute(product_.right, AtVector(v));
    for (int n = 0; n < fields_; ++n) {
      body.push_back(Write(piece, {word * fields_ + n, v * lanes_ + Lane(lanes_)},
                           Substitute(weights, {{field_, n}})));
    }
  }
  return {For(word, std::move(body))};
}

Address NarrowWeights::AddressOf(const Expr& step) const {
  const Expr panel_size = Product(bulk_.buffer().shape()) / bulk_.buffer().dim(0);
  return {bulk_.buffer(), panel_ * panel_size + step / fields_ * width_};
}

Expr NarrowWeights::BytesOf(const Expr& steps) const {
  return steps / fields_ * width_ * ByteWidth(bulk_.type());
}

}  // namespace weft::cpu
