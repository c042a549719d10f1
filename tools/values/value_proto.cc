#include "tools/values/value_proto.h"

#include <cstdint>
#include <optional>

#include "base/error.h"
#include "base/tensor_proto.h"
#include "tools/values/onnx_data.pb.h"

namespace weft::tools {
namespace {

// Values of Container.elem_type.
constexpr int kUndefined = 0;
constexpr int kTensorElements = 1;
constexpr int kSequenceElements = 3;

Tensor ToTensor(const pb::Tensor& proto) {
  if (proto.data_type() == kUndefined) Fail("not a TensorProto: it has no element type");
  const std::optional<DType> dtype = DTypeFromOnnx(proto.data_type());
  if (!dtype) Unsupported("ONNX's element type ", proto.data_type(), " is not supported");
  if (proto.data_location() != 0) Unsupported("the tensor keeps its data in another file");
  if (*dtype == DType::kString || !proto.has_raw_data()) return FromTypedFields(proto, *dtype);
  return Tensor::FromPackedBytes(*dtype, {proto.dims().begin(), proto.dims().end()},
                                 proto.raw_data());
}

Sequence ToSequence(const pb::Container& proto) {
  if (proto.elem_type() > kTensorElements) Unsupported("only sequences of tensors are supported");
  Sequence sequence;
  for (const pb::Tensor& element : proto.tensors()) sequence.elements.push_back(ToTensor(element));
  return sequence;
}

HostValue ToOptional(const pb::Container& proto) {
  if (proto.tensors_size() + proto.sequences_size() > 1) Fail("not an OptionalProto");
  if (proto.tensors_size() == 1) return ToTensor(proto.tensors(0));
  if (proto.sequences_size() == 1) return ToSequence(proto.sequences(0));
  if (proto.elem_type() > kSequenceElements) Unsupported("the optional holds a map or an optional");
  return None{};
}

void Store(const Tensor& tensor, pb::Tensor& proto) {
  proto.mutable_dims()->Assign(tensor.shape().begin(), tensor.shape().end());
  proto.set_data_type(static_cast<int>(tensor.dtype()));
  if (tensor.dtype() != DType::kString) return proto.set_raw_data(tensor.ToPackedBytes());
  for (int64_t i = 0; i < tensor.size(); ++i) proto.add_string_data(tensor.data<std::string>()[i]);
}

void Store(const Sequence& sequence, pb::Container& proto) {
  proto.set_elem_type(kTensorElements);
  for (const Tensor& element : sequence.elements) Store(element, *proto.add_tensors());
}

template <typename Proto>
Proto Parse(std::string_view bytes, std::string_view message_name) {
  Proto proto;
  if (!proto.ParseFromString(bytes)) Fail("not a ", message_name, ", or a truncated one");
  return proto;
}

template <typename Proto>
std::string Serialize(Proto& proto, const std::string& name) {
  proto.set_name(name);
  if (proto.ByteSizeLong() > INT32_MAX) Fail("a .pb file cannot hold more than 2 GiB");
  return proto.SerializeAsString();
}

}  // namespace

NamedValue ParseValueProto(std::string_view bytes, const vm::Port& port) {
  if (!port.is_sequence && !port.is_optional) {
    const auto proto = Parse<pb::Tensor>(bytes, "TensorProto");
    return {proto.name(), ToTensor(proto)};
  }
  const bool is_sequence = !port.is_optional;
  const auto proto = Parse<pb::Container>(bytes, is_sequence ? "SequenceProto" : "OptionalProto");
  // A TensorProto parses as a Container with unknown fields, and must not pass for an empty one.
  if (!proto.unknown_fields().empty()) {
    Fail(is_sequence ? "not a SequenceProto" : "not an OptionalProto", " of dense tensors");
  }
  // ONNX's tests store a plain SequenceProto for an optional sequence that is present.
  const bool holds_sequence = is_sequence || (port.is_sequence && proto.tensors_size() > 0);
  return {proto.name(), holds_sequence ? ToSequence(proto) : ToOptional(proto)};
}

std::string SerializeValueProto(const HostValue& value, const vm::Port& port) {
  if (!port.is_sequence && !port.is_optional) {
    pb::Tensor proto;
    Store(std::get<Tensor>(value), proto);
    return Serialize(proto, port.name);
  }
  pb::Container proto;
  if (!port.is_optional) {
    Store(std::get<Sequence>(value), proto);
  } else if (const auto* tensor = std::get_if<Tensor>(&value)) {
    Store(Sequence{{*tensor}}, proto);
  } else if (const auto* sequence = std::get_if<Sequence>(&value)) {
    proto.set_elem_type(kSequenceElements);
    Store(*sequence, *proto.add_sequences());
  }
  return Serialize(proto, port.name);
}

}  // namespace weft::tools
