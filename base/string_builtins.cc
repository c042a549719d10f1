// Builtins for strings. Operators that only move or compare strings work on numbers that stand for
// them, and need only string_ranks and string_lookup.

#include <locale.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <cwchar>
#include <cwctype>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "base/builtin_support.h"
#include "re2/re2.h"

namespace weft::builtins {
namespace {

std::span<const std::string> Strings(Arguments arguments, size_t i) {
  const Tensor& tensor = Argument<Tensor>(arguments, i);
  if (tensor.dtype() != DType::kString)
    Fail("input ", i, " must hold strings, not ", tensor.dtype());
  return {tensor.data<std::string>(), static_cast<size_t>(tensor.size())};
}

const std::string& String(Arguments arguments, size_t i) {
  if (Strings(arguments, i).size() != 1) Fail("input ", i, " must have one element");
  return Strings(arguments, i)[0];
}

// A tensor with the shape of argument `like`, whose elements are `element` of their offsets.
template <typename Element>
Tensor Generate(DType dtype, Arguments arguments, size_t like, Element element) {
  Tensor result = Tensor::Uninitialized(dtype, Argument<Tensor>(arguments, like).shape());
  for (int64_t i = 0; i < result.size(); ++i) {
    if constexpr (std::same_as<decltype(element(i)), Scalar>) {
      result.Set(i, element(i));
    } else {
      result.data<std::string>()[i] = element(i);
    }
  }
  return result;
}

template <typename Text>
Tensor StringTensor(std::vector<int64_t> shape, const std::vector<Text>& strings) {
  Tensor tensor = Tensor::Uninitialized(DType::kString, std::move(shape));
  std::ranges::copy(strings, tensor.data<std::string>());
  return tensor;
}

// For each string of argument `i`, one more than its position in `sorted`, or 0 if it is not there.
template <typename Sorted>
Tensor NumberStrings(Arguments arguments, size_t i, const Sorted& sorted) {
  const auto strings = Strings(arguments, i);
  return Generate(DType::kI64, arguments, i, [&](int64_t k) {
    const auto place = std::lower_bound(sorted.begin(), sorted.end(), strings[k]);
    const bool found = place != sorted.end() && *place == strings[k];
    return Scalar::FromInt(DType::kI64, found ? place - sorted.begin() + 1 : 0);
  });
}

// (strings, sorted table) -> i64 numbers
Results Find(Arguments arguments, BuiltinState& /*state*/) {
  return {NumberStrings(arguments, 0, Strings(arguments, 1))};
}

// (strings...) -> table, i64 numbers...: the numbers compare as the strings do.
Results Ranks(Arguments arguments, BuiltinState& /*state*/) {
  std::vector<std::string_view> table;
  for (size_t i = 0; i < arguments.size(); ++i) {
    std::ranges::copy(Strings(arguments, i), std::back_inserter(table));
  }
  std::erase(table, "");
  std::ranges::sort(table);
  table.erase(std::ranges::unique(table).begin(), table.end());
  Results results = {StringTensor({std::ssize(table)}, table)};
  for (size_t i = 0; i < arguments.size(); ++i)
    results.push_back(NumberStrings(arguments, i, table));
  return results;
}

// (numbers, tables...) -> strings. 0 is the empty string, and the tables follow one another from 1.
Results Lookup(Arguments arguments, BuiltinState& /*state*/) {
  const std::vector<int64_t> numbers = Integers(arguments, 0);
  std::vector<int64_t> starts = {1};
  for (size_t i = 1; i < arguments.size(); ++i) {
    starts.push_back(starts.back() + std::ssize(Strings(arguments, i)));
  }
  return {Generate(DType::kString, arguments, 0, [&](int64_t k) -> std::string {
    if (numbers[k] < 0 || numbers[k] >= starts.back()) Fail("no string has number ", numbers[k]);
    const size_t table = std::ranges::upper_bound(starts, numbers[k]) - starts.begin();
    return table == 0 ? "" : Strings(arguments, table)[numbers[k] - starts[table - 1]];
  })};
}

// (strings, as many strings) -> strings
Results Concat(Arguments arguments, BuiltinState& /*state*/) {
  const auto a = Strings(arguments, 0);
  const auto b = Strings(arguments, 1);
  if (a.size() != b.size()) Fail("cannot pair ", a.size(), " strings with ", b.size());
  return {Generate(DType::kString, arguments, 0, [&](int64_t i) { return a[i] + b[i]; })};
}

// (strings, pattern) -> bools
Results FullMatch(Arguments arguments, BuiltinState& /*state*/) {
  const RE2 pattern(String(arguments, 1), RE2::Quiet);
  if (!pattern.ok()) Fail("the pattern is not a regular expression: ", pattern.error());
  const auto strings = Strings(arguments, 0);
  return {Generate(DType::kBool, arguments, 0, [&](int64_t i) {
    return Scalar::FromInt(DType::kBool, RE2::FullMatch(strings[i], pattern));
  })};
}

// As Python's str.split, where the empty delimiter stands for runs of white space. Unlike
// there, the last piece then loses its trailing space even after the most splits.
std::vector<std::string_view> Pieces(std::string_view text, std::string_view delimiter,
                                     int64_t most_splits) {
  std::vector<std::string_view> pieces;
  while (true) {
    if (delimiter.empty()) text = absl::StripAsciiWhitespace(text);
    if (delimiter.empty() && text.empty()) return pieces;
    size_t end = delimiter.empty() ? text.find_first_of(" \t\n\v\f\r") : text.find(delimiter);
    if (std::ssize(pieces) == most_splits) end = std::string_view::npos;
    pieces.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return pieces;
    text.remove_prefix(end + delimiter.size());
  }
}

// (strings, delimiter, most splits or -1) -> pieces along a new last axis, i64 counts
Results Split(Arguments arguments, BuiltinState& /*state*/) {
  std::vector<std::vector<std::string_view>> rows;
  int64_t width = 0;
  for (const std::string& text : Strings(arguments, 0)) {
    rows.push_back(Pieces(text, String(arguments, 1), Integer(arguments, 2)));
    width = std::max(width, std::ssize(rows.back()));
  }
  std::vector<int64_t> shape = Argument<Tensor>(arguments, 0).shape();
  shape.push_back(width);
  const Tensor pieces = Tensor::Uninitialized(DType::kString, shape);
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    std::ranges::copy(rows[i], pieces.data<std::string>() + i * width);
  }
  return {pieces, Generate(DType::kI64, arguments, 0, [&](int64_t i) {
            return Scalar::FromInt(DType::kI64, std::ssize(rows[i]));
          })};
}

// By Unicode's rules for single letters, whatever the locale of the process.
std::string ChangeCase(const std::string& text, bool upper) {
  if (std::ranges::all_of(text, absl::ascii_isascii)) {
    return upper ? absl::AsciiStrToUpper(text) : absl::AsciiStrToLower(text);
  }
  static const locale_t kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  if (kUtf8 == nullptr) Unsupported("changing the case of text needs the locale C.UTF-8");
  const absl::Cleanup restore = [previous = uselocale(kUtf8)] { uselocale(previous); };
  std::string changed;
  for (size_t i = 0; i < text.size();) {
    std::mbstate_t state{};
    wchar_t letter = 0;
    const size_t length = std::mbrtowc(&letter, &text[i], text.size() - i, &state);
    if (length > text.size()) Fail("\"", absl::CHexEscape(text), "\" is not UTF-8");
    char bytes[MB_LEN_MAX];
    const auto mapped = static_cast<wchar_t>(upper ? std::towupper(letter) : std::towlower(letter));
    changed.append(bytes, std::wcrtomb(bytes, mapped, &state));
    i += std::max<size_t>(length, 1);
  }
  return changed;
}

// (a row of strings, stop words, case sensitive, "NONE" | "LOWER" | "UPPER") -> a row of strings
Results Normalize(Arguments arguments, BuiltinState& /*state*/) {
  const bool case_sensitive = Integer(arguments, 2) != 0;
  const std::string& action = String(arguments, 3);
  const auto key = [&](const std::string& text) {
    return case_sensitive ? text : ChangeCase(text, /*upper=*/false);
  };
  std::vector<std::string> stop_words;
  std::ranges::transform(Strings(arguments, 1), std::back_inserter(stop_words), key);
  std::ranges::sort(stop_words);
  std::vector<std::string> kept;
  for (const std::string& text : Strings(arguments, 0)) {
    if (!stop_words.empty() && std::ranges::binary_search(stop_words, key(text))) continue;
    kept.push_back(action == "NONE" ? text : ChangeCase(text, action == "UPPER"));
  }
  if (kept.empty()) kept.emplace_back();
  std::vector<int64_t> shape(std::max(Argument<Tensor>(arguments, 0).rank(), 1), 1);
  shape.back() = std::ssize(kept);
  return {StringTensor(shape, kept)};
}

// (numbers) -> strings, spelled as ONNX Runtime spells them.
Results Format(Arguments arguments, BuiltinState& /*state*/) {
  const Tensor& numbers = Argument<Tensor>(arguments, 0);
  if (numbers.dtype() == DType::kString) return {numbers};
  return {Generate(DType::kString, arguments, 0, [&](int64_t i) -> std::string {
    if (!IsFloat(numbers.dtype())) return numbers.Get(i).ToString();
    const double value = numbers.Get(i).as_double();
    if (std::isnan(value)) return "NaN";
    if (std::isinf(value)) return value < 0 ? "-INF" : "INF";
    return absl::StrFormat("%.8g", value);
  })};
}

// (strings, element type) -> numbers
Results Parse(Arguments arguments, BuiltinState& /*state*/) {
  const auto strings = Strings(arguments, 0);
  const DType type = ElementType(arguments, 1);
  if (type == DType::kString) return {arguments[0]};
  return {Generate(type, arguments, 0, [&](int64_t i) {
    int64_t integer = 0;
    uint64_t large = 0;
    double real = 0;
    if (!IsFloat(type) && absl::SimpleAtoi(strings[i], &integer))
      return Scalar::FromInt(type, integer);
    if (!IsFloat(type) && absl::SimpleAtoi(strings[i], &large))
      return Scalar::FromBits(type, large);
    if (!absl::SimpleAtod(strings[i], &real)) {
      Fail("\"", absl::CHexEscape(strings[i]), "\" is not a number");
    }
    return Scalar::FromDouble(type, real);
  })};
}

}  // namespace

std::span<const Entry> StringBuiltins() {
  static constexpr Entry kEntries[] = {
      {"string_concat", Concat},        {"string_find", Find},     {"string_format", Format},
      {"string_full_match", FullMatch}, {"string_lookup", Lookup}, {"string_normalize", Normalize},
      {"string_parse", Parse},          {"string_ranks", Ranks},   {"string_split", Split},
  };
  return kEntries;
}

}  // namespace weft::builtins
