#include "ir/polynomial.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <utility>

#include "ir/expr_node.h"

namespace weft {
namespace {

using enum ExprKind;

int64_t WrappedSum(uint64_t a, uint64_t b) { return static_cast<int64_t>(a + b); }
int64_t WrappedProduct(uint64_t a, uint64_t b) { return static_cast<int64_t>(a * b); }

Monomial ToMonomial(const Expr& term) {
  if (const auto constant = term.AsInt()) return {*constant, {}};
  if (!term.is(kMul)) return {1, {term}};
  Monomial result{term.operands().back().AsInt().value_or(1), term.operands()};
  if (result.atoms.back().is(kConstant)) result.atoms.pop_back();
  return result;
}

bool TermPrecedes(const Monomial& a, const Monomial& b) {
  if (a.atoms.empty() || b.atoms.empty()) return !a.atoms.empty();
  return std::ranges::lexicographical_compare(a.atoms, b.atoms, Precedes);
}

// What may stand for one atom of a term without making the term larger.
struct Relaxation {
  std::vector<Polynomial> choices;
  bool needs_all = false;  // Otherwise any one choice is a lower bound.
};

Relaxation Relax(const Expr& atom, int64_t coefficient) {
  const bool wants_upper = coefficient < 0;
  const Polynomial one(Expr(1));
  const Polynomial scale{Expr(coefficient)};
  const auto operand = [&](int i) { return Polynomial(atom.operand(i)); };
  switch (atom.kind()) {
    case kVar:
      if (atom.operands().empty()) return {};
      return {{wants_upper ? (operand(0) - one) * scale : Polynomial()}};
    case kFloorMod:
      if (!wants_upper) return {};
      if (atom.operand(0).bounds().lower < 0) return {{(operand(1) - one) * scale}};
      return {{(operand(1) - one) * scale, operand(0) * scale}};
    case kFloorDiv:
      if (const auto divisor = atom.operand(1).AsInt(); divisor && coefficient % *divisor == 0) {
        const Polynomial multiple = wants_upper ? operand(0) : operand(0) - operand(1) + one;
        return {{multiple * Polynomial(Expr(coefficient / *divisor))}};
      }
      if (wants_upper && atom.operand(0).bounds().lower >= 0) return {{operand(0) * scale}};
      return {};
    case kMin:
    case kMax:
      return {{operand(0) * scale, operand(1) * scale}, atom.is(kMax) == wants_upper};
    case kSelect:
      return {{operand(1) * scale, operand(2) * scale}, true};
    default:
      return {};
  }
}

// Replaces one atom at a time by its extreme, so that terms cancel. The tallest goes first, since
// its extreme may mention the others: in `n - 8*t - r - 1` with r < min(8, n - 8*t), relaxing r
// cancels both t and n.
bool ProveNonNegative(const Polynomial& x, int& budget) {
  if (x.bounds().lower >= 0) return true;
  if (--budget < 0) return false;
  const Monomial* best_term = nullptr;
  Monomial best_rest;
  Relaxation best;
  int best_height = -1;
  for (const Monomial& term : x.terms()) {
    for (const Expr& atom : term.atoms) {
      const int height = 2 * atom.node().height + (term.coefficient < 0);
      if (height <= best_height || atom.operands().empty()) continue;
      Monomial rest{1, term.atoms};
      rest.atoms.erase(std::ranges::find(rest.atoms, atom));
      if (rest.bounds().lower < 0) continue;
      Relaxation relaxation = Relax(atom, term.coefficient);
      if (relaxation.choices.empty()) continue;
      best_term = &term;
      best_rest = std::move(rest);
      best = std::move(relaxation);
      best_height = height;
    }
  }
  if (best_term == nullptr) return false;
  const Polynomial others = x - Polynomial({*best_term});
  const auto holds = [&](const Polynomial& choice) {
    return ProveNonNegative(others + choice * Polynomial({best_rest}), budget);
  };
  return best.needs_all ? std::ranges::all_of(best.choices, holds)
                        : std::ranges::any_of(best.choices, holds);
}

}  // namespace

Expr Monomial::ToExpr() const {
  std::vector<Expr> factors = atoms;
  if (coefficient != 1 || factors.empty()) factors.emplace_back(coefficient);
  return factors.size() == 1 ? factors[0] : Seal(kMul, DType::kIndex, std::move(factors));
}

Bounds Monomial::bounds() const {
  Bounds result{coefficient, coefficient};
  for (const Expr& atom : atoms) result = result * atom.bounds();
  return result;
}

std::optional<Monomial> Monomial::DividedBy(const Monomial& divisor) const {
  if (divisor.coefficient == 0 || coefficient == kMinusInfinity ||
      coefficient % divisor.coefficient != 0 ||
      !std::ranges::includes(atoms, divisor.atoms, Precedes)) {
    return std::nullopt;
  }
  Monomial quotient{coefficient / divisor.coefficient, {}};
  std::ranges::set_difference(atoms, divisor.atoms, std::back_inserter(quotient.atoms), Precedes);
  return quotient;
}

Monomial Monomial::Gcd(const Monomial& other) const {
  Monomial common{std::gcd(coefficient, other.coefficient), {}};
  std::ranges::set_intersection(atoms, other.atoms, std::back_inserter(common.atoms), Precedes);
  return common;
}

Polynomial::Polynomial(const Expr& x) {
  if (x.is(kAdd)) {
    for (const Expr& term : x.operands()) terms_.push_back(ToMonomial(term));
  } else if (x.AsInt() != 0) {
    terms_.push_back(ToMonomial(x));
  }
}

Polynomial::Polynomial(std::vector<Monomial> terms) {
  std::ranges::sort(terms, TermPrecedes);
  for (Monomial& term : terms) {
    if (!terms_.empty() && terms_.back().atoms == term.atoms) {
      terms_.back().coefficient = WrappedSum(terms_.back().coefficient, term.coefficient);
    } else {
      terms_.push_back(std::move(term));
    }
  }
  std::erase_if(terms_, [](const Monomial& term) { return term.coefficient == 0; });
}

Expr Polynomial::ToExpr() const {
  if (is_zero()) return 0;
  std::vector<Expr> terms;
  terms.reserve(terms_.size());
  for (const Monomial& term : terms_) terms.push_back(term.ToExpr());
  return terms.size() == 1 ? terms[0] : Seal(kAdd, DType::kIndex, std::move(terms));
}

Bounds Polynomial::bounds() const {
  Bounds result{0, 0};
  for (const Monomial& term : terms_) result = result + term.bounds();
  return result;
}

Polynomial Polynomial::operator+(const Polynomial& other) const {
  std::vector<Monomial> terms = terms_;
  terms.insert(terms.end(), other.terms_.begin(), other.terms_.end());
  return Polynomial(std::move(terms));
}

Polynomial Polynomial::operator-(const Polynomial& other) const {
  Polynomial negated = other;
  for (Monomial& term : negated.terms_) term.coefficient = WrappedProduct(term.coefficient, -1);
  return *this + negated;
}

Polynomial Polynomial::operator*(const Polynomial& other) const {
  std::vector<Monomial> terms;
  for (const Monomial& a : terms_) {
    for (const Monomial& b : other.terms_) {
      Monomial& product = terms.emplace_back(WrappedProduct(a.coefficient, b.coefficient));
      std::ranges::merge(a.atoms, b.atoms, std::back_inserter(product.atoms), Precedes);
    }
  }
  return Polynomial(std::move(terms));
}

bool Polynomial::IsNonNegative() const {
  int budget = 24;
  return bounds().upper >= 0 && ProveNonNegative(*this, budget);
}

Division Divide(const Polynomial& a, const Polynomial& b) {
  if (b.is_zero()) return {{}, a};
  // Only multiples of the divisor's highest term can start a multiple of the whole.
  const Monomial& lead = *std::ranges::max_element(
      b.terms(), {}, [](const Monomial& term) { return term.atoms.size(); });
  std::vector<Monomial> terms;
  for (const Monomial& term : a.terms()) {
    if (auto quotient = term.DividedBy(lead)) {
      terms.push_back(*std::move(quotient));
    } else if (term.atoms.empty() && lead.atoms.empty() && lead.coefficient > 0) {
      terms.push_back(
          {term.coefficient / lead.coefficient - (term.coefficient % lead.coefficient < 0)});
    }
  }
  Polynomial quotient(std::move(terms));
  Polynomial remainder = a - quotient * b;
  if (b.terms().size() > 1 && remainder.terms().size() >= a.terms().size()) return {{}, a};
  return {std::move(quotient), std::move(remainder)};
}

}  // namespace weft
