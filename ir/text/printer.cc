#include "ir/text/printer.h"

#include <cstring>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ir/text/expr_printer.h"
#include "ir/text/syntax.h"

namespace weft {
namespace {

using absl::StrCat;
using text::NameText;
using text::Quoted;
using text::ScalarText;

// A constant up to the first size is written where a node uses it, and up to the second as numbers.
constexpr int64_t kInlineElements = 8;
constexpr int64_t kListedElements = 64;

// Unlike the arguments of one call, the items are formatted in order, which numbering relies on.
template <typename Items, typename Format>
std::string Join(const Items& items, Format format) {
  return absl::StrJoin(items, ", ",
                       [&](std::string* out, const auto& item) { out->append(format(item)); });
}

std::string FloatText(double value) {
  const std::string text = ScalarText(Scalar::FromDouble(DType::kF64, value));
  return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
}

// A Scalar drops some payloads of NaNs.
bool ReadsExactly(const Tensor& tensor) {
  const int width = ByteWidth(tensor.dtype());
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const uint64_t bits = tensor.Get(i).bits();
    if (std::memcmp(&bits, tensor.data() + i * width, width) != 0) return false;
  }
  return true;
}

std::string TensorText(const Tensor& tensor, const PrintOptions& options) {
  const bool is_large = tensor.size() > kListedElements;
  if (is_large && options.elide_constants) return tensor.TypeString() + "{...}";
  std::vector<std::string> elements;
  if (tensor.dtype() == DType::kString) {
    for (int64_t i = 0; i < tensor.size(); ++i) {
      elements.push_back(Quoted(tensor.data<std::string>()[i]));
    }
  } else if (is_large || !ReadsExactly(tensor)) {
    return StrCat(tensor.TypeString(), " base64 \"", absl::Base64Escape(tensor.ToPackedBytes()),
                  "\"");
  } else {
    for (int64_t i = 0; i < tensor.size(); ++i) elements.push_back(ScalarText(tensor.Get(i)));
  }
  return StrCat(tensor.TypeString(), "{", absl::StrJoin(elements, ", "), "}");
}

struct AttributeText {
  const PrintOptions& options;

  std::string operator()(int64_t value) const { return StrCat(value); }
  std::string operator()(double value) const { return FloatText(value); }
  std::string operator()(const std::string& value) const { return Quoted(value); }
  std::string operator()(const Tensor& value) const { return TensorText(value, options); }
  template <typename T>
  std::string operator()(const std::vector<T>& values) const {
    if (values.empty() && std::same_as<T, double>) return "floats[]";
    if (values.empty() && std::same_as<T, std::string>) return "strings[]";
    return StrCat("[", Join(values, *this), "]");
  }
};

// Writes one function. Text collects in `line_`, so that the lets it needs can go before it.
class Printer {
 public:
  explicit Printer(const PrintOptions& options)
      : options_(options), exprs_([this](const Value& buffer) { return NameOf(buffer); }) {}

  std::string FunctionText(const Function& function) {
    Add("func ", NameText(function.name), "(");
    AddNamed(function.body.parameters, function.parameter_names, &Printer::Declaration);
    Add(")");
    if (!function.default_names.empty()) {
      Add(" defaults (", Join(function.default_names, Quoted), ")");
    }
    Open();
    const std::string header = std::exchange(text_, "");
    for (const Node& node : function.body.nodes) AddNode(node);
    Add(function.body.results.empty() ? "return" : "return ");
    AddNamed(function.body.results, function.result_names, &Printer::Use);
    EndLine();
    Close();
    EndLine();
    return StrCat(header, constant_lines_, text_);
  }

  std::string FunctionText(const LoopFunction& function) {
    Add(function.is_entry_point ? "entry " : "func ", NameText(function.name));
    Add(" (", Declarations(function.buffers), ")");
    Add(" (", exprs_.List(function.scalars), ")", function.saturates ? " saturates" : "");
    if (function.block_threads != 0) Add(" threads ", function.block_threads);
    AddBlock(function.body);
    EndLine();
    return std::move(text_);
  }

 private:
  template <typename... Parts>
  void Add(const Parts&... parts) {
    absl::StrAppend(&line_, parts...);
  }

  void EndLine() {
    const std::string indent(2 * static_cast<size_t>(depth_), ' ');
    for (const std::string& let : exprs_.TakeLets()) absl::StrAppend(&text_, indent, let, "\n");
    absl::StrAppend(&text_, indent, std::exchange(line_, ""), "\n");
  }

  void Open() {
    Add(" {");
    EndLine();
    ++depth_;
  }

  void Close() {
    --depth_;
    Add("}");
  }

  std::string NameOf(const Value& value) {
    if (const auto entry = names_.find(value); entry != names_.end()) return entry->second;
    if (!value.is_literal()) return names_[value] = StrCat("%", value_count_++);
    const std::string name = StrCat("@", constant_count_++);
    absl::StrAppend(&constant_lines_, "  const ", name, " = ", LiteralText(value),
                    value.label().empty() ? "" : " as " + Quoted(value.label()), "\n");
    return names_[value] = name;
  }

  std::string LiteralText(const Value& value) {
    if (value.constant() != nullptr) return TensorText(*value.constant(), options_);
    // An integer is usually a cast of sizes, and the parser adds that cast.
    const std::string elements = Join(*value.symbolic(), [&](const Expr& element) {
      if (element.is(ExprKind::kConstant)) return ScalarText(element.constant());
      const bool is_size =
          element.is(ExprKind::kCast) && element.operand(0).type() == DType::kIndex;
      return exprs_.Text(is_size ? element.operand(0) : element);
    });
    return StrCat(TypeText(value.type()), "{", elements, "}");
  }

  std::string Use(const Value& value) {
    if (!value.defined()) return "_";
    const bool is_small =
        value.constant() != nullptr && value.constant()->size() <= kInlineElements;
    return is_small || value.symbolic() != nullptr ? LiteralText(value) : NameOf(value);
  }

  std::string Uses(const std::vector<Value>& values) {
    return Join(values, [&](const Value& value) { return Use(value); });
  }

  std::string TypeText(const Type& type) {
    const std::string dims =
        Join(type.shape, [&](const Expr& dim) { return dim.defined() ? exprs_.Text(dim) : "?"; });
    return StrCat(type.is_optional ? "optional " : "", type.is_sequence ? "sequence " : "",
                  type.dtype, "[", type.has_rank ? dims : "*", "]");
  }

  std::string Declaration(const Value& value) {
    if (!value.defined()) return "_";
    const std::string name = NameOf(value);
    return StrCat(name, ": ", TypeText(value.type()));
  }

  std::string Declarations(const std::vector<Value>& values) {
    return Join(values, [&](const Value& value) { return Declaration(value); });
  }

  void AddNamed(const std::vector<Value>& values, const std::vector<std::string>& names,
                std::string (Printer::*format)(const Value&)) {
    for (size_t i = 0; i < values.size(); ++i) {
      Add(i == 0 ? "" : ", ", (this->*format)(values[i]));
      if (i < names.size()) Add(" as ", Quoted(names[i]));
    }
  }

  void AddNode(const Node& node) {
    if (!node.outputs.empty()) Add(Declarations(node.outputs), " = ");
    switch (node.kind) {
      case Node::Kind::kOperator:
      case Node::Kind::kBuiltin:
        Add(node.kind == Node::Kind::kBuiltin ? "builtin " : "", NameText(node.name));
        Add("(", Uses(node.inputs), ")");
        if (!node.attributes.empty()) {
          Add(" {",
              Join(node.attributes,
                   [&](const auto& entry) {
                     return StrCat(NameText(entry.first), " = ",
                                   std::visit(AttributeText{options_}, entry.second));
                   }),
              "}");
        }
        break;
      case Node::Kind::kKernel:
        AddKernel(node.kernel);
        break;
      case Node::Kind::kRequire:
      case Node::Kind::kAssume:
        Add(node.kind == Node::Kind::kRequire ? "require " : "assume ", exprs_.Text(node.exprs[0]),
            ", ", Quoted(node.name));
        for (size_t i = 1; i < node.exprs.size(); ++i) Add(", ", exprs_.Text(node.exprs[i]));
        break;
      case Node::Kind::kBind:
        Add("bind ", Join(node.exprs, [&](const Expr& symbol) {
              return StrCat(symbol.bounds().lower < 0 ? "signed " : "", exprs_.Text(symbol));
            }));
        Add(" = ", Uses(node.inputs));
        break;
      case Node::Kind::kIf:
        Add("if ", exprs_.Text(node.exprs[0]));
        Add(" with (", Uses(node.inputs), ")");
        AddRegion("then", node.regions[0]);
        AddRegion("else", node.regions[1]);
        break;
      case Node::Kind::kLoop:
        Add("loop (", Uses(node.inputs), ")");
        AddRegion("do", node.regions[0]);
        break;
    }
    if (!node.locations.empty()) Add(" at ", Join(node.locations, Quoted));
    EndLine();
  }

  void AddRegion(std::string_view keyword, const Region& region) {
    Add(" ", keyword, " (", Declarations(region.parameters), ")");
    Open();
    for (const Node& node : region.nodes) AddNode(node);
    Add(region.results.empty() ? "yield" : "yield ", Uses(region.results));
    EndLine();
    Close();
  }

  void AddAxes(std::string_view keyword, const std::vector<Expr>& axes) {
    Add(keyword, " (",
        Join(axes, [&](const Expr& axis) { return exprs_.Range(axis, axis.extent()); }), ")");
  }

  void AddKernel(const Kernel& kernel) {
    if (kernel.stages.size() == 1 && !kernel.tiled && kernel.scratch.empty()) {
      return AddStage(kernel.stages[0], {});
    }
    Add("kernel");
    if (kernel.tiled) AddAxes(" tile", kernel.tile_axes);
    std::vector<Expr> outer_axes = kernel.tile_axes;
    if (kernel.step.defined()) {
      AddAxes(" over", {kernel.step});
      outer_axes.push_back(kernel.step);
    }
    if (!kernel.scratch.empty()) Add(" scratch (", Declarations(kernel.scratch), ")");
    Open();
    for (const Stage& stage : kernel.stages) {
      AddStage(stage, outer_axes);
      EndLine();
    }
    Close();
    exprs_.ForgetVariables();
  }

  void AddStage(const Stage& stage, const std::vector<Expr>& outer_axes) {
    AddAxes(Name(stage.primitive), stage.axes);
    if (!stage.inner_axes.empty()) AddAxes(" over", stage.inner_axes);
    if (!stage.temporaries.empty()) Add(" scratch (", Declarations(stage.temporaries), ")");
    if (stage.primitive == Primitive::kSerial) {
      AddBlock(stage.body);
    } else {
      Open();
      std::vector<Expr> roots = ExprsOf(Block{WriteAll(stage.stores)});
      for (const Accumulator& member : stage.accumulators) {
        roots.insert(roots.end(), {member.identity, member.element, member.combine});
      }
      exprs_.ShareWithin(roots);
      AddMembers("init ", stage, &Accumulator::state, &Accumulator::identity);
      AddMembers("each ", stage, &Accumulator::incoming, &Accumulator::element);
      AddMembers("step ", stage, &Accumulator::state, &Accumulator::combine);
      for (const Store& store : stage.stores) {
        Add(StoreText(store));
        EndLine();
      }
      exprs_.ShareWithin({});
      Close();
    }
    exprs_.ForgetVariables(outer_axes);
  }

  void AddMembers(std::string_view keyword, const Stage& stage, Expr Accumulator::* variable,
                  Expr Accumulator::* value) {
    for (const Accumulator& member : stage.accumulators) {
      Add(keyword, exprs_.Text(member.*variable));
      Add(" = ", exprs_.Text(member.*value));
      EndLine();
    }
  }

  std::string StoreText(const Store& store) {
    const std::string place = exprs_.Access(store.buffer, store.indices, store.mask);
    return StrCat(place, " = ", exprs_.Text(store.value));
  }

  void AddBlock(const Block& block) {
    Open();
    for (const Stmt& stmt : block) {
      AddStmt(stmt);
      EndLine();
    }
    Close();
  }

  void AddStmt(const Stmt& stmt) {
    // Locals change between statements, so a name for part of one would mislead in the next.
    std::vector<Expr> roots = ExprsOf(Block{WriteAll(stmt.stores)});
    roots.insert(roots.end(), stmt.exprs.begin(), stmt.exprs.end());
    exprs_.ShareWithin(roots);
    switch (stmt.kind) {
      case Stmt::Kind::kFor:
      case Stmt::Kind::kParallel:
        Add(stmt.kind == Stmt::Kind::kFor ? "for " : "parallel ",
            exprs_.Range(stmt.vars[0], stmt.exprs[0]));
        return AddBlock(stmt.body);
      case Stmt::Kind::kWhile:
      case Stmt::Kind::kIf:
        Add(stmt.kind == Stmt::Kind::kIf ? "if " : "while ", exprs_.Text(stmt.exprs[0]));
        AddBlock(stmt.body);
        if (stmt.otherwise.empty()) return;
        Add(" else");
        return AddBlock(stmt.otherwise);
      case Stmt::Kind::kAssign:
        Add(exprs_.List(stmt.vars), " = ");
        return Add(exprs_.List(stmt.exprs));
      case Stmt::Kind::kStore:
        return Add(Join(stmt.stores, [&](const Store& store) { return StoreText(store); }));
      case Stmt::Kind::kAllocate:
        Add("allocate ", Declaration(stmt.addresses[0].buffer));
        if (stmt.space == MemorySpace::kStack) return;
        return Add(stmt.space == MemorySpace::kShared ? " in shared at " : " in scratch at ",
                   exprs_.Text(stmt.addresses[0].offset));
      case Stmt::Kind::kCall:
      case Stmt::Kind::kIntrinsic:
        if (!stmt.vars.empty()) Add(exprs_.List(stmt.vars), " = ");
        Add(stmt.callee != nullptr ? "call " + stmt.callee->name : stmt.name, "(");
        Add(Join(stmt.addresses, [&](const Address& address) {
          return "&" + exprs_.Access(address.buffer, {&address.offset, 1}, true);
        }));
        return Add(stmt.addresses.empty() || stmt.exprs.empty() ? "" : ", ",
                   exprs_.List(stmt.exprs), ")");
    }
  }

  const PrintOptions options_;
  text::ExprPrinter exprs_;
  absl::flat_hash_map<Value, std::string> names_;
  int value_count_ = 0;
  int constant_count_ = 0;
  int depth_ = 0;
  std::string constant_lines_;
  std::string line_;
  std::string text_;
};

void PrintWithCallees(const LoopFunction& function, absl::flat_hash_set<std::string>& printed,
                      std::string& text) {
  Walk(function.body, [&](const Stmt& stmt) {
    if (stmt.callee != nullptr && printed.insert(stmt.callee->name).second) {
      PrintWithCallees(*stmt.callee, printed, text);
      text += "\n";
    }
  });
  text += Printer({.elide_constants = true}).FunctionText(function);
}

}  // namespace

std::string Print(const Module& module, const PrintOptions& options) {
  std::string text = StrCat("weft ", text::kVersion, "\n");
  for (const auto& [key, value] : module.metadata) {
    absl::StrAppend(&text, "metadata ", Quoted(key), " = ", Quoted(value), "\n");
  }
  for (const Function& function : module.functions) {
    absl::StrAppend(&text, "\n", Printer(options).FunctionText(function));
  }
  return text;
}

std::string Print(const LoopFunction& function) {
  absl::flat_hash_set<std::string> printed;
  std::string text;
  PrintWithCallees(function, printed, text);
  return text;
}

}  // namespace weft
