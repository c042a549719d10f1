#include "importer/mlir/values.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "base/dtype.h"
#include "base/scalar.h"
#include "base/tensor.h"

namespace weft::mlir {
namespace {

using Kind = onnx::AttributeProto;

// A resource starts with its alignment.
constexpr size_t kResourceHeaderBytes = 4;

std::optional<DType> DTypeNamed(std::string_view name) {
  if (name == "i1") return DType::kBool;
  const std::optional<DType> type = ParseDType(
      absl::StrReplaceAll(absl::AsciiStrToLower(name),
                          {{"si", "i"}, {"ui", "u"}, {"e2m1fn", "e2m1"}, {"e8m0fnu", "e8m0"}}));
  return type == DType::kIndex ? std::nullopt : type;
}

// Floats without a decimal form, such as infinity, are written by their bits.
Scalar ReadScalar(DType type, std::string_view text) {
  if (uint64_t bits = 0; text.starts_with("0x") && absl::SimpleHexAtoi(text, &bits)) {
    return Scalar::FromBits(type, bits);
  }
  if (text == "true" || text == "false") return Scalar::FromInt(type, text == "true");
  if (double value = 0; IsFloat(type) && absl::SimpleAtod(text, &value)) {
    return Scalar::FromDouble(type, value);
  }
  if (uint64_t value = 0; type == DType::kU64 && absl::SimpleAtoi(text, &value)) {
    return Scalar::FromBits(type, value);
  }
  int64_t value = 0;
  if (!absl::SimpleAtoi(text, &value) || Scalar::FromInt(type, value).as_int() != value) {
    Fail("'", absl::CEscape(text.substr(0, 40)), "' is not a value of type ", type);
  }
  return Scalar::FromInt(type, value);
}

std::string ReadHex(std::string_view text) {
  std::string bytes;
  if (!text.starts_with("0x") || !absl::HexStringToBytes(text.substr(2), &bytes)) {
    Fail("the data is not hexadecimal");
  }
  return bytes;
}

DType TypeOf(const onnx::TensorProto& tensor) { return static_cast<DType>(tensor.data_type()); }

int64_t CountOf(const onnx::TensorProto& tensor) {
  const DType type = TypeOf(tensor);
  return CheckedByteSize(type, {tensor.dims().data(), tensor.dims().data() + tensor.dims_size()}) /
         ByteWidth(type);
}

template <typename Element>
void SetElements(onnx::TensorProto& tensor, Element element) {
  const Tensor values = Tensor::Uninitialized(TypeOf(tensor), {CountOf(tensor)});
  for (int64_t i = 0; i < values.size(); ++i) values.Set(i, element(i));
  tensor.set_raw_data(values.ToPackedBytes());
}

// MLIR gives a narrow integer a byte, may give a bool only a bit, and writes a splat once.
void SetBytes(onnx::TensorProto& tensor, std::string bytes) {
  const DType type = TypeOf(tensor);
  const int64_t count = CountOf(tensor);
  const int64_t size = std::ssize(bytes);
  if (type == DType::kString) Fail("strings cannot be given as bytes");
  if (size == (count * std::max(BitWidth(type), type == DType::kBool ? 8 : 0) + 7) / 8) {
    tensor.set_raw_data(std::move(bytes));
  } else if (type == DType::kBool && size == (count + 7) / 8) {
    SetElements(tensor,
                [&](int64_t i) { return Scalar::FromInt(type, bytes[i / 8] >> i % 8 & 1); });
  } else if (size == ByteWidth(type) || size == count * ByteWidth(type)) {
    SetElements(tensor, [&](int64_t i) {
      uint64_t bits = 0;
      std::memcpy(&bits, &bytes[i * ByteWidth(type) % size], ByteWidth(type));
      return IsFloat(type) ? Scalar::FromBits(type, bits)
                           : Scalar::FromInt(type, static_cast<int64_t>(bits));
    });
  } else {
    Fail(size, " bytes are not ", count, " elements of ", type);
  }
}

void SetTexts(onnx::TensorProto& tensor, const std::vector<std::string>& texts) {
  const int64_t count = CountOf(tensor);
  if (texts.size() != 1 && std::ssize(texts) != count) {
    Fail("expected ", count, " elements, not ", texts.size());
  }
  if (TypeOf(tensor) == DType::kString) {
    for (int64_t i = 0; i < count; ++i) tensor.add_string_data(texts[i % texts.size()]);
    return;
  }
  std::vector<Scalar> values;
  for (const std::string& text : texts) values.push_back(ReadScalar(TypeOf(tensor), text));
  SetElements(tensor, [&](int64_t i) { return values[i % values.size()]; });
}

}  // namespace

int ValueParser::ParseElementType() {
  if (in_.Accept("!torch.str")) return static_cast<int>(DType::kString);
  const Cursor start = in_;
  const std::string_view name = in_.Word("an element type");
  const std::optional<DType> type = DTypeNamed(name);
  if (!type) Unsupported(start.Place(), ": unsupported element type ", name);
  return static_cast<int>(*type);
}

onnx::TypeProto ValueParser::ParseType(int depth) {
  in_.RequireShallow(depth);
  onnx::TypeProto type;
  const Cursor start = in_;
  // Inside another type, the dialect may be left out.
  if (!in_.Accept("!torch.") && depth == 0) {
    Unsupported(start.Place(), ": only types of the torch dialect are supported, not '",
                in_.Word("a type"), "'");
  }
  const std::string_view name = in_.Word("a type");
  if (name == "none") return type;
  in_.Expect("<");
  if (name == "list") {
    *type.mutable_sequence_type()->mutable_elem_type() = ParseType(depth + 1);
  } else if (name == "optional") {
    *type.mutable_optional_type()->mutable_elem_type() = ParseType(depth + 1);
  } else if (name == "vtensor") {
    onnx::TypeProto::Tensor& tensor = *type.mutable_tensor_type();
    if (!in_.Accept("*")) {
      onnx::TensorShapeProto& shape = *tensor.mutable_shape();
      in_.List("[", "]", [&] {
        auto& dim = *shape.add_dim();
        if (in_.Accept("?")) return;
        int64_t size = 0;
        if (!absl::SimpleAtoi(in_.Digits(), &size)) in_.FailExpecting("a dimension");
        dim.set_dim_value(size);
      });
    }
    in_.Expect(",");
    if (!in_.Accept("unk")) tensor.set_elem_type(ParseElementType());
  } else {
    Unsupported(start.Place(), ": unsupported type !torch.", name);
  }
  in_.Expect(">");
  return type;
}

void ValueParser::ParseTensorType(onnx::TensorProto& tensor) {
  for (const char* token : {":", "tensor", "<"}) in_.Expect(token);
  for (std::string_view digits; !(digits = in_.Digits()).empty();) {
    int64_t size = 0;
    if (!absl::SimpleAtoi(digits, &size) || !in_.AcceptCharacter('x')) {
      in_.FailHere("expected a shape such as 3x4xf32");
    }
    tensor.add_dims(size);
  }
  tensor.set_data_type(ParseElementType());
  in_.Expect(">");
}

void ValueParser::ParseElements(std::vector<std::string>& elements, int depth) {
  in_.RequireShallow(depth);
  if (in_.At("[")) return in_.List("[", "]", [&] { ParseElements(elements, depth + 1); });
  elements.push_back(in_.WordOrString("an element"));
}

void ValueParser::ParseDense(onnx::TensorProto& tensor) {
  const std::string place = in_.Place();
  in_.Expect("<");
  const bool is_quoted = in_.At("\"");
  std::vector<std::string> elements;
  if (!in_.At(">")) ParseElements(elements, 0);
  in_.Expect(">");
  ParseTensorType(tensor);
  WithContext(place, [&] {
    const bool is_hex = is_quoted && TypeOf(tensor) != DType::kString;
    is_hex ? SetBytes(tensor, ReadHex(elements[0])) : SetTexts(tensor, elements);
  });
}

void ValueParser::ParseScalar(onnx::AttributeProto& attribute) {
  if (in_.At("\"")) {
    attribute.set_type(Kind::STRING);
    return attribute.set_s(in_.String());
  }
  const std::string place = in_.Place();
  const std::string_view text = in_.Word("an attribute");
  const DType implied = text.find('.') == text.npos ? DType::kI64 : DType::kF64;
  const DType type = in_.Accept(":") ? static_cast<DType>(ParseElementType()) : implied;
  if (type == DType::kString) Fail(place, ": a string needs quotes");
  const Scalar value = WithContext(place, [&] { return ReadScalar(type, text); });
  attribute.set_type(IsFloat(type) ? Kind::FLOAT : Kind::INT);
  IsFloat(type) ? attribute.set_f(static_cast<float>(value.as_double()))
                : attribute.set_i(value.as_int());
}

void ValueParser::ParseListItem(onnx::AttributeProto& list) {
  onnx::AttributeProto item;
  ParseScalar(item);
  const auto kind = item.has_i() ? Kind::INTS : item.has_f() ? Kind::FLOATS : Kind::STRINGS;
  if (list.has_type() && list.type() != kind) in_.FailHere("a list holds items of one kind");
  list.set_type(kind);
  if (item.has_i()) list.add_ints(item.i());
  if (item.has_f()) list.add_floats(item.f());
  if (item.has_s()) list.add_strings(item.s());
}

void ValueParser::ParseAttribute(onnx::AttributeProto& attribute) {
  if (in_.At("[")) {
    in_.List("[", "]", [&] { ParseListItem(attribute); });
    if (!attribute.has_type()) attribute.set_type(Kind::INTS);
  } else if (in_.Accept("dense")) {
    attribute.set_type(Kind::TENSOR);
    ParseDense(*attribute.mutable_t());
  } else if (in_.Accept("dense_resource")) {
    attribute.set_type(Kind::TENSOR);
    in_.Expect("<");
    const std::string place = in_.Place();
    resource_uses_[in_.WordOrString("a name")].push_back({place, attribute.mutable_t()});
    in_.Expect(">");
    ParseTensorType(*attribute.mutable_t());
  } else {
    ParseScalar(attribute);
  }
}

void ValueParser::ParseResources() {
  const auto entries = [&](std::string_view open, std::string_view close, auto parse_value) {
    in_.List(open, close, [&] {
      const std::string key = in_.WordOrString("a name");
      in_.Expect(":");
      parse_value(key);
    });
  };
  const auto parse_blob = [&](const std::string& name) {
    const std::string text = in_.WordOrString("a resource");
    const auto uses = resource_uses_.extract(name);
    if (uses.empty()) return;
    for (const ResourceUse& use : uses.mapped()) {
      WithContext(absl::StrCat(use.place, ": resource '", name, "'"), [&] {
        SetBytes(*use.tensor, std::move(ReadHex(text).erase(0, kResourceHeaderBytes)));
      });
    }
  };
  entries("{-#", "#-}", [&](const std::string& section) {
    if (section != "dialect_resources") return in_.SkipBrackets();
    entries("{", "}", [&](const std::string&) { entries("{", "}", parse_blob); });
  });
}

void ValueParser::RequireAllResources() const {
  if (resource_uses_.empty()) return;
  const auto& [name, uses] = *resource_uses_.begin();
  Fail(uses[0].place, ": the file has no data for the resource '", name, "'");
}

}  // namespace weft::mlir
