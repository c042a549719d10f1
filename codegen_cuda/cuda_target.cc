#include "codegen_cuda/cuda_target.h"

#include <algorithm>
#include <iterator>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/error.h"
#include "codegen_cuda/attention_tiles.h"
#include "codegen_cuda/block_program.h"
#include "codegen_cuda/emitters.h"
#include "codegen_cuda/matrix_tiles.h"
#include "codegen_cuda/split_stage.h"
#include "codegen_cuda/stage_rounds.h"
#include "codegen_cuda/warp_product.h"
#include "ir/axes.h"
#include "ir/concatenation.h"

namespace weft {
namespace {

// The architectures that get code of their own. The driver compiles it for any later one.
constexpr int kVolta = 70;
constexpr int kAmpere = 80;
constexpr int kHopper = 90;

// Every thread of a concatenation tests each source, which is cheaper than a launch up to here.
constexpr size_t kMostSources = 32;

class CudaTarget : public Target {
 public:
  // With no `architecture`, all of them.
  CudaTarget(std::optional<int> architecture, bool simulated)
      : architecture_(architecture), simulated_(simulated) {}

  TargetCosts costs() const override {
    return {.vector_bytes = cuda::kVectorBytes,
            .tile_rows = cuda::kSlabWidth,
            .tile_vectors = cuda::kSlabWidth / cuda::kQuad,
            .tile_bytes = int64_t{128} << 10,
            .tiles_hold_contracts = false,
            .most_tile_rows = 1,
            .gathers_operands = true,
            .has_many_threads = true,
            .streams_softmax = true};
  }

  std::vector<std::string> required_features() const override { return {}; }

  std::vector<Launch> Schedule(const Kernel& kernel) const override {
    if (auto attention = cuda::ScheduleAttention(kernel)) return {*std::move(attention)};
    if (kernel.tiled) return {cuda::ScheduleTiles(kernel)};
    std::vector<Launch> launches;
    for (const Stage& whole : kernel.stages) {
      for (const Stage& stage : CutConcatenation(whole, kMostSources)) {
        auto some = cuda::ScheduleMatrixTiles(stage);
        if (!some) some = cuda::ScheduleInPhases(stage);
        for (Launch& launch : *some) {
          launch.operations = StepsOf(stage) * (stage.primitive == Primitive::kContract ? 2 : 1);
          launches.push_back(std::move(launch));
        }
      }
    }
    return launches;
  }

  std::string Compile(std::span<const LoopFunction> entry_points,
                      const DumpSink& dump) const override {
    const int newest = architecture_.value_or(kHopper);
    if (simulated_) return cuda::CompileForSimulator(newest, entry_points, dump);
    std::vector<std::string> variants;
    const auto add = [&](int architecture, std::string ptx) {
      if (dump) dump(absl::StrCat("kernels.sm_", architecture, ".ptx"), ptx);
      variants.push_back(std::move(ptx));
    };
    if (!architecture_ || newest < kAmpere) {
      add(kVolta, cuda::CompileToPtx(kVolta, entry_points, newest < kAmpere ? dump : nullptr));
    }
    if (newest >= kAmpere) {
      const std::string ptx = cuda::CompileToPtx(kAmpere, entry_points, dump);
      if (!architecture_ || newest < kHopper) add(kAmpere, ptx);
      if (newest >= kHopper) add(kHopper, cuda::EnableEarlyLaunch(ptx));
    }
    return absl::StrJoin(variants, std::string_view("\0", 1));
  }

 private:
  std::optional<int> architecture_;
  bool simulated_;
};

}  // namespace

std::unique_ptr<Target> MakeCudaTarget(const std::string& gpu, bool simulated) {
  if (gpu.empty()) return std::make_unique<CudaTarget>(std::nullopt, simulated);
  std::string_view number = gpu;
  int architecture = 0;
  if (!absl::ConsumePrefix(&number, "sm_") || !absl::SimpleAtoi(number, &architecture) ||
      architecture < kVolta) {
    Fail("unknown GPU '", gpu, "': expected sm_70 or a later architecture, such as sm_86");
  }
  return std::make_unique<CudaTarget>(architecture, simulated);
}

}  // namespace weft
