#include "tools/values/npy.h"

#include <iconv.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/error.h"
#include "re2/re2.h"

namespace weft::tools {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kHeaderAlignment = 64;
constexpr char kUtf8[] = "UTF-8";
constexpr char kUtf32[] = "UCS-4LE";

constexpr std::pair<std::string_view, DType> kTypeCodes[] = {
    {"b1", DType::kBool}, {"i1", DType::kI8},  {"i2", DType::kI16}, {"i4", DType::kI32},
    {"i8", DType::kI64},  {"u1", DType::kU8},  {"u2", DType::kU16}, {"u4", DType::kU32},
    {"u8", DType::kU64},  {"f2", DType::kF16}, {"f4", DType::kF32}, {"f8", DType::kF64},
};

struct Header {
  DType dtype = DType::kString;
  int64_t element_bytes = 0;
  // The width of each number in an element: the unit whose bytes a big-endian file reverses.
  int word_bytes = 1;
  bool big_endian = false;
  bool fortran_order = false;
  std::vector<int64_t> shape;
};

std::string Transcode(std::string text, const char* from, const char* to) {
  std::string result(4 * text.size(), '\0');
  char* in = text.data();
  char* out = result.data();
  size_t unread = text.size();
  size_t room = result.size();
  iconv_t converter = iconv_open(to, from);
  iconv(converter, &in, &unread, &out, &room);
  iconv_close(converter);
  if (unread != 0) Fail("a string is not valid ", from);
  result.resize(result.size() - room);
  return result;
}

std::string_view Take(std::string_view& bytes, size_t count) {
  if (bytes.size() < count) Fail("the .npy header is truncated");
  const std::string_view front = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return front;
}

// Removes the header from the front of `bytes`, and returns its Python dictionary.
std::string_view TakeDictionary(std::string_view& bytes) {
  if (!absl::ConsumePrefix(&bytes, kMagic)) Fail("not a .npy file");
  const int version = Take(bytes, 2)[0];
  if (version < 1 || version > 3) Unsupported("version ", version, " of .npy is not supported");
  const std::string_view field = Take(bytes, version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, field.data(), field.size());
  return Take(bytes, length);
}

std::string_view Field(std::string_view dictionary, std::string_view key,
                       std::string_view pattern) {
  std::string_view value;
  if (!RE2::PartialMatch(dictionary, absl::StrCat("['\"]", key, R"(['"]\s*:\s*)", pattern),
                         &value)) {
    Fail("the .npy header has no plain '", key, "'");
  }
  return value;
}

void ParseTypeCode(std::string_view code, Header& header) {
  header.big_endian = code.starts_with('>');
  code.remove_prefix(std::min(code.find_first_not_of("<>|="), code.size()));
  for (auto [known, dtype] : kTypeCodes) {
    if (code != known) continue;
    header.dtype = dtype;
    header.element_bytes = header.word_bytes = ByteWidth(dtype);
    return;
  }
  uint32_t length = 0;
  if (!RE2::FullMatch(code, R"([US](\d+))", &length)) {
    Unsupported("NumPy's element type '", code, "' is not supported",
                code.starts_with('O') ? "; convert the objects with astype(str)" : "",
                code.starts_with('V') ? "; store bf16 and 8-bit floats in a .pb or raw file" : "");
  }
  header.word_bytes = code[0] == 'U' ? 4 : 1;
  header.element_bytes = int64_t{length} * header.word_bytes;
}

Header ParseHeader(std::string_view dictionary) {
  Header header;
  ParseTypeCode(Field(dictionary, "descr", R"(['"]([^'"]*)['"])"), header);
  header.fortran_order = Field(dictionary, "fortran_order", "(True|False)") == "True";
  const std::string_view shape = Field(dictionary, "shape", R"(\(([^)]*)\))");
  for (std::string_view extent : absl::StrSplit(shape, ',', absl::SkipWhitespace())) {
    // Python 2 wrote long integers with a suffix.
    if (!absl::SimpleAtoi(absl::StripSuffix(extent, "L"), &header.shape.emplace_back())) {
      Fail("the .npy header has the invalid shape (", shape, ")");
    }
  }
  return header;
}

std::string ToRowMajor(std::string_view data, const Header& header) {
  const std::vector<int64_t>& shape = header.shape;
  std::vector<int64_t> strides = {header.element_bytes};
  for (int64_t extent : shape) strides.push_back(strides.back() * extent);
  std::vector<int64_t> index(shape.size());
  std::string result;
  result.reserve(data.size());
  for (int64_t offset = 0; result.size() < data.size();) {
    result += data.substr(offset, header.element_bytes);
    for (size_t axis = shape.size(); axis-- > 0;) {
      offset += strides[axis];
      if (++index[axis] < shape[axis]) break;
      index[axis] = 0;
      offset -= strides[axis + 1];
    }
  }
  return result;
}

Tensor ParseStrings(std::string_view data, const Header& header) {
  Tensor tensor = Tensor::Uninitialized(DType::kString, header.shape);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    std::string text(data.substr(i * header.element_bytes, header.element_bytes));
    if (header.word_bytes == 4) text = Transcode(std::move(text), kUtf32, kUtf8);
    text.erase(text.find_last_not_of('\0') + 1);
    tensor.data<std::string>()[i] = std::move(text);
  }
  return tensor;
}

// Returns the type code, and the elements.
std::pair<std::string, std::string> SerializeElements(const Tensor& tensor) {
  for (auto [code, dtype] : kTypeCodes) {
    if (dtype != tensor.dtype()) continue;
    return {absl::StrCat(ByteWidth(dtype) == 1 ? "|" : "<", code), tensor.ToPackedBytes()};
  }
  if (tensor.dtype() != DType::kString) {
    Unsupported("NumPy has no type for ", tensor.dtype(), "; write a .pb or .bin file");
  }
  std::vector<std::string> elements;
  size_t width = 4;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    elements.push_back(Transcode(tensor.data<std::string>()[i], kUtf8, kUtf32));
    width = std::max(width, elements.back().size());
  }
  for (std::string& element : elements) element.resize(width);
  return {absl::StrCat("<U", width / 4), absl::StrJoin(elements, "")};
}

}  // namespace

Tensor ParseNpy(std::string_view bytes) {
  const Header header = ParseHeader(TakeDictionary(bytes));
  const int64_t count = CheckedByteSize(header.dtype, header.shape) / ByteWidth(header.dtype);
  int64_t needed = 0;
  if (__builtin_mul_overflow(count, header.element_bytes, &needed) || needed != std::ssize(bytes)) {
    Fail(needed < std::ssize(bytes) ? "trailing data" : "truncated", ": ", count, " elements of ",
         header.element_bytes, " bytes are declared, but ", bytes.size(), " bytes follow");
  }
  std::string data =
      header.fortran_order && needed > 0 ? ToRowMajor(bytes, header) : std::string(bytes);
  if (header.big_endian) {
    for (auto word = data.begin(); word != data.end(); word += header.word_bytes) {
      std::reverse(word, word + header.word_bytes);
    }
  }
  if (header.dtype == DType::kString) return ParseStrings(data, header);
  return Tensor::FromPackedBytes(header.dtype, header.shape, data);
}

std::string SerializeNpy(const Tensor& tensor) {
  const auto [code, elements] = SerializeElements(tensor);
  std::string dictionary =
      absl::StrCat("{'descr': '", code, "', 'fortran_order': False, 'shape': (",
                   absl::StrJoin(tensor.shape(), ", "), tensor.rank() == 1 ? "," : "", "), }");
  const size_t unpadded = kMagic.size() + 4 + dictionary.size() + 1;
  dictionary.append(-unpadded % kHeaderAlignment, ' ').push_back('\n');
  const std::string version_and_length = {1, 0, static_cast<char>(dictionary.size()),
                                          static_cast<char>(dictionary.size() >> 8)};
  return absl::StrCat(kMagic, version_and_length, dictionary, elements);
}

}  // namespace weft::tools
