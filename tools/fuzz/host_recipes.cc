#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "tools/fuzz/recipe.h"

namespace weft::fuzz {
namespace {

using absl::StrCat;
using absl::Substitute;
using enum Types;

void ControlFlow(Grower& g) {
  const Operand x = g.Pick(kFloat);
  const Operand y = g.Broadcasting(x.dtype(), x.shape(), false);
  const std::string type = OnnxTypeName(x.dtype());
  const std::string op = g.OneOf({"Add", "Mul", "Max"});
  if (g.Chance(0.5)) {
    g.Emit("If", {g.Shaped(DType::kBool, {})},
           Substitute("then_branch = yes () => ($0[] a) { a = $1 ($2, $3) }, "
                      "else_branch = no () => ($0[] b) { b = Tanh ($2) }",
                      type, op, x.name, y.name),
           1, {x, y});
    return;
  }
  g.Emit("Loop", {g.Number(DType::kI64, static_cast<double>(g.Between(0, 3))), kAbsent, x},
         Substitute("body = step (int64 i, bool go, $0[] s) => (bool more, $0[] next) "
                    "{ more = Identity (go) next = $1 (s, $2) }",
                    type, op, y.name),
         1, {y});
}

void Scan(Grower& g) {
  const Operand x = g.Pick(kFloat, 1);
  g.Emit("Scan", {g.Shaped(x.dtype(), {x.shape().begin() + 1, x.shape().end()}), x},
         Join({"num_scan_inputs = 1", "scan_input_directions = " + List({g.Between(0, 1)}),
               Substitute("body = step ($0[] s, $0[] row) => ($0[] next, $0[] out) "
                          "{ next = $1 (s, row) out = Neg (next) }",
                          OnnxTypeName(x.dtype()), g.OneOf({"Add", "Max"}))}),
         2);
}

void OnSequences(Grower& g) {
  const Operand x = g.Pick(kNumber, 1);
  const std::string along = StrCat("axis = ", g.Axis(x));
  const auto position = [&] { return g.Indices({}, -1, 0); };
  const auto element = [&] { return g.Shaped(x.dtype(), x.shape()); };
  Operand sequence =
      g.Chance(0.4) ? g.Private("SplitToSequence", {x, Maybe(g, g.Indices({}, 1, 3))}, along)
      : g.Chance(0.6)
          ? g.Private("SequenceConstruct", {x, element(), element()})
          : g.Private("SequenceInsert",
                      {g.Private("SequenceEmpty", {}, TypeAttribute("dtype", x.dtype())), x});
  if (g.Chance(0.4))
    sequence = g.Private("SequenceInsert", {sequence, element(), Maybe(g, position())});
  if (g.Chance(0.4)) sequence = g.Private("SequenceErase", {sequence, Maybe(g, position())});
  if (g.Chance(0.25)) {
    sequence = g.Private("SequenceMap", {sequence},
                         Substitute("body = each ($0[] e) => ($0[] twice) { twice = Add (e, e) }",
                                    OnnxTypeName(x.dtype())));
  }
  if (g.Chance(0.2)) {
    g.Emit("SequenceLength", {sequence});
  } else if (g.Chance(0.5)) {
    g.Emit("SequenceAt", {sequence, position()});
  } else {
    g.Emit("ConcatFromSequence", {sequence}, Join({along, Flag(g, "new_axis")}));
  }
}

void OnOptionals(Grower& g) {
  g.Emit(g.OneOf({"OptionalGetElement", "OptionalHasElement"}),
         {g.Private("Optional", {g.Pick(kNumber)})});
}

void OnStrings(Grower& g) {
  const Operand x = g.Pick(kString, 0, 2);
  switch (g.Between(0, 5)) {
    case 0:
      g.Emit(g.OneOf({"StringConcat", "StringConcat", "Equal"}),
             {x, g.Broadcasting(x.dtype(), x.shape())});
      return;
    case 1:
      g.Emit("RegexFullMatch", {x}, Choice(g, "pattern", {"a.*", "[0-9-]+", "(a|b| )*"}));
      return;
    case 2:
      g.Emit("StringSplit", {x},
             Join({g.OneOf({"", "delimiter = \"a\""}), g.OneOf({"", "maxsplit = 1"})}), 2);
      return;
    case 3:
      g.Emit("StringNormalizer", {g.Pick(kString, 1, 1)},
             Join({Choice(g, "case_change_action", {"LOWER", "UPPER", "NONE"}),
                   Flag(g, "is_case_sensitive"), "stopwords = [\"a\"], locale = \"C\""}));
      return;
    default:
      g.Emit("TfIdfVectorizer", {g.Indices(Draw(g, g.Between(1, 2), 1, 9), 0, 3)},
             Join({Choice(g, "mode", {"TF", "IDF", "TFIDF"}), Flag(g, "min_gram_length", 1, 2),
                   Flag(g, "max_skip_count", 0, 2),
                   "max_gram_length = 2, ngram_counts = [0, 2], ngram_indexes = [0, 1, 3, 2], "
                   "pool_int64s = [1, 2, 0, 1, 2, 2]"}));
  }
}

// Only results that no draw can change, since each side draws numbers of its own.
void Random(Grower& g) {
  const Operand x = g.Pick(kFloat, 1);
  const bool like = g.Chance(0.5);
  const auto draw = [&](const char* op, const std::string& attributes) {
    return like ? g.Private(StrCat(op, "Like"), {x}, attributes)
                : g.Private(op, {},
                            Join({attributes, "shape = " + List(x.shape()),
                                  TypeAttribute("dtype", x.dtype())}));
  };
  const auto zeros_and_ones = [&](const Ints& shape) { return g.Indices(shape, 0, 1, x.dtype()); };
  switch (g.Between(0, 3)) {
    case 0:
      g.Emit("Round", {draw("RandomUniform", "low = 2.6, high = 3.4")});
      return;
    case 1:
      g.Emit("Round", {draw("RandomNormal", "mean = -2.0, scale = 0.01")});
      return;
    case 2:
      g.Emit("Bernoulli", {zeros_and_ones(x.shape())});
      return;
    default: {
      const Operand logits =
          g.Private("OneHot", {g.Indices({x.dim(0)}, 0, 4), g.Number(DType::kI64, 5),
                               g.Given(Tensor::FromDoubles(DType::kF32, {2}, {-200, 0}))});
      g.Emit("Multinomial", {logits}, Flag(g, "sample_size", 1, 3));
    }
  }
}

}  // namespace

Recipes HostRecipes() {
  return {
      {2, ControlFlow}, {1, Scan}, {2, OnSequences}, {1, OnOptionals}, {2, OnStrings}, {2, Random},
  };
}

}  // namespace weft::fuzz
