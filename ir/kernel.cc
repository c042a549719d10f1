#include "ir/kernel.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"

namespace weft {
namespace {

void Extend(std::vector<Expr>& exprs, const std::vector<Expr>& more) {
  exprs.insert(exprs.end(), more.begin(), more.end());
}

}  // namespace

std::string_view Name(Primitive primitive) {
  constexpr std::string_view kNames[] = {"map", "reduce", "contract", "scan", "scatter", "serial"};
  return kNames[static_cast<int>(primitive)];
}

std::vector<Expr> ExprsOf(const Stage& stage) {
  std::vector<Expr> exprs = stage.axes;
  Extend(exprs, stage.inner_axes);
  for (const Accumulator& member : stage.accumulators) {
    Extend(exprs, {member.state, member.incoming, member.identity, member.element, member.combine});
  }
  for (const Store& store : stage.stores) {
    Extend(exprs, store.indices);
    Extend(exprs, {store.value, store.mask});
  }
  Extend(exprs, ExprsOf(stage.body));
  return exprs;
}

std::vector<Expr> ExprsOf(const Kernel& kernel) {
  std::vector<Expr> exprs = kernel.tile_axes;
  if (kernel.step.defined()) exprs.push_back(kernel.step);
  for (const Stage& stage : kernel.stages) Extend(exprs, ExprsOf(stage));
  return exprs;
}

void MapBody(Stage& stage, const ExprMapper& map) {
  for (Accumulator& member : stage.accumulators) {
    for (Expr* x :
         {&member.state, &member.incoming, &member.identity, &member.element, &member.combine}) {
      *x = map(*x);
    }
  }
  for (Store& store : stage.stores) MapExprs(store, map);
  MapExprs(stage.body, map);
}

void MapExprs(Stage& stage, const ExprMapper& map) {
  for (std::vector<Expr>* axes : {&stage.axes, &stage.inner_axes}) {
    for (Expr& axis : *axes) axis = map(axis);
    *axes = WithoutConstants(*axes);
  }
  MapBody(stage, map);
}

std::vector<Expr> LoadsOf(const Stage& stage) { return Collect(ExprsOf(stage), ExprKind::kLoad); }

std::vector<Value> WrittenBy(const Stage& stage) {
  std::vector<Value> written;
  const auto add = [&](const std::vector<Store>& stores) {
    for (const Store& store : stores) {
      if (std::ranges::count(written, store.buffer) == 0 &&
          std::ranges::count(stage.temporaries, store.buffer) == 0) {
        written.push_back(store.buffer);
      }
    }
  };
  add(stage.stores);
  Walk(stage.body, [&](const Stmt& stmt) { add(stmt.stores); });
  return written;
}

std::vector<Value> InputsOf(const Kernel& kernel) {
  absl::flat_hash_set<Value> known;
  for (const Stage& stage : kernel.stages) {
    for (const Value& buffer : WrittenBy(stage)) known.insert(buffer);
    known.insert(stage.temporaries.begin(), stage.temporaries.end());
  }
  std::vector<Value> inputs;
  for (const Expr& load : Collect(ExprsOf(kernel), ExprKind::kLoad)) {
    if (known.insert(load.buffer()).second) inputs.push_back(load.buffer());
  }
  return inputs;
}

std::vector<Value> OutputsOf(const Kernel& kernel) {
  absl::flat_hash_set<Value> known(kernel.scratch.begin(), kernel.scratch.end());
  std::vector<Value> outputs;
  for (const Stage& stage : kernel.stages) {
    for (const Value& buffer : WrittenBy(stage)) {
      if (known.insert(buffer).second) outputs.push_back(buffer);
    }
  }
  return outputs;
}

Shape Extents(const std::vector<Expr>& axes) {
  Shape shape;
  for (const Expr& axis : axes) shape.push_back(axis.is(ExprKind::kConstant) ? 1 : axis.extent());
  return shape;
}

Indices MakeAxes(std::string_view prefix, const Shape& shape) {
  Indices axes;
  for (const Expr& extent : shape) axes.push_back(Axis(absl::StrCat(prefix, axes.size()), extent));
  return axes;
}

std::vector<Expr> WithoutConstants(std::vector<Expr> axes) {
  std::erase_if(axes, [](const Expr& axis) { return axis.is(ExprKind::kConstant); });
  return axes;
}

}  // namespace weft
