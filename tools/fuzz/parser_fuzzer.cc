// libFuzzer's entry points for everything that reads untrusted bytes. --parser=NAME picks one.

#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <string_view>

#include "base/status.h"
#include "importer/importer.h"
#include "importer/mlir/translate.h"
#include "ir/text/parser.h"
#include "ir/text/printer.h"
#include "onnx/onnx_pb.h"
#include "ops/standard.h"
#include "tools/values/npy.h"
#include "tools/values/npz.h"
#include "tools/values/text.h"
#include "tools/values/value_proto.h"
#include "vm/format.h"

namespace weft::fuzz {
namespace {

struct Parser {
  std::string_view flag;
  void (*parse)(std::string_view bytes);
};

void ParseMlir(std::string_view text) {
  google::protobuf::Arena arena;
  auto& model = *google::protobuf::Arena::Create<onnx::ModelProto>(&arena);
  mlir::TranslateToOnnx(text, model);
  OrFail(ImportOnnxBytes(model.SerializeAsString()));
}

void ParseIr(std::string_view text) {
  Print(OrFail(ParseModule(text, "input", StandardOperators())));
}

void ParseSpec(std::string_view text) {
  const size_t equals = text.find('=');
  tools::ParseElements(tools::ParseTensorType(text.substr(0, equals)), text.substr(equals + 1));
}

void ParseProto(std::string_view bytes) {
  const size_t kind = bytes.size();
  tools::ParseValueProto(bytes, {.is_sequence = kind % 2 == 1, .is_optional = kind % 3 == 1});
}

constexpr Parser kParsers[] = {
    {"--parser=ir", ParseIr},
    {"--parser=mlir", ParseMlir},
    {"--parser=npy", [](std::string_view bytes) { tools::ParseNpy(bytes); }},
    {"--parser=npz", [](std::string_view bytes) { tools::ParseNpz(bytes); }},
    {"--parser=onnx", [](std::string_view bytes) { OrFail(ImportOnnxBytes(bytes)); }},
    {"--parser=onnxtxt", [](std::string_view text) { OrFail(ImportOnnxText(text)); }},
    {"--parser=pb", ParseProto},
    {"--parser=spec", ParseSpec},
    // Only the container: the code in it is trusted.
    {"--parser=weftx", [](std::string_view bytes) { vm::ReadImage(bytes, /*threads=*/1); }},
};

const Parser* chosen = nullptr;

// libFuzzer leaves flags with two dashes alone.
extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  for (const Parser& parser : kParsers) {
    for (int i = 1; i < *argc; ++i) {
      if ((*argv)[i] == parser.flag) chosen = &parser;
    }
  }
  if (chosen != nullptr) return 0;
  for (const Parser& parser : kParsers) std::cerr << parser.flag << "\n";
  std::cerr << "Give one of these.\n";
  std::exit(2);
}

// A refusal is fine, but not one that blames Weft or comes from a library's exception.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const absl::Status status =
      Catch([&] { chosen->parse({reinterpret_cast<const char*>(data), size}); });
  if (absl::IsInternal(status) || absl::IsUnknown(status)) {
    std::cerr << status << "\n";
    std::abort();
  }
  return 0;
}

}  // namespace
}  // namespace weft::fuzz
