#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <tuple>
#include <vector>

#include "base/file.h"
#include "base/status.h"
#include "compiler/compiler.h"
#include "gtest/gtest.h"
#include "ir/interpreter/interpreter.h"
#include "ir/text/parser.h"
#include "ops/standard.h"
#include "tools/values/compare.h"
#include "vm/executable.h"

namespace weft {
namespace {

using Sizes = std::map<std::string, int64_t>;

const Module& Functions() {
  constexpr char kPath[] = "compiler/testdata/schedules.weft";
  static const auto* const kModule =
      new Module(OrFail(ParseModule(ReadFile(kPath), kPath, StandardOperators())));
  return *kModule;
}

// Its last element is followed by a page that faults.
Tensor RandomTensor(const Type& type, const Sizes& sizes, std::mt19937& random) {
  constexpr int64_t kPage = 1 << 16;
  std::vector<int64_t> shape;
  for (const Expr& dim : type.shape)
    shape.push_back(dim.AsInt() ? dim.constant().as_int() : sizes.at(dim.name()));
  const int64_t bytes = CheckedByteSize(type.dtype, shape);
  const int64_t usable = (bytes / kPage + 1) * kPage;
  auto* pages = static_cast<char*>(
      mmap(nullptr, usable + kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages, usable, PROT_READ | PROT_WRITE);
  Tensor tensor(type.dtype, shape,
                {pages + usable - bytes, [=](void*) { munmap(pages, usable + kPage); }});
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const auto draw = static_cast<int64_t>(random() % 256);
    tensor.Set(i, IsFloat(type.dtype)
                      ? Scalar::FromDouble(type.dtype, static_cast<double>(draw - 128) / 251)
                      : Scalar::FromInt(type.dtype, draw));
  }
  return tensor;
}

void Fill(const Tensor& tensor, int64_t value) {
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.Set(i, Scalar::FromInt(tensor.dtype(), value));
}

Function WithWeights(const std::string& name, std::mt19937& random,
                     const std::function<void(const Tensor&)>& adjust = nullptr) {
  Function function = *std::ranges::find(Functions().functions, name, &Function::name);
  for (auto i = std::ssize(function.parameter_names) - 1; i >= 0; --i) {
    if (!function.parameter_names[i].starts_with("w")) continue;
    const Value parameter = function.body.parameters[i];
    const Tensor tensor = RandomTensor(parameter.type(), {}, random);
    if (adjust) adjust(tensor);
    const Value weight = Value::Constant(tensor);
    for (Node& node : function.body.nodes)
      MapInputs(node, [&](const Value& x) { return x == parameter ? weight : x; });
    function.body.parameters.erase(function.body.parameters.begin() + i);
    function.parameter_names.erase(function.parameter_names.begin() + i);
  }
  return function;
}

std::vector<HostValue> RandomInputs(const Function& function, const Sizes& sizes,
                                    std::mt19937& random) {
  std::vector<HostValue> inputs;
  inputs.reserve(function.body.parameters.size());
  for (const Value& x : function.body.parameters)
    inputs.emplace_back(RandomTensor(x.type(), sizes, random));
  return inputs;
}

// Also demands the same bits from one thread as from three.
void ExpectAsInterpreted(const std::string& image, const Function& function,
                         const std::vector<HostValue>& inputs) {
  const auto expected = OrFail(Interpret(function, inputs, StandardOperators()));
  const auto alone = OrFail(OrFail(vm::Executable::Load(image, {.threads = 1}))->Call(inputs));
  const auto shared = OrFail(OrFail(vm::Executable::Load(image, {.threads = 3}))->Call(inputs));
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_EQ(tools::FindDifference(alone[i], expected[i]).value_or(""), "") << "result " << i;
    EXPECT_TRUE(std::get<Tensor>(alone[i]).bytes() == std::get<Tensor>(shared[i]).bytes())
        << "result " << i;
  }
}

class ScheduleTest : public testing::TestWithParam<std::tuple<std::string, std::string>> {};

TEST_P(ScheduleTest, MatchesTheInterpreter) {
  const auto& [name, cpu] = GetParam();
  std::mt19937 random(1);
  const Function function = WithWeights(name, random);
  const std::string image = OrFail(Compile({.functions = {function}}, {.cpu = cpu}));
  const bool is_static = std::ranges::all_of(
      function.body.parameters, [](const Value& x) { return StaticShape(x.shape()).has_value(); });
  for (auto [n, m, k] : {std::tuple(29, 67, 17), {1, 33, 1}, {2, 1, 0}, {0, 5, 3}, {64, 16, 8}}) {
    SCOPED_TRACE(testing::Message() << "n=" << n << " m=" << m << " k=" << k);
    ExpectAsInterpreted(image, function,
                        RandomInputs(function, {{"n", n}, {"m", m}, {"k", k}}, random));
    if (is_static) break;
  }
}

// With more threads than cores, members start late and stall in the middle of a step.
TEST(StepTeam, GivesTheSameBitsWhoeverComputesAShare) {
  std::mt19937 random(1);
  const Function function = WithWeights("recurrence_in_teams", random);
  const std::string image = OrFail(Compile({.functions = {function}}, {}));
  const std::vector<HostValue> inputs = RandomInputs(function, {{"k", 3000}}, random);
  const auto alone = OrFail(OrFail(vm::Executable::Load(image, {.threads = 1}))->Call(inputs));
  for (int threads : {2, 3, 4, 9}) {
    const auto executable = OrFail(vm::Executable::Load(image, {.threads = threads}));
    for (int run = 0; run < 3; ++run) {
      const auto shared = OrFail(executable->Call(inputs));
      for (size_t i = 0; i < alone.size(); ++i) {
        EXPECT_TRUE(std::get<Tensor>(alone[i]).bytes() == std::get<Tensor>(shared[i]).bytes())
            << "result " << i << " with " << threads << " threads";
      }
    }
  }
}

std::vector<std::string> FunctionNames() {
  std::vector<std::string> names;
  for (const Function& function : Functions().functions) names.push_back(function.name);
  return names;
}

// This machine, and the narrower ones whose code it can run.
std::vector<std::string> Processors() {
  std::vector<std::string> names = {"native"};
#ifdef __x86_64__
  names.emplace_back("nehalem");
  if (__builtin_cpu_supports("avx512f")) names.emplace_back("haswell");
#endif
  return names;
}

INSTANTIATE_TEST_SUITE_P(All, ScheduleTest,
                         testing::Combine(testing::ValuesIn(FunctionNames()),
                                          testing::ValuesIn(Processors())),
                         [](const auto& info) {
                           return std::get<0>(info.param) + "_" + std::get<1>(info.param);
                         });

// Whether compiling `function` applies Winograd's transform.
bool UsesWinograd(const Function& function, CompileOptions options, std::string& image) {
  size_t before = 0;
  bool grew = false;
  options.after_pass = [&](const std::string& pass, const Module& module, double) {
    const size_t nodes = module.functions[0].body.nodes.size();
    grew |= pass == "use_winograd" && nodes > before;
    before = nodes;
  };
  image = OrFail(Compile({.functions = {function}}, options));
  return grew;
}

TEST(Winograd, LeavesNonFiniteValuesWhereTheyBelong) {
  std::mt19937 random(2);
  const Function function = WithWeights("winograd", random);
  std::string image;
  EXPECT_FALSE(UsesWinograd(function, {.exact_math = true}, image));
  ASSERT_TRUE(UsesWinograd(function, {}, image));
  const std::vector<HostValue> inputs = RandomInputs(function, {}, random);
  auto* x = std::get<Tensor>(inputs[0]).data<float>();
  x[0] = std::numeric_limits<float>::infinity();
  x[9 * 22 + 6] = std::numeric_limits<float>::quiet_NaN();
  x[19 * 22 - 1] = -std::numeric_limits<float>::infinity();
  ExpectAsInterpreted(image, function, inputs);
}

TEST(NarrowWeights, OverflowNoSoonerThanWideOnes) {
  std::mt19937 random(2);
  const Function function =
      WithWeights("small_scale", random, [](const Tensor& w) { Fill(w, 100); });
  const std::vector<HostValue> inputs = RandomInputs(function, {{"n", 1}}, random);
  std::fill_n(std::get<Tensor>(inputs[0]).data<float>(), 64, 1e35F);
  ExpectAsInterpreted(OrFail(Compile({.functions = {function}}, {})), function, inputs);
}

#ifdef __x86_64__
// Sums of the first weights just fit the larger transform, and those of the second do not.
TEST(Winograd, IsExactForTheLargestIntegers) {
  if (!__builtin_cpu_supports("avx2")) GTEST_SKIP();
  for (const int64_t weight : {-114, -115}) {
    std::mt19937 random(2);
    const Function function =
        WithWeights("integer_winograd", random, [&](const Tensor& w) { Fill(w, weight); });
    std::string image;
    ASSERT_TRUE(UsesWinograd(function, {.cpu = "haswell"}, image));
    const std::vector<HostValue> inputs = RandomInputs(function, {}, random);
    Fill(std::get<Tensor>(inputs[0]), 255);
    Fill(std::get<Tensor>(inputs[1]), 0);
    ExpectAsInterpreted(image, function, inputs);
  }
}

TEST(Bytes, AreMultipliedExactlyWhereSomePairsSaturate) {
  if (!__builtin_cpu_supports("avx2")) GTEST_SKIP();
  std::mt19937 random(3);
  const Function function = WithWeights("product_of_bytes", random, [&](const Tensor& w) {
    const int middle = w.dtype() == DType::kU8 ? 128 : 0;
    const auto set = [&](int64_t i, int64_t x) {
      w.Set(i, Scalar::FromInt(w.dtype(), middle + x));
    };
    for (int64_t i = 0; i < w.size(); ++i) set(i, static_cast<int64_t>(random() % 129) - 64);
    const int64_t columns = w.shape()[1];
    for (const int64_t i : {int64_t{0}, 2 * columns + 9, 2 * columns + 17, 299 * columns - 1}) {
      for (const int64_t row : {0, 1}) set(i + row * columns, i == 0 ? -128 : 127);
    }
  });
  // Only the higher level looks at the weights before it chooses bytes.
  for (const int level : {1, 3}) {
    bool saturates = false;
    CompileOptions options{.cpu = "haswell"};
    options.optimization_level = level;
    options.dump = [&](const std::string& name, const std::string& text) {
      if (name.ends_with(".s") && text.find("vpmaddubsw") != text.npos) saturates = true;
    };
    const std::string image = OrFail(Compile({.functions = {function}}, options));
    EXPECT_TRUE(saturates || level == 1);
    for (const int64_t n : {1, 13}) {
      const std::vector<HostValue> inputs = RandomInputs(function, {{"n", n}}, random);
      ExpectAsInterpreted(image, function, inputs);
      Fill(std::get<Tensor>(inputs[0]), 255);
      ExpectAsInterpreted(image, function, inputs);
    }
  }
}
#endif

}  // namespace
}  // namespace weft
