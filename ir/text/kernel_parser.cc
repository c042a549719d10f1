#include "ir/text/kernel_parser.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ir/stmt.h"
#include "ir/text/syntax.h"

namespace weft::text {
namespace {

std::optional<Primitive> PrimitiveNamed(std::string_view name) {
  for (const Primitive primitive : {Primitive::kMap, Primitive::kReduce, Primitive::kContract,
                                    Primitive::kScan, Primitive::kScatter, Primitive::kSerial}) {
    if (Name(primitive) == name) return primitive;
  }
  return std::nullopt;
}

class KernelParser {
 public:
  KernelParser(Lexer& lexer, Scope& scope, ExprParser& exprs)
      : lexer_(lexer), scope_(scope), exprs_(exprs) {}

  Kernel Parse() {
    Kernel kernel;
    if (lexer_.Accept("kernel")) {
      kernel.tiled = lexer_.Accept("tile");
      if (kernel.tiled) kernel.tile_axes = ParseAxes();
      if (lexer_.Accept("over")) {
        lexer_.Expect("(");
        const Expr step = ParseAxis();
        if (!step.is(ExprKind::kConstant)) kernel.step = step;
        lexer_.Expect(")");
      }
      kernel.scratch = ParseScratch();
      lexer_.Expect("{");
      while (!lexer_.Accept("}")) kernel.stages.push_back(ParseStage());
    } else {
      kernel.stages.push_back(ParseStage());
    }
    scope_.variables.clear();
    for (const std::string_view name : private_buffers_) scope_.values.erase(name);
    return kernel;
  }

 private:
  std::string ParseVariableName() {
    if (lexer_.Peek().text.starts_with('$')) lexer_.FailExpecting("a plain name");
    return lexer_.ExpectName();
  }

  Expr ParseAxis() {
    const std::string name = ParseVariableName();
    lexer_.Expect("<");
    const Expr extent = exprs_.ParseExprOf(DType::kIndex);
    return scope_.variables[name] = Axis(name, extent);
  }

  std::vector<Expr> ParseAxes() {
    std::vector<Expr> axes;
    lexer_.List("(", ")", [&] { axes.push_back(ParseAxis()); });
    return WithoutConstants(std::move(axes));
  }

  std::vector<Value> ParseScratch() {
    std::vector<Value> buffers;
    if (!lexer_.Accept("scratch")) return buffers;
    lexer_.List("(", ")", [&] {
      private_buffers_.push_back(lexer_.Peek().text);
      buffers.push_back(exprs_.ParseDeclaration(/*may_bind=*/false));
    });
    return buffers;
  }

  Stage ParseStage() {
    const std::optional<Primitive> primitive = PrimitiveNamed(lexer_.Peek().text);
    if (!primitive) lexer_.FailExpecting("a primitive");
    lexer_.Next();
    const auto outer_variables = scope_.variables;
    Stage stage{.primitive = *primitive, .axes = ParseAxes()};
    if (lexer_.Accept("over")) stage.inner_axes = ParseAxes();
    stage.temporaries = ParseScratch();
    if (primitive == Primitive::kSerial) {
      stage.body = ParseBlock();
    } else {
      lexer_.Expect("{");
      ParseAccumulators(stage.accumulators);
      for (SkipLets(); !lexer_.Accept("}"); SkipLets()) stage.stores.push_back(ParseStore());
    }
    scope_.variables = outer_variables;
    return stage;
  }

  void SkipLets() {
    while (lexer_.Accept("let")) {
      const std::string name = ParseVariableName();
      lexer_.Expect("=");
      const Expr value = exprs_.ParseExpr();
      scope_.variables[name] = value;
    }
  }

  // "name = value", which makes a local of the value's type.
  void ParseLocal(Expr& local, Expr& value) {
    const std::string name = ParseVariableName();
    lexer_.Expect("=");
    value = exprs_.ParseExpr();
    local = scope_.variables[name] = Local(name, value.type());
  }

  void ParseAccumulators(std::vector<Accumulator>& members) {
    for (SkipLets(); lexer_.Accept("init"); SkipLets()) {
      Accumulator& member = members.emplace_back();
      ParseLocal(member.state, member.identity);
    }
    for (Accumulator& member : members) {
      SkipLets();
      lexer_.Expect("each");
      ParseLocal(member.incoming, member.element);
    }
    for (Accumulator& member : members) {
      SkipLets();
      lexer_.Expect("step");
      lexer_.Expect(member.state.name());
      lexer_.Expect("=");
      member.combine = exprs_.ParseExprOf(member.state.type());
    }
  }

  Store ParseStore() {
    Store store = exprs_.ParseAccess();
    lexer_.Expect("=");
    store.value = exprs_.ParseExprOf(store.buffer.dtype());
    return store;
  }

  Block ParseBlock() {
    const Lexer::Nesting nesting(lexer_);
    lexer_.Expect("{");
    Block block;
    for (SkipLets(); !lexer_.Accept("}"); SkipLets()) block.push_back(ParseStmt());
    return block;
  }

  Stmt ParseStmt() {
    if (lexer_.Accept("for")) {
      const Expr axis = ParseAxis();
      return For(axis, ParseBlock());
    }
    if (lexer_.Accept("while")) {
      const Expr condition = exprs_.ParseExprOf(DType::kBool);
      return While(condition, ParseBlock());
    }
    if (lexer_.Accept("if")) {
      const Expr condition = exprs_.ParseExprOf(DType::kBool);
      Block body = ParseBlock();
      return If(condition, std::move(body), lexer_.Accept("else") ? ParseBlock() : Block());
    }
    if (lexer_.Peek().kind != Token::Kind::kValue) return ParseAssignment();
    std::vector<Store> stores;
    lexer_.Items([&] { stores.push_back(ParseStore()); });
    return WriteAll(std::move(stores));
  }

  // A local takes its type from its first assignment.
  Stmt ParseAssignment() {
    const Token start = lexer_.Peek();
    std::vector<std::string> names;
    lexer_.Items([&] { names.push_back(ParseVariableName()); });
    std::vector<Expr> locals;
    std::vector<Expr> values;
    for (const std::string& name : names) {
      lexer_.Expect(values.empty() ? "=" : ",");
      const auto known = scope_.variables.find(name);
      const bool is_new = known == scope_.variables.end();
      values.push_back(is_new ? exprs_.ParseExpr() : exprs_.ParseExprOf(known->second.type()));
      locals.push_back(Local(name, values.back().type()));
      if (!is_new && known->second != locals.back()) lexer_.FailAt(start, name, " is not a local");
    }
    for (const Expr& local : locals) scope_.variables[local.name()] = local;
    return AssignAll(std::move(locals), std::move(values));
  }

  Lexer& lexer_;
  Scope& scope_;
  ExprParser& exprs_;
  std::vector<std::string_view> private_buffers_;
};

}  // namespace

bool AtKernel(const Lexer& lexer) {
  return lexer.At("kernel") || PrimitiveNamed(lexer.Peek().text);
}

Kernel ParseKernel(Lexer& lexer, Scope& scope, ExprParser& exprs) {
  return KernelParser(lexer, scope, exprs).Parse();
}

}  // namespace weft::text
