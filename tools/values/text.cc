#include "tools/values/text.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/error.h"

namespace weft::tools {
namespace {

constexpr std::string_view kSeparators = " \t\r\n,[]";

std::optional<DType> ParseElementType(std::string_view text) {
  std::string name = absl::AsciiStrToLower(text);
  if (name.starts_with("si")) name.erase(0, 1);
  if (name.starts_with("ui")) name.erase(1, 1);
  if (name == "i1") return DType::kBool;
  if (name == "f4e2m1fn") return DType::kF4E2M1;
  if (name == "f8e8m0fnu") return DType::kF8E8M0;
  const std::optional<DType> dtype = ParseDType(name);
  return dtype == DType::kIndex ? std::nullopt : dtype;
}

std::string ElementTypeName(DType dtype) {
  if (dtype == DType::kBool) return "i1";
  return IsUnsigned(dtype) ? absl::StrCat("ui", BitWidth(dtype)) : absl::StrCat(dtype);
}

// A token in double quotes may contain separators.
std::vector<std::string_view> Tokenize(std::string_view text) {
  std::vector<std::string_view> tokens;
  for (size_t begin = text.find_first_not_of(kSeparators); begin < text.size();) {
    size_t end = text.find_first_of(kSeparators, begin);
    if (text[begin] == '"') {
      for (end = begin + 1; end < text.size() && text[end] != '"';)
        end += text[end] == '\\' ? 2 : 1;
      if (end++ >= text.size()) Fail("a quoted string does not end");
    }
    tokens.push_back(text.substr(begin, end - begin));
    begin = text.find_first_not_of(kSeparators, end);
  }
  return tokens;
}

std::string ParseString(std::string_view token) {
  std::string text(token);
  if (token.starts_with('"') && !absl::CUnescape(token.substr(1, token.size() - 2), &text)) {
    Fail(token, " has an invalid escape");
  }
  return text;
}

std::optional<Scalar> ParseFloat(DType dtype, std::string_view token) {
  double value = 0;
  if (!absl::SimpleAtod(token, &value)) return std::nullopt;
  const Scalar scalar = Scalar::FromDouble(dtype, value);
  const double stored = scalar.as_double();
  if (std::isnan(value)) return std::isnan(stored) ? std::optional(scalar) : std::nullopt;
  const bool fits =
      absl::StrContainsIgnoreCase(token, "inf") ? stored == value : std::isfinite(stored);
  return fits ? std::optional(scalar) : std::nullopt;
}

std::optional<Scalar> ParseInteger(DType dtype, std::string_view token) {
  if (dtype == DType::kBool && absl::EqualsIgnoreCase(token, "true")) token = "1";
  if (dtype == DType::kBool && absl::EqualsIgnoreCase(token, "false")) token = "0";
  if (uint64_t bits = 0; dtype == DType::kU64) {
    if (!absl::SimpleAtoi(token, &bits)) return std::nullopt;
    return Scalar::FromBits(dtype, bits);
  }
  int64_t value = 0;
  if (!absl::SimpleAtoi(token, &value)) return std::nullopt;
  const Scalar scalar = Scalar::FromInt(dtype, value);
  return scalar.as_int() == value ? std::optional(scalar) : std::nullopt;
}

Scalar ParseNumber(DType dtype, std::string_view token) {
  const auto scalar = IsFloat(dtype) ? ParseFloat(dtype, token) : ParseInteger(dtype, token);
  if (!scalar) Fail("'", token, "' is not a value of type ", ElementTypeName(dtype));
  return *scalar;
}

std::string FormatTensor(const Tensor& tensor, int64_t max_elements) {
  std::string text;
  for (int64_t extent : tensor.shape()) absl::StrAppend(&text, extent, "x");
  absl::StrAppend(&text, ElementTypeName(tensor.dtype()), "=");
  // How many bracketed groups, which are all axes but the first, start at `offset`.
  const auto boundaries = [&](int64_t offset) {
    int count = 0;
    for (int axis = tensor.rank() - 1; axis > 0 && offset % tensor.shape()[axis] == 0; --axis) {
      offset /= tensor.shape()[axis];
      ++count;
    }
    return count;
  };
  for (int64_t i = 0; i < std::min(tensor.size(), max_elements); ++i) {
    const int opened = boundaries(i);
    text += opened > 0 || i == 0 ? std::string(opened, '[') : " ";
    absl::StrAppend(&text, FormatElement(tensor, i), std::string(boundaries(i + 1), ']'));
  }
  if (tensor.size() > max_elements) text += "...";
  return text;
}

}  // namespace

std::optional<TensorType> TryParseTensorType(std::string_view text) {
  std::vector<std::string_view> parts = absl::StrSplit(absl::StripAsciiWhitespace(text), 'x');
  const std::optional<DType> dtype = ParseElementType(parts.back());
  if (!dtype) return std::nullopt;
  parts.pop_back();
  TensorType type{*dtype, {}};
  for (std::string_view extent : parts) {
    if (!absl::SimpleAtoi(extent, &type.shape.emplace_back()) || type.shape.back() < 0) {
      return std::nullopt;
    }
  }
  return type;
}

TensorType ParseTensorType(std::string_view text) {
  const std::optional<TensorType> type = TryParseTensorType(text);
  if (!type) Fail("'", text, "' is not a tensor type such as 2x3xf32, 5xi64 or i1");
  return *type;
}

Tensor ParseElements(const TensorType& type, std::string_view text) {
  const std::vector<std::string_view> tokens = Tokenize(text);
  // Mistakes are found first, since the type may ask for much memory.
  const Tensor layout(type.dtype, type.shape, nullptr);
  CheckedByteSize(type.dtype, type.shape);
  if (tokens.size() > 1 && std::ssize(tokens) != layout.size()) {
    Fail(layout.TypeString(), " needs ", layout.size(), " elements, not ", tokens.size());
  }
  std::vector<std::string> strings;
  std::vector<Scalar> numbers;
  for (const std::string_view token : tokens) {
    if (type.dtype == DType::kString) {
      strings.push_back(ParseString(token));
    } else {
      numbers.push_back(ParseNumber(type.dtype, token));
    }
  }
  Tensor tensor = Tensor::Zeros(type.dtype, type.shape);
  for (int64_t i = 0; i < tensor.size() && !tokens.empty(); ++i) {
    const int64_t source = tokens.size() == 1 ? 0 : i;
    if (type.dtype == DType::kString) {
      tensor.data<std::string>()[i] = strings[source];
    } else {
      tensor.Set(i, numbers[source]);
    }
  }
  return tensor;
}

std::string FormatElement(const Tensor& tensor, int64_t offset) {
  if (tensor.dtype() != DType::kString) return tensor.Get(offset).ToString();
  return absl::StrCat("\"", absl::Utf8SafeCEscape(tensor.data<std::string>()[offset]), "\"");
}

std::string FormatValue(const HostValue& value, int64_t max_elements) {
  if (const auto* tensor = std::get_if<Tensor>(&value)) return FormatTensor(*tensor, max_elements);
  const auto* sequence = std::get_if<Sequence>(&value);
  if (sequence == nullptr) return "none";
  std::string text = absl::StrCat("sequence of ", sequence->elements.size());
  for (const Tensor& element : sequence->elements) {
    absl::StrAppend(&text, "\n  ", FormatTensor(element, max_elements));
  }
  return text;
}

}  // namespace weft::tools
