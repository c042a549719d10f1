#ifndef WEFT_COMPILER_PROGRAM_BUILDER_H_
#define WEFT_COMPILER_PROGRAM_BUILDER_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/stmt.h"
#include "ir/target.h"
#include "ir/value.h"
#include "vm/format.h"
#include "vm/program.pb.h"

namespace weft {

// `message`, after the places in the model that it concerns unless it names one already.
std::string Located(const std::vector<std::string>& locations, const std::string& message);

// Collects what the functions of an executable share: code and constants, each stored once.
class ProgramBuilder {
 public:
  explicit ProgramBuilder(const std::string& target_name);

  vm::proto::Program& program() { return program_; }

  // These return an index into the program's list of that kind. A kernel is known by its address.
  int AddKernel(const LoopFunction& function, std::string_view name_prefix);
  int AddSizeFunction(LoopFunction function);
  int AddHostConstant(const Value& constant);
  // Negative if `function` checks nothing.
  int AddCheckSite(const LoopFunction& function, const std::vector<std::string>& locations);
  // Returns its offset. Weights lie in the order of their first use.
  int64_t AddWeight(const Value& constant);

  // Compiles the code.
  vm::Parts Finish(const Target& device, const Target& host, const DumpSink& dump);

 private:
  vm::proto::Program program_;
  const int64_t alignment_;
  std::vector<LoopFunction> kernels_;
  std::vector<LoopFunction> size_functions_;
  absl::flat_hash_map<const LoopFunction*, int> kernel_by_address_;
  absl::flat_hash_map<Value, int> host_constants_;
  absl::flat_hash_map<Value, int64_t> offset_by_value_;  // Also keeps the bytes alive.
  absl::flat_hash_map<std::string_view, int64_t> offset_by_bytes_;
  std::vector<vm::PlacedWeight> weights_;
  int64_t weights_end_ = 0;
};

}  // namespace weft

#endif  // WEFT_COMPILER_PROGRAM_BUILDER_H_
