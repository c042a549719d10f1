#include "ir/verifier/verifier.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "base/builtins.h"
#include "base/error.h"
#include "base/status.h"
#include "ir/analysis/symbols.h"
#include "ir/traverse.h"
#include "ir/verifier/verify_kernel.h"

namespace weft {
namespace {

using Values = absl::flat_hash_set<Value>;

std::string Describe(const Node& node, size_t position) {
  const bool named = node.kind == Node::Kind::kOperator || node.kind == Node::Kind::kBuiltin;
  return absl::StrCat("node ", position, named ? " " + node.name : "",
                      node.locations.empty() ? "" : " at ", absl::StrJoin(node.locations, ", "));
}

void ExpectFlow(std::span<const Value> from, std::span<const Value> to, std::string_view what) {
  if (from.size() != to.size()) Fail("expected ", to.size(), " ", what, ", not ", from.size());
  for (size_t i = 0; i < from.size(); ++i) {
    if (!MayFlow(from[i].type(), to[i].type())) {
      Fail("a value of type ", from[i].type().ToString(), " flows into one of type ",
           to[i].type().ToString());
    }
  }
}

class Verifier {
 public:
  void VerifyFunction(const Function& function) {
    if (function.parameter_names.size() != function.body.parameters.size() ||
        function.result_names.size() != function.body.results.size()) {
      Fail("each parameter and result needs one name");
    }
    VerifyRegion(function.body);
  }

 private:
  void VerifyRegion(const Region& region) {
    const size_t outer_symbols = binding_order_.size();
    Values visible;
    Define(region.parameters, /*may_bind=*/true, visible);
    for (size_t i = 0; i < region.nodes.size(); ++i) {
      WithContext(Describe(region.nodes[i], i), [&] { VerifyNode(region.nodes[i], visible); });
    }
    for (const Value& result : region.results) {
      ExpectVisible(result, visible, "a result");
      ExpectBound(SymbolsOf(result));
    }
    for (; binding_order_.size() > outer_symbols; binding_order_.pop_back()) {
      symbols_.erase(binding_order_.back());
    }
  }

  void VerifyNode(const Node& node, Values& visible) {
    using Kind = Node::Kind;
    const bool has_operands = node.kind == Kind::kOperator || node.kind == Kind::kBuiltin;
    for (const Value& input : node.inputs) {
      if (input.defined() || !has_operands) ExpectVisible(input, visible, "an input");
    }
    const size_t region_count = node.kind == Kind::kIf ? 2 : node.kind == Kind::kLoop ? 1 : 0;
    if (node.regions.size() != region_count) Fail("it needs ", region_count, " regions");
    for (const Expr& expr : node.exprs) {
      if (!expr.defined() || expr.has_vars() || expr.has_loads()) {
        Fail("its expressions may depend only on symbols");
      }
    }
    if (node.kind == Kind::kKernel) VerifyKernel(node);
    ExpectBound(SymbolsReadBy(node));
    for (const Region& region : node.regions) VerifyRegion(region);
    Define(node.outputs, node.kind != Kind::kOperator && node.kind != Kind::kKernel, visible);
    switch (node.kind) {
      case Kind::kOperator:
      case Kind::kKernel:
        return;
      case Kind::kBuiltin:
        FindBuiltin(node.name);
        return;
      case Kind::kRequire:
      case Kind::kAssume:
        if (!node.inputs.empty() || !node.outputs.empty()) Fail("a check has no inputs or outputs");
        return ExpectCondition(node);
      case Kind::kBind:
        return VerifyBind(node);
      case Kind::kIf:
        ExpectCondition(node);
        for (const Region& region : node.regions) {
          ExpectFlow(node.inputs, region.parameters, "inputs");
          ExpectFlow(region.results, node.outputs, "results");
        }
        return;
      case Kind::kLoop:
        return VerifyLoop(node);
    }
  }

  static void ExpectCondition(const Node& node) {
    if (node.exprs.empty() || node.exprs[0].type() != DType::kBool) Fail("it needs a condition");
  }

  void VerifyBind(const Node& node) {
    if (node.inputs.size() != 1 || !node.outputs.empty() || !node.inputs[0].type().is_tensor() ||
        node.inputs[0].dtype() != DType::kI64 ||
        node.inputs[0].size().AsInt() != std::ssize(node.exprs)) {
      Fail("a bind takes one i64 tensor, with an element for each symbol");
    }
    for (const Expr& symbol : node.exprs) {
      if (!symbol.is(ExprKind::kSymbol) || !Bind(symbol)) Fail(symbol, " is not a new symbol");
    }
  }

  static void VerifyLoop(const Node& node) {
    const Region& body = node.regions[0];
    const size_t carried = node.outputs.size();
    if (carried == 0 || carried > node.inputs.size() ||
        node.inputs[0].type() != Type{DType::kBool}) {
      Fail("a loop carries a bool scalar first, and has an input for each output");
    }
    ExpectFlow(node.inputs, body.parameters, "inputs");
    ExpectFlow(body.results, std::span(body.parameters).first(carried), "results");
    ExpectFlow(body.results, node.outputs, "results");
    ExpectFlow(std::span(node.inputs).first(carried), node.outputs, "inputs");
  }

  bool Bind(const Expr& symbol) {
    if (!symbols_.insert(symbol.name()).second) return false;
    binding_order_.push_back(symbol.name());
    return true;
  }

  void Define(const std::vector<Value>& values, bool may_bind, Values& visible) {
    for (const Value& value : values) {
      if (!value.defined() || value.is_literal() || !defined_.insert(value).second) {
        Fail("each parameter and output must be a new value");
      }
      visible.insert(value);
      const Type& type = value.type();
      if (type.dtype == DType::kIndex) Fail("no tensor has the type index");
      if (!type.has_rank && (type.is_tensor() || !type.shape.empty())) Fail("a rank is missing");
      for (const Expr& dim : type.shape) {
        if (!dim.defined() && !type.is_tensor()) continue;
        if (!dim.defined() || dim.type() != DType::kIndex || dim.has_vars() || dim.has_loads()) {
          Fail("the dimensions of ", type.ToString(), " must be expressions of symbols");
        }
        if (may_bind && type.is_tensor() && dim.is(ExprKind::kSymbol)) Bind(dim);
      }
    }
    for (const Value& value : values) ExpectBound(SymbolsOf(value));
  }

  void ExpectBound(const std::vector<Expr>& symbols) const {
    for (const Expr& symbol : symbols) {
      if (!symbols_.contains(symbol.name())) Fail("symbol ", symbol, " is not bound here");
    }
  }

  static void ExpectVisible(const Value& value, const Values& visible, std::string_view what) {
    if (!value.defined()) Fail(what, " is absent");
    if (!value.is_literal() && !visible.contains(value)) {
      Fail(what, " of type ", value.type().ToString(), " is not defined earlier in its region");
    }
  }

  Values defined_;
  absl::flat_hash_set<std::string> symbols_;
  std::vector<std::string> binding_order_;
};

}  // namespace

bool MayFlow(const Type& source, const Type& target) {
  const auto may_be_equal = [](const Expr& a, const Expr& b) {
    return !a.defined() || !b.defined() || !a.AsInt() || !b.AsInt() || a == b;
  };
  const bool shape_fits =
      !target.has_rank ||
      (source.has_rank ? std::ranges::equal(source.shape, target.shape, may_be_equal)
                       : !source.is_tensor());  // An empty sequence or optional has no rank.
  return source.dtype == target.dtype && source.is_sequence == target.is_sequence &&
         (target.is_optional || !source.is_optional) && shape_fits;
}

absl::Status Verify(const Function& function) {
  return Catch([&] {
    WithContext("function " + function.name, [&] { Verifier().VerifyFunction(function); });
  });
}

absl::Status Verify(const Module& module) {
  return Catch([&] {
    absl::flat_hash_set<std::string> names;
    for (const Function& function : module.functions) {
      if (!names.insert(function.name).second) Fail("two functions are named ", function.name);
      OrFail(Verify(function));
    }
  });
}

}  // namespace weft
