#include "importer/source.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <set>
#include <utility>

#include "absl/strings/numbers.h"
#include "base/error.h"
#include "base/file.h"
#include "base/tensor_proto.h"
#include "google/protobuf/io/zero_copy_stream_impl.h"
#include "importer/mlir/translate.h"
#include "onnx/defs/parser.h"

namespace weft::importer {
namespace {

namespace fs = std::filesystem;
using Ints = std::vector<int64_t>;

constexpr int kReadBlockBytes = 1 << 20;
// Smaller tensors are copied, so that they do not keep a whole model alive.
constexpr size_t kSmallestViewBytes = 4096;

DType ElementType(const onnx::TensorProto& proto) {
  const auto type = DTypeFromOnnx(proto.data_type());
  if (!type) {
    Unsupported("unsupported element type ", proto.data_type(), " ",
                onnx::TensorProto::DataType_Name(proto.data_type()));
  }
  return *type;
}

template <typename Proto>
Ints Extents(const Proto& proto) {
  return {proto.dims().begin(), proto.dims().end()};
}

// Views `bytes`, which `owner` keeps alive, if they need no unpacking.
Tensor FromRawBytes(const onnx::TensorProto& proto, std::string_view bytes,
                    const std::shared_ptr<void>& owner) {
  const DType type = ElementType(proto);
  const bool plain = BitWidth(type) >= 8 && type != DType::kBool && type != DType::kString;
  if (plain && bytes.size() >= kSmallestViewBytes &&
      CheckedByteSize(type, Extents(proto)) == std::ssize(bytes)) {
    return {type, Extents(proto), {owner, const_cast<char*>(bytes.data())}};
  }
  return Tensor::FromPackedBytes(type, Extents(proto), bytes);
}

bool IsExternal(const onnx::TensorProto& proto) {
  return proto.data_location() == onnx::TensorProto::EXTERNAL;
}

std::string ExternalField(const onnx::TensorProto& proto, std::string_view key) {
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == key) return entry.value();
  }
  return "";
}

int64_t ExternalNumber(const onnx::TensorProto& proto, std::string_view key, int64_t fallback) {
  const std::string text = ExternalField(proto, key);
  int64_t number = fallback;
  if (!text.empty() && (!absl::SimpleAtoi(text, &number) || number < 0))
    Fail("the ", key, " of the external data is '", text, "'");
  return number;
}

bool IsInside(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

// Calls `visit` on every TensorProto in `message`, at any depth.
void ForEachTensor(const google::protobuf::Message& message,
                   const std::function<void(const onnx::TensorProto&)>& visit) {
  if (const auto* tensor = google::protobuf::DynamicCastMessage<onnx::TensorProto>(&message)) {
    visit(*tensor);
    return;
  }
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const auto* field : fields) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) {
      ForEachTensor(reflection.GetMessage(message, field), visit);
      continue;
    }
    for (int k = 0; k < reflection.FieldSize(message, field); ++k)
      ForEachTensor(reflection.GetRepeatedMessage(message, field, k), visit);
  }
}

// ONNX's parser recurses without a limit.
void RequireShallow(std::string_view text) {
  constexpr int kMaxNesting = 100;
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '#') {
      i = std::min(text.find('\n', i), text.size());
    } else if (text[i] == '"') {
      while (++i < text.size() && text[i] != '"') i += text[i] == '\\';
    } else {
      depth += (text[i] == '(' || text[i] == '{') - (text[i] == ')' || text[i] == '}');
      if (depth > kMaxNesting) Fail("nesting is deeper than the limit of ", kMaxNesting);
    }
  }
}

}  // namespace

Source::Source()
    : arena_(std::make_shared<google::protobuf::Arena>()),
      model_(google::protobuf::Arena::Create<onnx::ModelProto>(arena_.get())) {}

void Source::RequireModel(bool parsed) const {
  // ONNX writes the opsets after the graph, so a cut between fields loses them.
  if (!parsed || !model_->has_graph() ||
      (model_->opset_import().empty() && model_->ir_version() >= 3))
    Fail("not an ONNX model, or a truncated one", path_.empty() || path_.ends_with(".onnx")
                                                      ? ""
                                                      : " (ONNX's text form must end in .onnxtxt)");
}

Source Source::FromFile(const std::string& path) {
  Source source;
  if (path.ends_with(".mlir")) {
    const std::string text = ReadTextFile(path);
    try {
      mlir::TranslateToOnnx(text, *source.model_);
    } catch (const Error& error) {
      FailAs(error.kind(), path, ":", error.what());
    }
    source.path_ = path;
  } else if (path.ends_with(".onnxtxt")) {
    const std::string text = ReadTextFile(path);
    source = WithContext(path, [&] { return FromText(text); });
    source.path_ = path;
  } else {
    source.path_ = path;
    // Parsing from the stream copies the weights once, where reading the file
    // first would copy them twice.
    const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (file < 0) Fail("cannot read ", path, ": ", std::strerror(errno));
    google::protobuf::io::FileInputStream stream(file, kReadBlockBytes);
    stream.SetCloseOnDelete(true);
    const bool parsed = source.model_->ParseFromZeroCopyStream(&stream);
    if (stream.GetErrno() != 0) Fail("cannot read ", path, ": ", std::strerror(stream.GetErrno()));
    WithContext(path, [&] { source.RequireModel(parsed); });
  }
  return source;
}

Source Source::FromBytes(std::string_view bytes) {
  Source source;
  source.RequireModel(source.model_->ParseFromString(bytes));
  return source;
}

Source Source::FromText(std::string_view text) {
  RequireShallow(text);
  Source source;
  std::string problem;
  try {
    const auto status = onnx::OnnxParser::Parse(*source.model_, std::string(text).c_str());
    if (status.IsOK()) return source;
    problem = status.ErrorMessage();
  } catch (const std::exception& error) {
    problem = absl::StrCat("a number cannot be read (", error.what(), ")");
  }
  std::ranges::replace(problem, '\n', ' ');
  Fail("not a model in ONNX's text form: ", problem);
}

onnx::FunctionProto& Source::NewFunction() const {
  return *google::protobuf::Arena::Create<onnx::FunctionProto>(arena_.get());
}

// A link may lead to the folder that really holds the model, as all do in a
// Hugging Face cache, but nowhere else outside the model's folder.
std::string Source::ExternalPath(const onnx::TensorProto& proto) const {
  const std::string location = ExternalField(proto, "location");
  if (path_.empty())
    Fail("a model in memory cannot use the external data '", location, "'; load it from its file");
  const fs::path relative = fs::path(location).lexically_normal();
  const auto refuse = [&] {
    Fail("the external data '", location, "' is outside the model's folder");
  };
  if (relative.is_absolute() || (!relative.empty() && *relative.begin() == "..")) refuse();
  const auto resolve = [](const fs::path& path) {
    std::error_code error;
    fs::path resolved = fs::canonical(path, error);
    if (error) Fail("cannot read ", path.string(), ": ", error.message());
    return resolved;
  };
  const fs::path folder = resolve(fs::absolute(path_).parent_path());
  const fs::path file = resolve(folder / relative);
  if (!IsInside(file, folder) && file.parent_path() != resolve(path_).parent_path()) refuse();
  if (!fs::is_regular_file(file)) Fail("the external data '", location, "' is not a file");
  return file;
}

Tensor Source::ReadExternal(const onnx::TensorProto& proto) const {
  const std::string path = ExternalPath(proto);
  const DType type = ElementType(proto);
  const int64_t count = CheckedByteSize(type, Extents(proto)) / ByteWidth(type);
  const int64_t needed = (count * BitWidth(type) + 7) / 8;
  const int64_t offset = ExternalNumber(proto, "offset", 0);
  // Some exporters write a length of 0 for "as many as needed".
  if (const int64_t length = ExternalNumber(proto, "length", 0); length != 0 && length != needed)
    Fail("the shape needs ", needed, " bytes of external data, not ", length);
  const auto available = static_cast<int64_t>(fs::file_size(path));
  if (needed > available - offset)
    Fail(path, " is truncated: it has ", available, " bytes, too few for ", needed, " at offset ",
         offset);
  const Tensor buffer = Tensor::Uninitialized(DType::kU8, {needed});
  if (!std::ifstream(path, std::ios::binary).seekg(offset).read(buffer.data<char>(), needed))
    Fail("cannot read ", path, ": ", std::strerror(errno));
  return FromRawBytes(proto, buffer.bytes(), buffer.storage());
}

Tensor Source::Read(const onnx::TensorProto& proto) const {
  const DType type = ElementType(proto);
  if (proto.has_segment()) Unsupported("tensors in segments are not supported");
  if (type == DType::kString) return FromTypedFields(proto, type);
  if (IsExternal(proto)) return ReadExternal(proto);
  if (!proto.raw_data().empty()) return FromRawBytes(proto, proto.raw_data(), arena_);
  return FromTypedFields(proto, type);
}

Tensor Source::Read(const onnx::SparseTensorProto& proto) const {
  const Tensor values = Read(proto.values());
  const Tensor indices = Read(proto.indices());
  Tensor dense = Tensor::Zeros(values.dtype(), Extents(proto));
  // Each value has one offset, or one coordinate for each axis.
  const Ints extents = indices.rank() == 2 ? dense.shape() : Ints{dense.size()};
  if (!IsSigned(indices.dtype()) || indices.size() != values.size() * std::ssize(extents))
    Fail("the sparse indices ", indices.TypeString(), " do not fit the values ",
         values.TypeString());
  for (int64_t k = 0, next = 0; k < values.size(); ++k) {
    int64_t offset = 0;
    for (int64_t extent : extents) {
      const int64_t index = indices.Get(next++).as_int();
      if (index < 0 || index >= extent)
        Fail("the sparse index ", index, " is out of range for ", dense.TypeString());
      offset = offset * extent + index;
    }
    if (dense.dtype() == DType::kString) {
      dense.data<std::string>()[offset] = values.data<std::string>()[k];
    } else {
      dense.Set(offset, values.Get(k));
    }
  }
  return dense;
}

Attribute Source::Read(const onnx::AttributeProto& proto) const {
  switch (proto.type()) {
    case onnx::AttributeProto::INT:
      return proto.i();
    case onnx::AttributeProto::FLOAT:
      return double{proto.f()};
    case onnx::AttributeProto::STRING:
      return proto.s();
    case onnx::AttributeProto::INTS:
      return Ints(proto.ints().begin(), proto.ints().end());
    case onnx::AttributeProto::FLOATS:
      return std::vector<double>(proto.floats().begin(), proto.floats().end());
    case onnx::AttributeProto::STRINGS:
      return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
    case onnx::AttributeProto::TENSOR:
      return Read(proto.t());
    case onnx::AttributeProto::SPARSE_TENSOR:
      return Read(proto.sparse_tensor());
    default:
      Unsupported("unsupported kind ", onnx::AttributeProto::AttributeType_Name(proto.type()));
  }
}

std::vector<std::string> Source::ExternalFiles() const {
  std::set<std::string> locations;
  std::vector<std::string> paths;
  ForEachTensor(*model_, [&](const onnx::TensorProto& tensor) {
    if (IsExternal(tensor) && locations.insert(ExternalField(tensor, "location")).second) {
      paths.push_back(ExternalPath(tensor));
    }
  });
  return paths;
}

void Source::EmbedExternalData() {
  ForEachTensor(*model_, [&](const onnx::TensorProto& tensor) {
    if (!IsExternal(tensor)) return;
    auto& own = const_cast<onnx::TensorProto&>(tensor);
    own.set_raw_data(Read(tensor).ToPackedBytes());
    own.clear_data_location();
    own.clear_external_data();
  });
}

std::optional<Type> DeclaredType(const onnx::TypeProto& proto) {
  if (proto.has_optional_type()) {
    std::optional<Type> type = DeclaredType(proto.optional_type().elem_type());
    if (!type || type->is_optional) return std::nullopt;
    type->is_optional = true;
    return type;
  }
  if (proto.has_sequence_type()) {
    std::optional<Type> type = DeclaredType(proto.sequence_type().elem_type());
    if (!type || !type->is_tensor()) return std::nullopt;
    type->is_sequence = true;
    return type;
  }
  const auto dtype = DTypeFromOnnx(proto.tensor_type().elem_type());
  if (!dtype) return std::nullopt;
  Type type = {.dtype = *dtype, .has_rank = proto.tensor_type().has_shape()};
  for (const auto& dim : proto.tensor_type().shape().dim()) {
    const bool known = dim.has_dim_value() && dim.dim_value() >= 0;
    type.shape.push_back(known ? Expr(dim.dim_value()) : Expr());
  }
  return type;
}

}  // namespace weft::importer
