#include "ir/stmt.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"

namespace weft {
namespace {

using Kind = Stmt::Kind;

Stmt Loop(Kind kind, const Expr& axis, Block body) {
  const bool runs_once = axis.is(ExprKind::kConstant);
  return {.kind = kind,
          .vars = {runs_once ? Local("once", DType::kIndex) : axis},
          .exprs = {runs_once ? Expr(1) : axis.extent()},
          .body = std::move(body)};
}

void AppendExprs(const Stmt& stmt, std::vector<Expr>& exprs) {
  exprs.insert(exprs.end(), stmt.vars.begin(), stmt.vars.end());
  exprs.insert(exprs.end(), stmt.exprs.begin(), stmt.exprs.end());
  for (const Store& store : stmt.stores) {
    exprs.insert(exprs.end(), store.indices.begin(), store.indices.end());
    exprs.push_back(store.value);
    exprs.push_back(store.mask);
  }
  for (const Address& address : stmt.addresses) exprs.push_back(address.offset);
}

void FlattenStores(Block& block) {
  for (Stmt& stmt : block) {
    for (Store& store : stmt.stores)
      store.indices = {FlatOffset(store.buffer.shape(), store.indices)};
    FlattenStores(stmt.body);
    FlattenStores(stmt.otherwise);
  }
}

// Writes a function out with each parameter and check named by its position.
class FingerprintWriter {
 public:
  explicit FingerprintWriter(const LoopFunction& function) : function_(function) {
    for (const Value& buffer : function.buffers) WriteBuffer(buffer);
    for (const Expr& scalar : function.scalars) WriteExpr(scalar);
    absl::StrAppend(&text_, function.saturates, ",", function.block_threads, ";");
    WriteBlock(function.body);
  }

  std::string Take() { return std::move(text_); }

 private:
  void WriteBuffer(const Value& buffer) {
    const size_t number = buffers_.emplace(buffer, buffers_.size()).first->second;
    absl::StrAppend(&text_, "%", number, buffer.dtype());
  }

  void WriteExpr(const Expr& x) {
    const auto [entry, is_new] = exprs_.emplace(x, exprs_.size());
    absl::StrAppend(&text_, "#", entry->second);
    if (!is_new) return;
    absl::StrAppend(&text_, Name(x.kind()), x.type(), x.lanes(), ":", x.constant().bits(), "(");
    if (x.is(ExprKind::kLoad)) {
      WriteBuffer(x.buffer());
    } else if (x.is(ExprKind::kCheck)) {
      absl::StrAppend(&text_,
                      std::ranges::find(function_.checks, x.name()) - function_.checks.begin());
    } else if (!x.is(ExprKind::kSymbol)) {
      absl::StrAppend(&text_, x.name().size(), ":", x.name());
    }
    for (const Expr& operand : x.operands()) WriteExpr(operand);
    text_ += ')';
  }

  void WriteBlock(const Block& block) {
    text_ += '{';
    for (const Stmt& stmt : block) {
      absl::StrAppend(&text_, stmt.kind, ",", stmt.space, ",", stmt.vars.size(), ",", stmt.name,
                      ",", stmt.callee ? stmt.callee->name : "");
      for (const Store& store : stmt.stores) WriteBuffer(store.buffer);
      for (const Address& address : stmt.addresses) WriteBuffer(address.buffer);
      if (stmt.kind == Kind::kAllocate && stmt.space == MemorySpace::kStack) {
        WriteExpr(stmt.addresses[0].buffer.size());
      }
      std::vector<Expr> exprs;
      AppendExprs(stmt, exprs);
      for (const Expr& x : exprs) WriteExpr(x);
      WriteBlock(stmt.body);
      WriteBlock(stmt.otherwise);
    }
    text_ += '}';
  }

  const LoopFunction& function_;
  absl::flat_hash_map<Value, size_t> buffers_;
  absl::flat_hash_map<Expr, size_t> exprs_;
  std::string text_;
};

}  // namespace

Stmt For(const Expr& axis, Block body) { return Loop(Kind::kFor, axis, std::move(body)); }
Stmt Parallel(const Expr& axis, Block body) { return Loop(Kind::kParallel, axis, std::move(body)); }

Stmt While(const Expr& condition, Block body) {
  return {.kind = Kind::kWhile, .exprs = {condition}, .body = std::move(body)};
}

Stmt If(const Expr& condition, Block body, Block otherwise) {
  return {.kind = Kind::kIf,
          .exprs = {condition},
          .body = std::move(body),
          .otherwise = std::move(otherwise)};
}

Stmt Assign(const Expr& var, const Expr& value) { return AssignAll({var}, {value}); }

Stmt AssignAll(std::vector<Expr> vars, std::vector<Expr> values) {
  for (size_t i = 0; i < vars.size(); ++i) values[i] = Cast(vars[i].type(), values[i]);
  return {.kind = Kind::kAssign, .vars = std::move(vars), .exprs = std::move(values)};
}

Stmt Write(const Value& buffer, Indices indices, const Expr& value, const Expr& mask) {
  return WriteAll({{buffer, std::move(indices), Cast(buffer.dtype(), value), mask}});
}

Stmt WriteAll(std::vector<Store> stores) {
  return {.kind = Kind::kStore, .stores = std::move(stores)};
}

Stmt Allocate(const Value& buffer, MemorySpace space, const Expr& byte_offset) {
  return {.kind = Kind::kAllocate, .addresses = {{buffer, byte_offset}}, .space = space};
}

Stmt Call(std::shared_ptr<const LoopFunction> callee, std::vector<Address> addresses,
          std::vector<Expr> scalars) {
  return {.kind = Kind::kCall,
          .exprs = std::move(scalars),
          .addresses = std::move(addresses),
          .callee = std::move(callee)};
}

Stmt Prefetch(const Address& address) {
  return {.kind = Kind::kIntrinsic, .addresses = {address}, .name = "prefetch"};
}

void Append(Block& block, Block more) { std::ranges::move(more, std::back_inserter(block)); }

void Walk(const Block& block, const std::function<void(const Stmt&)>& visit) {
  for (const Stmt& stmt : block) {
    visit(stmt);
    Walk(stmt.body, visit);
    Walk(stmt.otherwise, visit);
  }
}

std::vector<Expr> ExprsOf(const Block& block) {
  std::vector<Expr> exprs;
  Walk(block, [&](const Stmt& stmt) { AppendExprs(stmt, exprs); });
  return exprs;
}

void MapExprs(Store& store, const ExprMapper& map) {
  for (Expr& index : store.indices) index = map(index);
  store.value = map(store.value);
  store.mask = map(store.mask);
}

void MapExprs(Block& block, const ExprMapper& map) {
  for (Stmt& stmt : block) {
    for (Expr& var : stmt.vars) var = map(var);
    for (Expr& x : stmt.exprs) x = map(x);
    for (Store& store : stmt.stores) MapExprs(store, map);
    for (Address& address : stmt.addresses) address.offset = map(address.offset);
    MapExprs(stmt.body, map);
    MapExprs(stmt.otherwise, map);
    const bool is_loop = stmt.kind == Kind::kFor || stmt.kind == Kind::kParallel;
    if (is_loop && stmt.vars[0].is(ExprKind::kConstant)) {
      stmt = Loop(stmt.kind, stmt.vars[0], std::move(stmt.body));
    }
  }
}

LoopFunction MakeEntryPoint(Block body) {
  FlattenStores(body);
  MapExprs(body, BottomUp([](const Expr& x) {
             return x.is(ExprKind::kLoad) ? x.buffer()({FlatOffset(x)}, x.mask()) : x;
           }));
  LoopFunction function;
  absl::flat_hash_set<Value> known;
  const auto use = [&](const Value& buffer) {
    if (known.insert(buffer).second) function.buffers.push_back(buffer);
  };
  Walk(body, [&](const Stmt& stmt) {
    if (stmt.kind == Kind::kAllocate) known.insert(stmt.addresses[0].buffer);
    for (const Store& store : stmt.stores) use(store.buffer);
    for (const Address& address : stmt.addresses) use(address.buffer);
  });
  for (const Expr& x : Subexpressions(ExprsOf(body))) {
    if (x.is(ExprKind::kLoad)) use(x.buffer());
    if (x.is(ExprKind::kSymbol)) function.scalars.push_back(x);
    if (x.is(ExprKind::kCheck) && std::ranges::count(function.checks, x.name()) == 0) {
      function.checks.push_back(x.name());
    }
  }
  function.body = std::move(body);
  return function;
}

std::string Fingerprint(const LoopFunction& function) { return FingerprintWriter(function).Take(); }

}  // namespace weft
