#include "ir/verifier/verify_kernel.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "base/error.h"
#include "ir/kernel.h"
#include "ir/stmt.h"
#include "ir/traverse.h"

namespace weft {
namespace {

using Variables = absl::flat_hash_set<Expr>;
using Buffers = absl::flat_hash_set<Value>;

void VerifyAccess(const Value& buffer, const Indices& indices, const Expr& mask) {
  if (!buffer.defined() || !buffer.type().is_tensor() || buffer.dtype() == DType::kString) {
    Fail("a kernel uses only tensors of numbers");
  }
  if (std::ssize(indices) != buffer.rank() && indices.size() != 1) {
    Fail(buffer.type().ToString(), " is given ", indices.size(), " indices");
  }
  const auto is_index = [](const Expr& index) { return index.type() == DType::kIndex; };
  if (!std::ranges::all_of(indices, is_index) || mask.type() != DType::kBool) {
    Fail("an access takes indices of type index and a mask of type bool");
  }
}

void VerifyExprs(const std::vector<Expr>& roots, const Variables& visible, std::string_view what) {
  if (!std::ranges::all_of(roots, &Expr::defined)) Fail(what, " is missing");
  for (const Expr& expr : Subexpressions(roots)) {
    if (expr.lanes() != 1 || expr.is(ExprKind::kIntrinsic)) {
      Fail(what, " holds ", expr, ", which belongs to the loop level");
    }
    if (expr.is(ExprKind::kVar) && !visible.contains(expr)) {
      Fail(what, " uses ", expr, ", which is not in scope");
    }
    if (expr.is(ExprKind::kLoad)) VerifyAccess(expr.buffer(), expr.indices(), expr.mask());
  }
}

void DeclareAxes(const std::vector<Expr>& axes, Variables& visible) {
  for (const Expr& axis : axes) {
    if (!axis.is(ExprKind::kVar) || axis.operands().empty()) Fail(axis, " is not an axis");
    VerifyExprs({axis.extent()}, visible, "an extent");
    if (!visible.insert(axis).second) Fail("axis ", axis, " is declared twice");
  }
}

void DeclareLocal(const Expr& local, const Expr& value, Variables& visible) {
  if (!local.defined() || !local.is(ExprKind::kVar) || !local.operands().empty()) {
    Fail("only a local can be assigned");
  }
  if (local.type() != value.type()) {
    Fail(local, " has type ", local.type(), ", but is given ", value.type());
  }
  visible.insert(local);
}

void VerifyStores(const std::vector<Store>& stores, const Variables& visible) {
  for (const Store& store : stores) {
    std::vector<Expr> roots = store.indices;
    roots.insert(roots.end(), {store.value, store.mask});
    VerifyExprs(roots, visible, "a store");
    VerifyAccess(store.buffer, store.indices, store.mask);
    if (store.buffer.is_literal()) Fail("a store writes to a literal");
    if (store.value.type() != store.buffer.dtype()) {
      Fail("a store puts ", store.value.type(), " into ", store.buffer.type().ToString());
    }
  }
}

void VerifyBlock(const Block& block, Variables& visible) {
  for (const Stmt& stmt : block) {
    VerifyExprs(stmt.exprs, visible, "a statement");
    switch (stmt.kind) {
      case Stmt::Kind::kFor:
        if (stmt.exprs.at(0).AsInt() != 1) DeclareAxes(stmt.vars, visible);
        VerifyBlock(stmt.body, visible);
        visible.erase(stmt.vars.at(0));
        break;
      case Stmt::Kind::kWhile:
      case Stmt::Kind::kIf:
        if (stmt.exprs.at(0).type() != DType::kBool) Fail("a condition must be a bool");
        VerifyBlock(stmt.body, visible);
        VerifyBlock(stmt.otherwise, visible);
        break;
      case Stmt::Kind::kAssign:
        if (stmt.vars.size() != stmt.exprs.size()) Fail("each assigned local needs one value");
        for (size_t i = 0; i < stmt.vars.size(); ++i) {
          DeclareLocal(stmt.vars[i], stmt.exprs[i], visible);
        }
        break;
      case Stmt::Kind::kStore:
        VerifyStores(stmt.stores, visible);
        break;
      default:
        Fail("a serial body holds only loops, conditions, assignments and stores");
    }
  }
}

void VerifyParts(const Stage& stage) {
  const Primitive primitive = stage.primitive;
  const bool is_serial = primitive == Primitive::kSerial;
  const bool accumulates = primitive == Primitive::kReduce || primitive == Primitive::kContract ||
                           primitive == Primitive::kScan;
  if (accumulates == stage.accumulators.empty()) {
    Fail(accumulates ? "it needs an accumulator" : "it cannot accumulate");
  }
  if (is_serial ? !stage.stores.empty() : !stage.body.empty() || !stage.temporaries.empty()) {
    Fail("a serial stage has a body and temporaries, and any other has stores");
  }
  if ((is_serial || primitive == Primitive::kMap) && !stage.inner_axes.empty()) {
    Fail("it cannot have inner axes");
  }
  if (primitive == Primitive::kScan && stage.inner_axes.size() > 1) Fail("it has one inner axis");
}

void VerifyStage(const Stage& stage, Variables outer) {
  VerifyParts(stage);
  DeclareAxes(stage.axes, outer);
  Variables inner = outer;
  DeclareAxes(stage.inner_axes, inner);
  Variables at_stores =
      stage.primitive == Primitive::kScan || stage.primitive == Primitive::kScatter ? inner : outer;
  Variables at_combine = outer;
  for (const Accumulator& member : stage.accumulators) {
    VerifyExprs({member.identity}, outer, "an identity");
    VerifyExprs({member.element}, inner, "an element");
    DeclareLocal(member.state, member.identity, at_stores);
    DeclareLocal(member.incoming, member.element, at_combine);
    if (member.state.type() != member.incoming.type())
      Fail("a state and its element differ in type");
    at_combine.insert(member.state);
  }
  if (at_combine.size() != outer.size() + 2 * stage.accumulators.size()) {
    Fail("accumulators share a local");
  }
  for (const Accumulator& member : stage.accumulators) {
    VerifyExprs({member.combine}, at_combine, "a step");
    DeclareLocal(member.state, member.combine, at_stores);
  }
  VerifyStores(stage.stores, at_stores);
  VerifyBlock(stage.body, outer);
}

// A buffer of the kernel's own may be read once it has been written.
void VerifyOrder(const Kernel& kernel) {
  Buffers unwritten(kernel.scratch.begin(), kernel.scratch.end());
  for (const Stage& stage : kernel.stages) {
    for (const Value& buffer : WrittenBy(stage)) unwritten.insert(buffer);
  }
  for (const Stage& stage : kernel.stages) {
    const auto write = [&] {
      for (const Value& buffer : WrittenBy(stage)) unwritten.erase(buffer);
    };
    if (stage.primitive == Primitive::kSerial) write();
    for (const Expr& load : LoadsOf(stage)) {
      if (unwritten.contains(load.buffer())) {
        Fail("a ", Name(stage.primitive), " stage reads ", load.buffer().type().ToString(),
             " before it is written");
      }
    }
    write();
  }
}

}  // namespace

void VerifyKernel(const Node& node) {
  const Kernel& kernel = node.kernel;
  if (kernel.stages.empty()) Fail("a kernel needs a stage");
  if (!kernel.tiled &&
      !(kernel.tile_axes.empty() && kernel.scratch.empty() && !kernel.step.defined())) {
    Fail("only a tiled kernel has tile axes, steps or scratch");
  }
  Variables tile;
  DeclareAxes(kernel.tile_axes, tile);
  if (kernel.step.defined()) DeclareAxes({kernel.step}, tile);
  for (size_t i = 0; i < kernel.stages.size(); ++i) {
    WithContext(absl::StrCat("stage ", i, ", a ", Name(kernel.stages[i].primitive)),
                [&] { VerifyStage(kernel.stages[i], tile); });
  }
  VerifyOrder(kernel);
  if (!std::ranges::is_permutation(node.inputs, InputsOf(kernel)) ||
      node.outputs != OutputsOf(kernel)) {
    Fail("its inputs and outputs are not those of its kernel");
  }
}

}  // namespace weft
