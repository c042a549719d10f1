#include "passes/eliminate_common_subexpressions.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "ir/traverse.h"

namespace weft {
namespace {

// A node or a literal, flattened. Each list comes after its length, so that equal signatures mean
// equal things.
using Signature = std::vector<std::variant<int64_t, std::string, Expr, Value>>;

class SignatureWriter {
 public:
  static std::optional<Signature> Of(const Node& node) {
    SignatureWriter writer;
    if (node.kind == Node::Kind::kRequire || node.kind == Node::Kind::kAssume) {
      return Signature{node.exprs[0]};
    }
    if (node.kind == Node::Kind::kKernel) {
      writer.Add(node.kernel);
    } else if (node.kind == Node::Kind::kOperator) {
      writer.AddAll(node.name, std::ssize(node.outputs), node.inputs);
      for (const auto& [name, attribute] : node.attributes) {
        writer.AddAll(name, static_cast<int64_t>(attribute.index()));
        std::visit([&](const auto& value) { writer.Add(value); }, attribute);
      }
    } else {
      return std::nullopt;
    }
    return std::move(writer.signature_);
  }

 private:
  template <typename... Parts>
  void AddAll(const Parts&... parts) {
    (Add(parts), ...);
  }

  template <typename T>
  void Add(const std::vector<T>& items) {
    Add(std::ssize(items));
    for (const T& item : items) Add(item);
  }

  void Add(int64_t number) { signature_.emplace_back(number); }
  void Add(double number) { Add(std::bit_cast<int64_t>(number)); }
  void Add(const std::string& text) { signature_.emplace_back(text); }
  void Add(const Expr& expr) {
    signature_.emplace_back(expr.has_loads() ? anonymize_(expr) : expr);
  }

  void Add(const Tensor& tensor) {
    AddAll(tensor.TypeString());
    if (tensor.dtype() != DType::kString) return Add(std::string(tensor.bytes()));
    for (int64_t i = 0; i < tensor.size(); ++i) Add(tensor.data<std::string>()[i]);
  }

  // A kernel's own buffers go by their positions.
  void Add(const Value& value) {
    if (const auto own = std::ranges::find(own_, value); own != own_.end()) {
      return AddAll(own - own_.begin(), static_cast<int64_t>(value.dtype()), value.shape());
    }
    if (value.defined()) return signature_.push_back(value);
    Add(std::string());
  }

  void Add(const Store& store) { AddAll(store.buffer, store.indices, store.value, store.mask); }

  void Add(const Accumulator& member) {
    AddAll(member.state, member.incoming, member.identity, member.element, member.combine);
  }

  void Add(const Stmt& stmt) {
    AddAll(static_cast<int64_t>(stmt.kind), stmt.vars, stmt.exprs, stmt.stores, stmt.body,
           stmt.otherwise);
  }

  void Add(const Stage& stage) {
    AddAll(static_cast<int64_t>(stage.primitive), stage.axes, stage.inner_axes, stage.accumulators,
           stage.stores, stage.body, stage.temporaries);
  }

  void Add(const Kernel& kernel) {
    for (const Stage& stage : kernel.stages) {
      std::ranges::copy(WrittenBy(stage), std::back_inserter(own_));
      std::ranges::copy(stage.temporaries, std::back_inserter(own_));
    }
    AddAll(int64_t{kernel.tiled}, kernel.tile_axes, kernel.scratch, kernel.stages);
    if (kernel.step.defined()) Add(kernel.step);
  }

  Signature signature_;
  std::vector<Value> own_;
  ExprMapper anonymize_ = BottomUp([this](const Expr& x) {
    const auto own = x.is(ExprKind::kLoad) ? std::ranges::find(own_, x.buffer()) : own_.end();
    if (own == own_.end()) return x;
    return Intrinsic(absl::StrCat("own", own - own_.begin()), x.type(), x.operands());
  });
};

class Eliminator {
 public:
  void Eliminate(Region& region) {
    const auto replace = [&](const Value& value) { return Replace(value); };
    absl::flat_hash_map<Signature, std::vector<Value>> outputs;
    std::vector<Node> kept;
    for (Node& node : region.nodes) {
      MapInputs(node, replace);
      if (std::optional<Signature> signature = SignatureWriter::Of(node)) {
        const auto [first, is_new] = outputs.try_emplace(*std::move(signature), node.outputs);
        if (!is_new) {
          for (size_t i = 0; i < node.outputs.size(); ++i) {
            replacements_[node.outputs[i]] = first->second[i];
          }
          continue;
        }
      }
      kept.push_back(std::move(node));
    }
    region.nodes = std::move(kept);
    for (Value& result : region.results) result = Replace(result);
  }

 private:
  Value Replace(const Value& value) {
    if (const auto entry = replacements_.find(value); entry != replacements_.end()) {
      return entry->second;
    }
    if (!value.is_literal() || value.dtype() == DType::kString) return value;
    // The entry in `replacements_` keeps the viewed bytes alive.
    const LiteralKey key{value.dtype(), value.shape(),
                         value.constant() != nullptr ? value.constant()->bytes() : "",
                         value.symbolic() != nullptr ? *value.symbolic() : std::vector<Expr>()};
    return replacements_[value] = literals_.try_emplace(key, value).first->second;
  }

  using LiteralKey = std::tuple<DType, Shape, std::string_view, std::vector<Expr>>;

  absl::flat_hash_map<Value, Value> replacements_;
  absl::flat_hash_map<LiteralKey, Value> literals_;
};

}  // namespace

void EliminateCommonSubexpressions(Function& function, const PassContext& /*context*/) {
  Eliminator eliminator;
  ForEachRegion(function.body, [&](Region& region) { eliminator.Eliminate(region); });
}

}  // namespace weft
