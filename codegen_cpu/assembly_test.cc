// Reads the code for processors that this machine may not be able to run.

#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "codegen_cpu/cpu_target.h"
#include "gtest/gtest.h"
#include "ir/builder.h"

namespace weft {
namespace {

using Lines = std::vector<std::string>;

Lines Assemble(const std::string& cpu,
               const std::function<Value(Builder&, const TargetCosts&)>& build) {
  const auto target = MakeCpuTarget(cpu);
  const Registry registry;
  Builder b(registry);
  const Region region = b.BuildRegion({}, [&] { return std::vector{build(b, target->costs())}; });
  LoopFunction function = target->Schedule(region.nodes.at(0).kernel).at(0).function;
  function.name = "kernel";
  std::string assembly;
  target->Compile({&function, 1}, [&](const std::string& name, const std::string& text) {
    if (name.ends_with(".s")) assembly += text;
  });
  return absl::StrSplit(assembly, '\n');
}

int Count(const Lines& lines, std::string_view instruction, std::string_view operand) {
  int count = 0;
  for (const std::string& line : lines) {
    count += absl::StrContains(line, instruction) && absl::StrContains(line, operand);
  }
  return count;
}

// The basic block with the most of `instruction`.
Lines HottestBlock(const Lines& lines, std::string_view instruction) {
  Lines best;
  Lines block;
  for (const std::string& line : lines) {
    block.push_back(line);
    if (!absl::StrContains(line, ".LBB") && !absl::StrContains(line, "ret")) continue;
    if (Count(block, instruction, "") > Count(best, instruction, "")) best = block;
    block.clear();
  }
  return best;
}

struct Processor {
  std::string name;
  std::string multiply_add;
  std::string vector_register;
  std::string stack_pointer;
  int tile_rows;
  int tile_columns;
};

class AssemblyTest : public testing::TestWithParam<Processor> {};

TEST_P(AssemblyTest, TheTileFillsTheRegistersAndSpillsNone) {
  const Processor& processor = GetParam();
  TargetCosts costs;
  const Lines lines = Assemble(processor.name, [&](Builder& b, const TargetCosts& of_target) {
    costs = of_target;
    const Value x(Type{DType::kF32, {240, 256}});
    const Value y(Type{DType::kF32, {256, 256}});
    return b.Contract(
        {240, 256}, {256}, [&](const Indices& i, const Indices& r) { return x({i[0], r[0]}); },
        [&](const Indices& i, const Indices& r) { return y({r[0], i[1]}); });
  });
  EXPECT_EQ(costs.tile_rows, processor.tile_rows);
  EXPECT_EQ(costs.tile_vectors * costs.vector_bytes / 4, processor.tile_columns);
  const Lines loop = HottestBlock(lines, processor.multiply_add);
  EXPECT_GE(Count(loop, processor.multiply_add, processor.vector_register),
            2 * costs.tile_rows * costs.tile_vectors);
  EXPECT_EQ(Count(loop, processor.stack_pointer, ""), 0);
}

TEST_P(AssemblyTest, AMapOfAnySizeIsVectorizedWithItsMathInline) {
  const Processor& processor = GetParam();
  const Lines lines = Assemble(processor.name, [](Builder& b, const TargetCosts&) {
    const Value x(Type{DType::kF32, {SizeSymbol("n")}});
    return b.Map(x.shape(), [&](const Indices& i) { return Exp(x(i)); });
  });
  EXPECT_GT(Count(lines, processor.multiply_add, processor.vector_register), 0);
  EXPECT_EQ(Count(lines, "expf", ""), 0);
}

INSTANTIATE_TEST_SUITE_P(All, AssemblyTest,
                         testing::Values(Processor{"haswell", "vfmadd", "%ymm", "%rsp", 6, 16},
                                         Processor{"sapphirerapids", "vfmadd", "%zmm", "%rsp", 6,
                                                   64},
                                         Processor{"grace", "fmla", ".4s", "[sp", 5, 16}),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace weft
