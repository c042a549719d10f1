#include "codegen_cpu/vector_loop.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/strings/str_cat.h"
#include "ir/kernel.h"
#include "ir/traverse.h"

namespace weft::cpu {

Block VectorLoop(const Expr& axis, int lanes, int unroll,
                 const std::function<Block(std::span<const Slice>)>& body) {
  if (axis.is(ExprKind::kConstant)) return body({{Slice(axis, axis, true)}});
  const Expr& extent = axis.extent();
  Block block;
  const auto add_loop = [&](const Expr& start, const Expr& count, int64_t vectors) {
    if (count.bounds().upper <= 0) return;
    const Expr step = Axis(absl::StrCat(axis.name(), "_x", vectors), count);
    std::vector<Slice> slices;
    slices.reserve(vectors);
    for (int64_t i = 0; i < vectors; ++i) {
      slices.emplace_back(axis, start + (step * vectors + i) * lanes + Lane(lanes), true);
    }
    block.push_back(For(step, body(slices)));
  };
  const Expr vectors = extent / lanes;
  add_loop(0, vectors / unroll, unroll);
  const Expr rest = vectors / unroll * unroll * lanes;
  if (const auto count = (vectors % unroll).AsInt()) {
    add_loop(rest, *count > 0 ? 1 : 0, *count);
  } else {
    add_loop(rest, vectors % unroll, 1);
  }
  if (const Expr tail = extent % lanes; tail.AsInt() != 0) {
    block.push_back(
        If(tail > 0, body({{Slice(axis, vectors * lanes + Lane(lanes), Lane(lanes) < tail)}})));
  }
  return block;
}

int LanesFor(const Expr& axis, const CpuMachine& machine) {
  const int64_t widest = machine.vector_bytes / 4;
  const int64_t extent = std::clamp<int64_t>(Extents({axis})[0].bounds().upper, 1, widest);
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(extent)));
}

}  // namespace weft::cpu
