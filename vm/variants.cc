#include "vm/variants.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace weft::vm {
namespace {

// `feature` is "x86_64", "aarch64", or one of LLVM's names for x86.
bool HasCpuFeature(std::string_view feature) {
#ifdef __x86_64__
  // The builtin takes only literals.
#define WEFT_FEATURE(name) (feature == (name) && __builtin_cpu_supports(name))
  return feature == "x86_64" || WEFT_FEATURE("sse3") || WEFT_FEATURE("ssse3") ||
         WEFT_FEATURE("sse4.1") || WEFT_FEATURE("sse4.2") || WEFT_FEATURE("popcnt") ||
         WEFT_FEATURE("avx") || WEFT_FEATURE("avx2") || WEFT_FEATURE("fma") ||
         WEFT_FEATURE("f16c") || WEFT_FEATURE("bmi") || WEFT_FEATURE("bmi2") ||
         WEFT_FEATURE("avx512f") || WEFT_FEATURE("avx512vl") || WEFT_FEATURE("avx512bw") ||
         WEFT_FEATURE("avx512dq") || WEFT_FEATURE("avx512cd") || WEFT_FEATURE("avx512vbmi") ||
         WEFT_FEATURE("avx512vnni") || WEFT_FEATURE("avxvnni");
#undef WEFT_FEATURE
#else
  return feature == "aarch64";
#endif
}

Port ToPort(const proto::Port& stored) {
  Port port = {.name = stored.name(),
               .dtype = static_cast<DType>(stored.dtype()),
               .is_sequence = stored.is_sequence(),
               .is_optional = stored.is_optional()};
  if (stored.has_rank()) port.shape.emplace();
  for (const auto& dimension : stored.shape()) {
    port.shape->push_back({dimension.size(), dimension.name()});
  }
  return port;
}

}  // namespace

Signature ToSignature(const proto::Function& function) {
  Signature signature = {
      .name = function.name(),
      .default_names = {function.default_names().begin(), function.default_names().end()}};
  for (const proto::Port& port : function.inputs()) signature.inputs.push_back(ToPort(port));
  for (const proto::Port& port : function.outputs()) signature.outputs.push_back(ToPort(port));
  for (const proto::Growth& growth : function.growths()) {
    signature.growths.push_back({growth.input(), growth.output(), growth.axis()});
  }
  return signature;
}

const proto::Program& ParseProgram(const std::string& bytes, google::protobuf::Arena& arena) {
  auto& program = *google::protobuf::Arena::Create<proto::Program>(&arena);
  if (!program.ParseFromString(bytes)) Fail("corrupt: its bytecode does not parse");
  return program;
}

bool SuitsThisCpu(const proto::Program& program) {
  return std::ranges::all_of(program.cpu_features(), HasCpuFeature);
}

size_t BestVariant(std::span<const Image> variants) {
  std::vector<int> scores;
  for (const Image& variant : variants) {
    google::protobuf::Arena arena;
    const proto::Program& program = ParseProgram(variant.code.program, arena);
    scores.push_back(program.cpu_features_size() * (SuitsThisCpu(program) ? 1 : -1));
  }
  return std::ranges::max_element(scores) - scores.begin();
}

const proto::Program& RequireCpuFeatures(const proto::Program& program) {
  const auto missing = std::ranges::find_if_not(program.cpu_features(), HasCpuFeature);
  if (missing != program.cpu_features().end()) {
    Unsupported("the executable needs a processor with ", *missing,
                "; compile it again on this machine, or with a --cpu that suits it");
  }
  return program;
}

}  // namespace weft::vm
