#include "compiler/emit.h"

#include <set>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/file.h"
#include "codegen_cpu/cpu_target.h"
#include "codegen_cuda/cuda_target.h"
#include "compiler/compiler.h"
#include "compiler/memory_plan.h"
#include "compiler/session.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/interpreter/interpreter.h"
#include "ir/text/parser.h"
#include "ops/standard.h"
#include "tools/values/compare.h"
#include "vm/executable.h"
#include "vm/format.h"

namespace weft {
namespace {

using ::testing::HasSubstr;

Module Parse(const std::string& text) {
  return ParseModule(text, "test", StandardOperators()).value();
}

struct Emitted {
  std::string image;
  std::string bytecode;
  std::unique_ptr<vm::Executable> executable;

  int Count(std::string_view part) const {
    return static_cast<int>(std::vector<std::string>(absl::StrSplit(bytecode, part)).size()) - 1;
  }
};

// Runs no pass but legalization, so that the nodes reach the emitter as they were written.
Emitted Emit(Module module, const std::string& target = "cpu") {
  EXPECT_EQ(RunPasses(module, {"legalize"}), absl::OkStatus());
  const std::unique_ptr<Target> cpu = MakeCpuTarget();
  const std::unique_ptr<Target> gpu = MakeCudaTarget("", true);
  Emitted emitted;
  emitted.image = vm::WriteImage(EmitExecutable(module, target == "cpu" ? *cpu : *gpu, *cpu, target,
                                                [&](auto& name, auto& text) {
                                                  if (name == "bytecode.txt")
                                                    emitted.bytecode = text;
                                                }));
  emitted.executable = vm::Executable::Load(emitted.image, {.threads = 2}).value();
  return emitted;
}

Tensor Ramp(int64_t size, double first = 1) {
  std::vector<double> values;
  for (int64_t i = 0; i < size; ++i) values.push_back(first + static_cast<double>(i % 7));
  return Tensor::FromDoubles(DType::kF32, {size}, values);
}

Tensor Integer(int64_t value) { return Tensor::FromInts(DType::kI64, {}, {value}); }

void ExpectEqual(const absl::StatusOr<std::vector<HostValue>>& actual,
                 const std::vector<HostValue>& expected) {
  ASSERT_EQ(actual.status(), absl::OkStatus());
  ASSERT_EQ(actual->size(), expected.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_EQ(tools::FindDifference((*actual)[i], expected[i]), std::nullopt) << "result " << i;
  }
}

class TargetTest : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Emit, TargetTest, testing::Values("cpu", "cuda-sim"));

TEST_P(TargetTest, MatchesTheInterpreterAsSizesChange) {
  const Module module = Parse(ReadFile("compiler/testdata/emission.weft"));
  const Emitted emitted = Emit(module, GetParam());
  for (const Function& function : module.functions) {
    for (int64_t n : {3, 0, 1, 500, 2}) {
      for (int64_t k : {2, 0, 5, -1}) {
        SCOPED_TRACE(absl::StrCat(function.name, " n=", n, " k=", k));
        const std::vector<HostValue> inputs = {Ramp(n), Integer(k)};
        const auto results = emitted.executable->Call(inputs, {.function = function.name});
        ExpectEqual(results, Interpret(function, inputs, StandardOperators()).value());
        for (const HostValue& result : results.value()) {
          const auto* tensor = std::get_if<Tensor>(&result);
          EXPECT_TRUE(tensor == nullptr || tensor->storage().use_count() == 1);
        }
      }
    }
  }
}

TEST_P(TargetTest, FailuresNameTheirNodeAndLeaveTheExecutableUsable) {
  const Emitted emitted = Emit(Parse(R"(weft 1
    func main(%x: f32[n], %k: i64[]) {
      bind signed k = %k
      require 0 <= k, "{} is negative, with {} elements", k, n at "guard"
      assume n != 1, "x is not broadcast" at "hope"
      bind size = i64[]{k * k * k}
      %big: f32[size] = map (i < size) { %big[i] = 1 }
      %y: f32[] = map () { %y[] = %big[n if check(n < size, n, "{} is past the end")] } at "pick"
      return %y
    })"),
                               GetParam());
  const auto expect_failure = [&](int64_t n, int64_t k, absl::StatusCode code, const char* text) {
    const absl::Status status = emitted.executable->Call({{Ramp(n), Integer(k)}}).status();
    EXPECT_EQ(status.code(), code);
    EXPECT_THAT(status.message(), HasSubstr(text));
    EXPECT_TRUE(emitted.executable->Call({{Ramp(2), Integer(2)}}).ok());
  };
  using enum absl::StatusCode;
  expect_failure(2, -3, kInvalidArgument, "guard: -3 is negative, with 2 elements");
  expect_failure(1, 2, kFailedPrecondition, "hope: x is not broadcast");
  expect_failure(9, 2, kInvalidArgument, "pick: 9 is past the end");
  expect_failure(2, 100'000, kResourceExhausted, "larger than this machine's memory");
  // The cube is 2^66, which would wrap to zero.
  expect_failure(2, int64_t{1} << 22, kResourceExhausted, "larger than this machine's memory");
}

// A chain of `length` layers with equal weights.
Module Chain(int length) {
  std::string text = "weft 1 func main(%v0: f32[n]) {";
  for (int i = 0; i < length; ++i) {
    absl::StrAppend(&text, " const @w", i, " = f32[3]{1, 2, 3} %v", i + 1,
                    ": f32[n] = map (i < n) {", " %v", i + 1, "[i] = %v", i, "[i] + @w", i,
                    "[i % 3] }");
  }
  return Parse(absl::StrCat(text, " return %v", length, " }"));
}

TEST(EmitTest, StoresEqualKernelsAndWeightsOnceAndReusesSlots) {
  const Emitted emitted = Emit(Chain(20));
  EXPECT_EQ(emitted.Count("launch {"), 20);
  EXPECT_EQ(emitted.Count("kernels {"), 1);
  EXPECT_EQ(emitted.Count("compute {"), 1);
  EXPECT_EQ(emitted.Count("allocate {"), 1);
  EXPECT_EQ(emitted.Count("address_registers:"), 2);
  EXPECT_EQ(emitted.image.size() % 4096, 3 * sizeof(float));
}

TEST(EmitTest, ProfilesLaunchesAndSkipsEmptyOnes) {
  const Emitted emitted = Emit(Chain(2));
  std::vector<vm::LaunchRecord> profile;
  ASSERT_TRUE(emitted.executable->Call({{Ramp(0)}}, {.profile = &profile}).ok());
  EXPECT_TRUE(profile.empty());
  ASSERT_TRUE(emitted.executable->Call({{Ramp(10)}}, {.profile = &profile}).ok());
  ASSERT_EQ(profile.size(), 2);
  EXPECT_EQ(profile[1].bytes, (10 + 10 + 3) * sizeof(float));
  EXPECT_GE(profile[1].start_ns, profile[0].start_ns + profile[0].duration_ns);
}

TEST(EmitTest, CallsMayRunAtTheSameTime) {
  const Module module = Chain(4);
  const Emitted emitted = Emit(module);
  std::vector<std::jthread> callers;
  for (int i = 0; i < 4; ++i) {
    const std::vector<HostValue> inputs = {Ramp(20'000 + i, i)};
    const auto expected = Interpret(module.functions[0], inputs, StandardOperators()).value();
    callers.emplace_back([&emitted, inputs, expected] {
      for (int call = 0; call < 50; ++call) ExpectEqual(emitted.executable->Call(inputs), expected);
    });
  }
}

TEST(SlotPlannerTest, PrefersEqualSizesThatWereFreedLast) {
  const Expr n = SizeSymbol("n");
  const Expr m = SizeSymbol("m");
  SlotPlanner planner;
  const int slots[] = {planner.Acquire(n * 400), planner.Acquire(n * 400), planner.Acquire(m * 400),
                       planner.Acquire(n * 800)};
  EXPECT_EQ(std::set<int>(std::begin(slots), std::end(slots)).size(), 4);
  for (int slot : slots) planner.Release(slot);
  EXPECT_EQ(planner.Acquire(4), 4);
  EXPECT_EQ(planner.Acquire(n * 400), slots[1]);
  EXPECT_EQ(planner.Acquire(n * 400), slots[0]);
  EXPECT_EQ(planner.Acquire(n * 400), slots[2]);
  EXPECT_EQ(planner.SizeOf(slots[2]), Max(m * 400, n * 400));
}

class SessionTest : public testing::Test {
 protected:
  // Adds x, y and five inputs that default to 1.
  std::unique_ptr<Session> Open() {
    const auto source = [this](const ImportOptions& options) {
      ++compilations_;
      return ImportOnnxText(R"(<ir_version: 8, opset_import: ["" : 17]>
        sum (float[n] x, float[n] y, float[1] a, float[1] b, float[1] c, float[1] d, float[1] e)
          => (float[n] z)
        <float[1] a = {1}, float[1] b = {1}, float[1] c = {1}, float[1] d = {1}, float[1] e = {1}>
        { z = Sum(x, y, a, b, c, d, e) })",
                            options)
          .value();
    };
    return Session::Create(source).value();
  }

  int compilations_ = 0;
};

TEST_F(SessionTest, CompilesOneVariantForABrokenAssumption) {
  const std::unique_ptr<Session> session = Open();
  ExpectEqual(session->Call({{Ramp(1), Ramp(1)}}), {Ramp(1, 7)});
  EXPECT_FALSE(session->Call({{Ramp(1), Integer(1)}}).ok());
  EXPECT_EQ(compilations_, 1);
  ExpectEqual(session->Call({{Ramp(3), Ramp(1)}}), {Ramp(3, 7)});
  ExpectEqual(session->Run({{"y", Ramp(4)}, {"x", Ramp(1)}}), {Ramp(4, 7)});
  EXPECT_EQ(session->Call({{Ramp(3), Ramp(2)}}).status().code(),
            absl::StatusCode::kInvalidArgument);
  EXPECT_EQ(compilations_, 2);
}

TEST_F(SessionTest, KeepsTheVariantsThatWereUsedLast) {
  const std::unique_ptr<Session> session = Open();
  const auto compilations_after = [&](std::string_view overridden_in_turn) {
    for (char name : overridden_in_turn) {
      ExpectEqual(session->Run({{"x", Ramp(1)}, {"y", Ramp(1)}, {{name}, Ramp(1, 11)}}),
                  {Ramp(1, 17)});
    }
    return compilations_;
  };
  EXPECT_EQ(compilations_after("abcdabcda"), 5);
  EXPECT_EQ(compilations_after("eacd"), 6);
  EXPECT_EQ(compilations_after("b"), 7);
}

TEST(LoadModelTest, ExplainsHowItReadAFile) {
  const std::string path = testing::TempDir() + "/model.txt";
  WriteFile(path, "weft 1");
  EXPECT_THAT(LoadModel(path).status().message(),
              HasSubstr("not named .onnxtxt, .mlir, .weft or .weftx"));
  EXPECT_THAT(LoadModel("a.weftx").status().message(), HasSubstr("executable, not a model"));
}

}  // namespace
}  // namespace weft
