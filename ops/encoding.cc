#include "ops/encoding.h"

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "ops/definition.h"
#include "ops/indexing.h"

namespace weft::ops {
namespace {

Value OneHot(Builder& b, const OperatorCall& call) {
  const Value& labels = call.input(0);
  const Value& values = call.input(2);
  RequireShape(b, values, {2}, "the values");
  const Expr depth = ReadSize(b, Converted(b, call.input(1), DType::kI64), "the depth");
  const int axis = NormalizeAxis(call.Get<int64_t>("axis", -1), labels.rank() + 1);
  return b.Map(Insert(labels.shape(), axis, depth), [&](const Indices& i) {
    const Expr label = DataIndex(labels(Remove(i, axis)));
    const Expr counts_from_end = Expr(!IsUnsigned(labels.dtype())) & (label < 0);
    return Select(Eq(Select(counts_from_end, label + depth, label), i[axis]), values({1}),
                  values({0}));
  });
}

// N-grams of one length, and the number of each in the pool.
using Vocabulary = std::map<Ints, int64_t>;

// One for each length, from 1 on.
std::vector<Vocabulary> ReadVocabularies(const OperatorCall& call) {
  const Ints& pool = call.Get<Ints>("pool_int64s");
  const Ints& columns = call.Get<Ints>("ngram_indexes");
  Ints starts = call.Get<Ints>("ngram_counts");
  starts.push_back(std::ssize(pool));
  if (starts[0] < 0 || !std::ranges::is_sorted(starts)) Fail("ngram_counts does not fit the pool");
  std::vector<Vocabulary> vocabularies(starts.size() - 1);
  int64_t count = 0;
  for (int64_t n = 1; n < std::ssize(starts); ++n) {
    if ((starts[n] - starts[n - 1]) % n != 0) Fail("the pool holds part of a ", n, "-gram");
    for (int64_t at = starts[n - 1]; at < starts[n]; at += n, ++count) {
      if (count >= std::ssize(columns) || columns[count] < 0) Fail("an n-gram has no valid index");
      vocabularies[n - 1].emplace(Ints(pool.begin() + at, pool.begin() + at + n), count);
    }
  }
  return vocabularies;
}

// The number of `gram`, by an unrolled binary search, or -1.
Expr FindGram(const Vocabulary& vocabulary, const std::vector<Expr>& gram) {
  const int64_t n = std::ssize(gram);
  const int64_t size = std::ssize(vocabulary);
  Ints rows;
  for (const auto& [entry, number] : vocabulary) {
    rows.insert(rows.end(), entry.begin(), entry.end());
    rows.push_back(number);
  }
  const Value table = Value::Constant(Tensor::FromInts(DType::kI64, {size, n + 1}, rows));
  // The last row that does not come after the gram is among `count` from `first` on.
  Expr first = Constant(DType::kI32, 0);
  for (int64_t count = size; count > 1; count -= count / 2) {
    const Expr middle = first + count / 2;
    Expr is_after = false;
    for (int64_t k = n - 1; k >= 0; --k) {
      const Expr item = table({Cast(DType::kIndex, middle), k});
      is_after = (item > gram[k]) | (Eq(item, gram[k]) & is_after);
    }
    first = Select(is_after, first, middle);
  }
  const Expr row = Cast(DType::kIndex, first);
  Expr matches = true;
  for (int64_t k = 0; k < n; ++k) matches = matches & Eq(table({row, k}), gram[k]);
  return Select(matches, table({row, n}), -1);
}

// Adds the n-grams of each row of `x` to `scores`.
Value ScoreGrams(Builder& b, const OperatorCall& call, const Value& x, const Value& scores,
                 const Vocabulary& vocabulary) {
  const int64_t n = std::ssize(vocabulary.begin()->first);
  const Expr& length = x.dim(1);
  const Shape places = {n == 1 ? 1 : Min(call.Get<int64_t>("max_skip_count"), length) + 1, length};
  const Value found = b.Map(Join({{x.dim(0)}, places}), [&](const Indices& i) {
    const Expr fits = i[2] + (n - 1) * (i[1] + 1) < length;
    std::vector<Expr> gram;
    for (int64_t k = 0; k < n; ++k) {
      gram.push_back(Cast(DType::kI64, x({i[0], i[2] + k * (i[1] + 1)}, fits)));
    }
    return Select(fits, FindGram(vocabulary, gram), -1);
  });
  const std::string mode = Choice(call, "mode", {"TF", "IDF", "TFIDF"});
  const Ints& indexes = call.Get<Ints>("ngram_indexes");
  const std::vector<double> ones(indexes.size(), 1);
  const std::vector<double> given = mode == "TF" ? ones : call.Get("weights", ones);
  const Value columns =
      Value::Constant(Tensor::FromInts(DType::kI64, {std::ssize(indexes)}, indexes));
  if (given.size() != indexes.size()) Fail("weights and ngram_indexes differ in length");
  const Value weights =
      Value::Constant(Tensor::FromDoubles(DType::kF64, {std::ssize(given)}, given));
  return b.Scatter(scores, {x.dim(0)}, places,
                   [&](const Indices& i, const Indices& r, Store& store) {
                     const Expr number = Cast(DType::kIndex, found(Join({i, r})));
                     store.mask = number >= 0;
                     store.indices = {i[0], Cast(DType::kIndex, columns({number}, store.mask))};
                     store.value = weights({number}, store.mask);
                     if (mode != "IDF")
                       store.value = store.value + store.buffer(store.indices, store.mask);
                   });
}

Value TfIdfVectorizer(Builder& b, const OperatorCall& call) {
  const Value& input = call.input(0);
  RequireInteger(input, "the input");
  if (input.rank() > 2) Fail("the input must have rank 1 or 2, not ", input.rank());
  const Value x = input.rank() == 2 ? input : Reshaped(b, input, {1, input.size()});
  const std::vector<Vocabulary> vocabularies = ReadVocabularies(call);
  const Ints& columns = call.Get<Ints>("ngram_indexes");
  const int64_t most_skipped = call.Get<int64_t>("max_skip_count");
  if (columns.empty() || most_skipped < 0) Fail("ngram_indexes or max_skip_count is invalid");
  const int64_t width = std::min(std::ranges::max(columns), kMaxSymbolMagnitude) + 1;
  Value scores = b.Map({x.dim(0), width}, [](const Indices&) { return 0.0; });
  for (int64_t n = 1; const Vocabulary& vocabulary : vocabularies) {
    const bool is_counted =
        n >= call.Get<int64_t>("min_gram_length") && n <= call.Get<int64_t>("max_gram_length");
    if (is_counted && !vocabulary.empty()) scores = ScoreGrams(b, call, x, scores, vocabulary);
    ++n;
  }
  scores = Converted(b, scores, DType::kF32);
  return input.rank() == 2 ? scores : Reshaped(b, scores, {width});
}

}  // namespace

Registry EncodingOperators() {
  return {
      {"OneHot", Define({"axis"}, OneHot)},
      {"TfIdfVectorizer", Define({"max_gram_length", "max_skip_count", "min_gram_length", "mode",
                                  "ngram_counts", "ngram_indexes", "pool_int64s", "weights"},
                                 TfIdfVectorizer)},
  };
}

}  // namespace weft::ops
