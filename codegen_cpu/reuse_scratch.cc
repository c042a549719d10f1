#include "codegen_cpu/reuse_scratch.h"

#include <algorithm>
#include <span>

#include "ir/traverse.h"

namespace weft::cpu {
namespace {

bool Writes(const Stage& stage, const Value& buffer) {
  return std::ranges::count(WrittenBy(stage), buffer) > 0;
}

// Whether stages[0], a Map, may put its result where `source` is.
bool CanOverwrite(std::span<const Stage> stages, const Value& source) {
  const Store& store = stages[0].stores[0];
  if (source == store.buffer || source.type() != store.buffer.type()) return false;
  for (const Stage& stage : stages) {
    const bool is_first = &stage == stages.data();
    if (!is_first && (Writes(stage, source) || Writes(stage, store.buffer))) return false;
    for (const Expr& load : LoadsOf(stage)) {
      if (load.buffer() == source && (!is_first || load.indices() != store.indices)) return false;
    }
  }
  return true;
}

}  // namespace

Kernel ReuseScratch(Kernel kernel) {
  // Between steps, scratch carries state.
  if (kernel.step.defined()) return kernel;
  const auto is_scratch = [&](const Value& x) { return std::ranges::count(kernel.scratch, x) > 0; };
  for (auto map = kernel.stages.begin(); map != kernel.stages.end(); ++map) {
    if (map->primitive != Primitive::kMap || map->stores.size() != 1) continue;
    const Value result = map->stores[0].buffer;
    if (!is_scratch(result) || std::any_of(kernel.stages.begin(), map,
                                           [&](const Stage& x) { return Writes(x, result); })) {
      continue;
    }
    const std::span rest(map, kernel.stages.end());
    for (const Expr& load : LoadsOf(*map)) {
      const Value& source = load.buffer();
      if (!is_scratch(source) || !CanOverwrite(rest, source)) continue;
      map->stores[0].buffer = source;
      const ExprMapper rename = BottomUp([&](const Expr& x) {
        return x.is(ExprKind::kLoad) && x.buffer() == result ? source(x.indices(), x.mask()) : x;
      });
      for (Stage& reader : rest) MapBody(reader, rename);
      std::erase(kernel.scratch, result);
      break;
    }
  }
  return kernel;
}

}  // namespace weft::cpu
