#include "ops/einsum.h"

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "ops/broadcast.h"
#include "ops/definition.h"

namespace weft::ops {
namespace {

// Einsum labels each axis with a letter. Those of an ellipsis get negative numbers, -1 for its
// last.
using Labels = std::vector<int>;

constexpr std::string_view kEllipsis = "...";

bool Has(const Labels& labels, int label) { return std::ranges::count(labels, label) > 0; }

int CountLetters(std::string_view term) {
  return static_cast<int>(std::ranges::count_if(term, absl::ascii_isalpha));
}

Labels ParseTerm(std::string_view term, int ellipsis_rank) {
  Labels labels;
  const size_t ellipsis = term.find(kEllipsis);
  for (size_t i = 0; i < term.size(); ++i) {
    if (i == ellipsis) {
      for (int label = -ellipsis_rank; label < 0; ++label) labels.push_back(label);
      i += kEllipsis.size() - 1;
    } else if (absl::ascii_isalpha(term[i])) {
      labels.push_back(term[i]);
    } else {
      Fail("the equation has a malformed term: ", term);
    }
  }
  return labels;
}

struct Factor {
  Value tensor;
  Labels labels;
};

// Evaluates an equation two factors at a time, summing over each label as early as possible.
class Einsum {
 public:
  Einsum(Builder& b, const OperatorCall& call) : b_(b) {
    std::string equation = call.Get<std::string>("equation");
    std::erase(equation, ' ');
    const std::vector<std::string> sides = absl::StrSplit(equation, "->");
    const std::vector<std::string> terms = absl::StrSplit(sides[0], ',');
    if (sides.size() > 2 || terms.size() != call.inputs.size()) {
      Fail("the equation ", equation, " does not fit ", call.inputs.size(), " inputs");
    }
    int ellipsis_rank = 0;
    std::map<int, int> uses;
    for (int k = 0; k < std::ssize(terms); ++k) {
      const int spare = std::max(call.input(k).rank() - CountLetters(terms[k]), 0);
      factors_.push_back({call.input(k), ParseTerm(terms[k], spare)});
      RequireRank(call.input(k), static_cast<int>(factors_[k].labels.size()),
                  "the operand " + terms[k]);
      ellipsis_rank = std::max(ellipsis_rank, spare);
      for (int axis = 0; const int label : factors_[k].labels) {
        const Expr& extent = call.input(k).dim(axis++);
        extents_[label] =
            uses[label]++ == 0 ? extent : BroadcastShapes(b, {{extents_[label]}, {extent}})[0];
      }
    }
    if (sides.size() == 2) result_ = ParseTerm(sides[1], ellipsis_rank);
    for (const auto& [label, count] : uses) {
      if (sides.size() == 1 && (label < 0 || count == 1)) result_.push_back(label);
    }
    for (const int label : result_) {
      if (!uses.contains(label) || std::ranges::count(result_, label) > 1) {
        Fail("the result of ", equation, " has a label that is new or repeated");
      }
    }
  }

  Value Evaluate() {
    for (size_t k = 0; k < factors_.size() && factors_.size() > 1; ++k) {
      const Labels needed = Needed(k, k);
      if (needed.size() < factors_[k].labels.size()) factors_[k] = Sum({factors_[k]}, needed);
    }
    while (factors_.size() > 2) {
      const auto [first, second] = CheapestPair();
      factors_[first] = Sum({factors_[first], factors_[second]}, Needed(first, second));
      factors_.erase(factors_.begin() + static_cast<int64_t>(second));
    }
    return Sum(factors_, result_).tensor;
  }

 private:
  // The labels of two factors that the result or another factor also has.
  Labels Needed(size_t first, size_t second) const {
    Labels needed;
    for (const size_t own : {first, second}) {
      for (const int label : factors_[own].labels) {
        bool is_used = Has(result_, label);
        for (size_t k = 0; k < factors_.size(); ++k) {
          is_used |= k != first && k != second && Has(factors_[k].labels, label);
        }
        if (is_used && !Has(needed, label)) needed.push_back(label);
      }
    }
    return needed;
  }

  // The two factors with the smallest product.
  std::pair<size_t, size_t> CheapestPair() const {
    constexpr int64_t kTypicalExtent = 64;
    std::pair<size_t, size_t> best = {0, 1};
    double smallest = kInfinity;
    for (size_t second = 1; second < factors_.size(); ++second) {
      for (size_t first = 0; first < second; ++first) {
        double size = 1;
        for (const Expr& extent : ShapeOf(Needed(first, second))) {
          size *= static_cast<double>(extent.AsInt().value_or(kTypicalExtent));
        }
        if (size < smallest) best = {first, second};
        smallest = std::min(smallest, size);
      }
    }
    return best;
  }

  Shape ShapeOf(const Labels& labels) const {
    Shape shape;
    for (const int label : labels) shape.push_back(extents_.at(label));
    return shape;
  }

  // The product of one or two factors, summed over all labels but `kept`.
  Factor Sum(const std::vector<Factor>& factors, const Labels& kept) {
    Labels all = kept;
    for (const Factor& factor : factors) {
      for (const int label : factor.labels) {
        if (!Has(all, label)) all.push_back(label);
      }
    }
    const auto reader = [&](const Factor& factor) {
      return [&](const Indices& i, const Indices& r) {
        const Indices point = Join({i, r});
        Indices own;
        for (const int label : factor.labels) {
          own.push_back(point[std::ranges::find(all, label) - all.begin()]);
        }
        return Widen(BroadcastLoad(b_, factor.tensor, ShapeOf(factor.labels), own));
      };
    };
    const Shape shape = ShapeOf(kept);
    const Shape inner = From(ShapeOf(all), static_cast<int>(kept.size()));
    if (inner.empty()) {
      return {b_.Map(shape,
                     [&](const Indices& i) {
                       const Expr first = reader(factors[0])(i, {});
                       return factors.size() == 1 ? first : first * reader(factors[1])(i, {});
                     }),
              kept};
    }
    return {factors.size() == 1 ? b_.Reduce(shape, inner, ExprKind::kAdd, reader(factors[0]))
                                : b_.Contract(shape, inner, reader(factors[0]), reader(factors[1])),
            kept};
  }

  Builder& b_;
  std::vector<Factor> factors_;
  std::map<int, Expr> extents_;
  Labels result_;
};

Value EvaluateEinsum(Builder& b, const OperatorCall& call) {
  const DType type = CommonType(call.inputs);
  return Converted(b, Einsum(b, call).Evaluate(), type);
}

}  // namespace

Registry EinsumOperators() { return {{"Einsum", Define({"equation"}, EvaluateEinsum)}}; }

}  // namespace weft::ops
