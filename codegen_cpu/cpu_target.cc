#include "codegen_cpu/cpu_target.h"

#include <algorithm>
#include <utility>

#include "codegen_cpu/contract_loops.h"
#include "codegen_cpu/machine.h"
#include "codegen_cpu/register_tile.h"
#include "codegen_cpu/reuse_scratch.h"
#include "codegen_cpu/stage_loops.h"
#include "codegen_cpu/step_team.h"
#include "codegen_cpu/tasks.h"
#include "codegen_cpu/versions.h"
#include "codegen_cpu/window_loops.h"
#include "ir/axes.h"
#include "ir/lowering.h"
#include "ir/traverse.h"

namespace weft {
namespace {

// The work of one run of a stage, as if every tile were the first.
Expr OperationsOf(const Stage& stage) {
  constexpr int64_t kSerialRowOperations = 1024;
  Expr operations = Product(Extents(stage.axes)) * kSerialRowOperations;
  if (stage.primitive == Primitive::kContract) {
    operations = 2 * StepsOf(stage);
  } else if (stage.primitive != Primitive::kSerial) {
    operations = StepsOf(stage) * std::max<int64_t>(ArithmeticCost(ExprsOf(stage)), 1);
  }
  return BottomUp([](const Expr& x) { return x.is(ExprKind::kVar) ? 0 : x; })(operations);
}

// Normalizing would hide a window's structure.
Stage Prepare(const Stage& stage) { return SlidingAxis(stage) ? stage : Normalize(stage); }

class CpuTarget : public Target {
 public:
  explicit CpuTarget(CpuMachine machine) : machine_(std::move(machine)) {}

  TargetCosts costs() const override {
    const int vectors = cpu::TileVectors(machine_);
    return {.vector_bytes = machine_.vector_bytes,
            .tile_rows = cpu::TileRows(vectors, machine_),
            .tile_vectors = vectors,
            .dot_length = cpu::DotLength(machine_),
            .tile_bytes = machine_.l2_bytes / 4};
  }

  std::vector<std::string> required_features() const override {
    return machine_.RequiredFeatures();
  }

  std::vector<Launch> Schedule(const Kernel& kernel) const override {
    if (kernel.tiled) return ScheduleFused(cpu::ReuseScratch(kernel));
    std::vector<Launch> launches;
    for (const Stage& stage : kernel.stages) {
      for (const auto& [condition, version] : cpu::VersionsOf(stage)) {
        const auto contract = cpu::ContractLoops::Plan(version, costs(), machine_);
        Launch& launch = launches.emplace_back(
            contract ? MakeLaunch({}, contract->Parallel())
                     : ScheduleTiles(cpu::CutIntoTasks(Prepare(version), machine_)));
        launch.tasks = Select(condition, launch.tasks, 0);
        launch.operations = OperationsOf(version);
      }
    }
    return launches;
  }

  std::string Compile(std::span<const LoopFunction> entry_points,
                      const DumpSink& dump) const override {
    return CompileForCpu(machine_, entry_points, dump);
  }

 private:
  static Launch MakeLaunch(Block prologue, Stmt parallel) {
    const Expr tasks = parallel.exprs[0];
    prologue.push_back(std::move(parallel));
    return {.function = MakeEntryPoint(std::move(prologue)), .tasks = tasks};
  }

  std::vector<Launch> ScheduleFused(const Kernel& kernel) const {
    auto team = cpu::StepTeam::Form(kernel);
    Launch launch = team ? ScheduleTiles(team->kernel(), &*team) : ScheduleTiles(kernel);
    for (const Stage& stage : kernel.stages)
      launch.operations = launch.operations + OperationsOf(stage);
    launch.operations = launch.operations * Product(Extents(kernel.tile_axes));
    if (kernel.step.defined()) launch.operations = launch.operations * kernel.step.extent();
    if (!team) return {std::move(launch)};
    Launch reset = ScheduleTiles({.stages = {team->Reset()}});
    reset.workspace = team->workspace();
    return {std::move(reset), std::move(launch)};
  }

  Block SerialLoops(const Stage& stage, cpu::StepTeam* team) const {
    if (const auto contract = cpu::ContractLoops::Plan(stage, costs(), machine_)) {
      auto shared = team != nullptr ? team->Share(stage, *contract) : std::nullopt;
      return shared ? *std::move(shared) : contract->Serial();
    }
    if (SlidingAxis(stage)) return cpu::WindowLoops(stage, machine_);
    return cpu::StageLoops(Normalize(stage), machine_);
  }

  Launch ScheduleTiles(const Kernel& kernel, cpu::StepTeam* team = nullptr) const {
    Block allocations;
    Expr scratch_bytes = 0;
    const auto allocate = [&](const Value& buffer) {
      allocations.push_back(Allocate(buffer, MemorySpace::kScratch, scratch_bytes));
      scratch_bytes =
          scratch_bytes +
          CeilDiv(buffer.size() * ByteWidth(buffer.dtype()), kTensorAlignment) * kTensorAlignment;
    };
    std::ranges::for_each(kernel.scratch, allocate);
    const Expr task = Axis("task", Product(Extents(kernel.tile_axes)));
    Block body;
    for (const Stage& stage : kernel.stages) {
      std::ranges::for_each(stage.temporaries, allocate);
      for (const auto& [condition, version] : cpu::VersionsOf(stage))
        body.push_back(If(condition, SerialLoops(version, team)));
    }
    if (team != nullptr) {
      body = team->Run(std::move(body));
    } else if (kernel.step.defined()) {
      body = {For(kernel.step, std::move(body))};
    }
    body.insert(body.begin(), AssignDigits(kernel.tile_axes, task));
    Launch launch = MakeLaunch(std::move(allocations), Parallel(task, std::move(body)));
    launch.scratch_bytes = scratch_bytes;
    return launch;
  }

  CpuMachine machine_;
};

}  // namespace

std::unique_ptr<Target> MakeCpuTarget(const std::string& cpu) {
  return std::make_unique<CpuTarget>(DescribeCpu(cpu));
}

}  // namespace weft
