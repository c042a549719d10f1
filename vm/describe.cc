#include "vm/describe.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/error.h"
#include "base/status.h"
#include "vm/format.h"
#include "vm/variants.h"

namespace weft::vm {
namespace {

std::vector<std::string> GpusOf(std::string_view ptx) {
  std::vector<std::string> gpus;
  for (std::string_view line : absl::StrSplit(ptx, '\n')) {
    if (absl::ConsumePrefix(&line, ".target ")) gpus.emplace_back(line);
  }
  gpus.erase(std::ranges::unique(gpus).begin(), gpus.end());
  return gpus;
}

Description Describe(const std::vector<Image>& variants) {
  Description description;
  const size_t best = BestVariant(variants);
  for (size_t i = 0; i < variants.size(); ++i) {
    google::protobuf::Arena arena;
    const proto::Program& program = ParseProgram(variants[i].code.program, arena);
    description.variants.push_back(
        {.cpu_features = {program.cpu_features().begin(), program.cpu_features().end()},
         .gpus = GpusOf(variants[i].code.device),
         .weights_size = variants[i].weights_size,
         .suits_this_cpu = i == best && SuitsThisCpu(program)});
    if (i != best) continue;
    description.target = program.target();
    for (const proto::Function& function : program.functions()) {
      description.signatures.push_back(ToSignature(function));
    }
  }
  return description;
}

}  // namespace

absl::StatusOr<Description> DescribeFile(const std::string& path) {
  return Catch([&] {
    return WithContext(path, [&] { return Describe(ReadVariantsWithoutWeights(path)); });
  });
}

}  // namespace weft::vm
