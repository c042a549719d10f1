#include "compiler/program_builder.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/error.h"
#include "google/protobuf/text_format.h"
#include "ir/text/printer.h"
#include "vm/cuda/kernel_abi.h"
#include "vm/memory.h"
#include "vm/program_text.pb.h"

namespace weft {

std::string Located(const std::vector<std::string>& locations, const std::string& message) {
  const auto is_named = [&](const std::string& place) { return absl::StrContains(message, place); };
  if (locations.empty() || std::ranges::any_of(locations, is_named)) return message;
  return absl::StrCat(absl::StrJoin(locations, ", "), ": ", message);
}

ProgramBuilder::ProgramBuilder(const std::string& target_name)
    : alignment_(target_name == "cpu" ? vm::kCacheLine : vm::cuda::kBufferAlignment) {
  program_.set_target(target_name);
}

int ProgramBuilder::AddKernel(const LoopFunction& function, std::string_view name_prefix) {
  const auto [entry, is_new] = kernel_by_address_.try_emplace(&function, kernels_.size());
  if (is_new) {
    LoopFunction& added = kernels_.emplace_back(function);
    added.name = absl::StrCat(name_prefix, "_", entry->second);
    vm::proto::Kernel& kernel = *program_.add_kernels();
    kernel.set_name(added.name);
    kernel.set_block_threads(added.block_threads);
  }
  return entry->second;
}

int ProgramBuilder::AddSizeFunction(LoopFunction function) {
  function.name = absl::StrCat("sizes_", size_functions_.size());
  function.saturates = true;
  program_.add_size_functions(function.name);
  size_functions_.push_back(std::move(function));
  return program_.size_functions_size() - 1;
}

int ProgramBuilder::AddHostConstant(const Value& constant) {
  const auto [entry, is_new] = host_constants_.try_emplace(constant, program_.constants_size());
  if (!is_new) return entry->second;
  const Tensor& tensor = *constant.constant();
  vm::proto::Constant& stored = *program_.add_constants();
  stored.set_dtype(static_cast<int>(tensor.dtype()));
  stored.mutable_shape()->Assign(tensor.shape().begin(), tensor.shape().end());
  if (tensor.dtype() == DType::kString) {
    stored.mutable_strings()->Assign(tensor.data<std::string>(),
                                     tensor.data<std::string>() + tensor.size());
  } else {
    stored.set_weights_offset(AddWeight(constant));
  }
  return entry->second;
}

int ProgramBuilder::AddCheckSite(const LoopFunction& function,
                                 const std::vector<std::string>& locations) {
  if (function.checks.empty()) return -1;
  vm::proto::CheckSite& site = *program_.add_check_sites();
  for (const std::string& check : function.checks) site.add_messages(Located(locations, check));
  return program_.check_sites_size() - 1;
}

int64_t ProgramBuilder::AddWeight(const Value& constant) {
  const auto [entry, is_new] = offset_by_value_.try_emplace(constant);
  if (!is_new) return entry->second;
  const std::string_view bytes = constant.constant()->bytes();
  const auto [equal, is_distinct] = offset_by_bytes_.try_emplace(bytes, weights_end_);
  if (is_distinct) {
    weights_.push_back({weights_end_, *constant.constant()});
    // A gap after each lets the simulator see an overrun.
    weights_end_ = vm::RoundUp(weights_end_ + std::ssize(bytes) + 1, alignment_);
  }
  return entry->second = equal->second;
}

vm::Parts ProgramBuilder::Finish(const Target& device, const Target& host, const DumpSink& dump) {
  if (dump) {
    std::string loops;
    for (const LoopFunction& kernel : kernels_) loops += Print(kernel);
    dump("loops.txt", loops);
  }
  vm::Code code;
  std::vector<std::string> features = host.required_features();
  if (&device == &host) {
    size_functions_.insert(size_functions_.end(), kernels_.begin(), kernels_.end());
  } else if (!kernels_.empty()) {
    code.device = device.Compile(kernels_, dump);
    for (const std::string& feature : device.required_features()) {
      if (std::ranges::count(features, feature) == 0) features.push_back(feature);
    }
  }
  DumpSink dump_host = dump;
  if (dump && &device != &host) {
    dump_host = [&](const std::string& name, const std::string& text) {
      dump("host." + name, text);
    };
  }
  if (!size_functions_.empty()) code.host = host.Compile(size_functions_, dump_host);
  program_.mutable_cpu_features()->Assign(features.begin(), features.end());
  if (!program_.SerializeToString(&code.program)) {
    FailAs(Error::Kind::kExhausted, "the bytecode and string constants are over 2 GB");
  }
  if (vm::text::Program readable; dump && readable.ParseFromString(code.program)) {
    std::string text;
    if (google::protobuf::TextFormat::PrintToString(readable, &text)) dump("bytecode.txt", text);
  }
  return {std::move(code), std::move(weights_)};
}

}  // namespace weft
