#include "codegen_cuda/staged_operand.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "codegen_cuda/intrinsics.h"
#include "ir/algebra.h"

namespace weft::cuda {
namespace {

constexpr int kFewestCopiedBytes = 4;

int LanesFor(const Operand& operand, const std::vector<Expr>& inner_axes) {
  const bool is_narrow = ByteWidth(operand.value.type()) * kQuad < kVectorBytes;
  return is_narrow && HoldsWholeVectors(operand.vectors_run_across ? operand.axes : inner_axes,
                                        2 * kQuad)
             ? 2 * kQuad
             : kQuad;
}

struct PlainCopy {
  Address from;
  Expr mask;
};

// If `x` is an aligned run of memory, or else all zeros.
std::optional<PlainCopy> AsPlainCopy(Expr x, int lanes) {
  Expr mask = true;
  for (; x.is(ExprKind::kSelect) && x.operand(2) == Constant(x.type(), 0); x = Expr(x.operand(1))) {
    mask = mask & x.operand(0);
  }
  if (!x.is(ExprKind::kLoad) || x.lanes() != lanes) return std::nullopt;
  mask = mask & x.mask();
  const std::optional<Linear> run = AsLinear(FlatOffset(x), Lane(lanes));
  const int bytes = lanes * ByteWidth(x.type());
  if (mask.lanes() > 1 || !run || run->stride != Expr(1) || !ExactQuotient(run->base, lanes) ||
      bytes < kFewestCopiedBytes || bytes > kVectorBytes) {
    return std::nullopt;
  }
  return PlainCopy{{x.buffer(), run->base}, mask};
}

}  // namespace

StagedOperand::StagedOperand(const Operand& operand, std::vector<Expr> inner_axes,
                             const Layout& layout, const Substitution& batch, const Span& span,
                             const Expr& thread)
    : operand_(operand),
      inner_axes_(std::move(inner_axes)),
      layout_(layout),
      lanes_(LanesFor(operand, inner_axes_)),
      vector_(thread % (LineLength() / lanes_)) {
  const Expr value = Substitute(operand.value, batch);
  const int lanes = operand.vectors_run_across ? lanes_ : 1;
  const int lines = size() / LineLength();
  const int vectors_in_line = LineLength() / lanes_;
  for (int first = 0; first < lines; first += layout.threads / vectors_in_line) {
    const Expr line = first + thread / vectors_in_line;
    const Expr& within = operand.vectors_run_across ? vector_ : line;
    passes_.push_back(
        {.exists = line < lines,
         .line = line,
         .value = When(span.Holds(within, lanes), Substitute(value, span.At(within, lanes)),
                       Constant(value.type(), 0)),
         .in_transit = Local(absl::StrCat(operand.name, "_next", first), value.type(), lanes_)});
  }
  is_asynchronous_ = std::ranges::all_of(passes_, [&](const Pass& pass) {
    return AsPlainCopy(ValueAt(pass, SizeSymbol("$stage")), lanes_).has_value();
  });
}

int StagedOperand::LineLength() const {
  return operand_.vectors_run_across ? layout_.slabs * kSlabWidth : layout_.depth;
}

// Lanes that read at the same time take lines four apart. So every 32 elements of a line are
// rotated, by an amount that spreads those reads over all the banks.
Expr StagedOperand::Offset(const Expr& line, const Expr& vector, int lanes) const {
  const int per_group = kSlabWidth / lanes;
  const int turns = operand_.vectors_run_across ? 4 : 2;
  const Expr turn = line / kQuad % turns * (per_group / turns);
  return line * LineLength() +
         (vector / per_group * per_group + (vector + turn) % per_group) * lanes;
}

Expr StagedOperand::ValueAt(const Pass& pass, const Expr& stage) const {
  const Expr depth = Product(Extents(inner_axes_));
  const int lanes = operand_.vectors_run_across ? 1 : lanes_;
  const Expr number =
      stage * (layout_.depth / lanes) + (operand_.vectors_run_across ? pass.line : vector_);
  const Expr inside =
      ExactQuotient(depth, lanes) ? number < depth / lanes : number * lanes + Lane(lanes) < depth;
  return When(inside, Substitute(pass.value, AtVector(inner_axes_, number, lanes)),
              Constant(pass.value.type(), 0));
}

Block StagedOperand::Request(const Expr& stage, const Expr& base) const {
  Block block;
  for (const Pass& pass : passes_) {
    const Expr value = ValueAt(pass, stage);
    if (!is_asynchronous_) {
      block.push_back(Assign(pass.in_transit, Guard(value, pass.exists)));
      continue;
    }
    const Address to = {layout_.shared, base + Offset(pass.line, vector_, lanes_)};
    const std::optional<PlainCopy> copy = AsPlainCopy(value, lanes_);
    block.push_back(If(
        pass.exists, {copy ? Perform(kStartCopy, {}, {lanes_ * ByteWidth(value.type()), copy->mask},
                                     {to, copy->from})
                           : Write(to.buffer, {to.offset + Lane(lanes_)}, value)}));
  }
  return block;
}

Block StagedOperand::Deliver(const Expr& base) const {
  if (is_asynchronous_) return {};
  std::vector<Store> stores;
  for (const Pass& pass : passes_) {
    const Expr offset = base + Offset(pass.line, vector_, lanes_) + Lane(lanes_);
    stores.push_back({layout_.shared, {offset}, pass.in_transit, pass.exists});
  }
  return {WriteAll(std::move(stores))};
}

SlabPart StagedOperand::Read(const Expr& base, const Expr& slab, const Expr& step, const Expr& lane,
                             Block& block) const {
  const Expr across = slab * (kSlabWidth / kQuad) + lane / kQuad;
  const Expr along = step * (kSlabDepth / kQuad) + lane % kQuad;
  const Vectors locals = operand_.Locals("now");
  for (int i = 0; i < kQuad; ++i) {
    const Expr offset = operand_.vectors_run_across ? Offset(along * kQuad + i, across, kQuad)
                                                    : Offset(across * kQuad + i, along, kQuad);
    block.push_back(Assign(locals[i], layout_.shared({base + offset + Lane(kQuad)})));
  }
  return operand_.Unpack(locals);
}

}  // namespace weft::cuda
