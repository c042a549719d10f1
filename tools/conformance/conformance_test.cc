// Runs the tests that ONNX publishes for back ends, in the interpreter and compiled.

#include <algorithm>
#include <cstdlib>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/error.h"
#include "base/file.h"
#include "base/status.h"
#include "gtest/gtest.h"
#include "tools/model_runners.h"
#include "tools/runner.h"
#include "tools/values/case_folder.h"
#include "tools/values/value_proto.h"

namespace weft::tools {
namespace {

constexpr Tolerance kOnnxTolerance = {.atol = 1e-7, .rtol = 1e-3};

// A test may be refused only for using one of these operators or domains.
constexpr std::string_view kLeftOut[] = {
    "ImageDecoder",
    "ai.onnx.ml.",
    "ai.onnx.preview.",
};

// The stored outputs of these are one draw from NumPy's generator, so only their types can match.
constexpr std::string_view kRandomDraws[] = {
    "test_bernoulli",
    "test_bernoulli_double",
    "test_bernoulli_double_expanded",
    "test_bernoulli_expanded",
    "test_bernoulli_seed",
    "test_bernoulli_seed_expanded",
    "test_training_dropout",
    "test_training_dropout_default",
    "test_training_dropout_default_mask",
    "test_training_dropout_mask",
};

// The stored outputs of these contradict the specification, so they must differ from ours.
constexpr std::string_view kWrongOutputs[] = {
    // They store f32 rounding noise of 1.9e-7, twice the tolerance, where the answer is 0.
    "test_dft_inverse",
    "test_dft_inverse_opset19",
    // It reads the indices as offsets into a shape other than output_shape.
    "test_maxunpool_export_with_output_shape",
};

std::string DataPath(std::string_view relative) {
  return absl::StrCat(absl::StripAsciiWhitespace(ReadFile(std::getenv("ONNX_TESTDATA"))), "/",
                      relative);
}

bool IsLeftOut(const absl::Status& status) {
  return absl::IsUnimplemented(status) && std::ranges::any_of(kLeftOut, [&](std::string_view name) {
           return absl::StrContains(status.message(), absl::StrCat("unsupported operator ", name));
         });
}

void RequireMatch(const Runner& runner, const DataSet& data, const Tolerance& tolerance) {
  const std::vector<std::string> differences =
      FindDifferences(runner.signature, runner.call(data.inputs, nullptr), data.outputs, tolerance);
  if (!differences.empty()) Fail(absl::StrJoin(differences, "\n"));
}

void RequireSameTypes(const Runner& runner, const DataSet& data) {
  const std::vector<HostValue> results = runner.call(data.inputs, nullptr);
  for (size_t k = 0; k < results.size(); ++k) {
    const std::string actual = std::get<Tensor>(results[k]).TypeString();
    const std::string expected = std::get<Tensor>(*data.outputs[k]).TypeString();
    if (actual != expected) Fail("output ", k, " is ", actual, ", not ", expected);
  }
}

Runner Compiled(const std::string& model) { return CompileModel(model, {}, {}, {}); }
Runner Simulated(const std::string& model) {
  return CompileModel(model, {}, {.target = "cuda-sim"}, {});
}
Runner Interpreted(const std::string& model) { return InterpretModel(model, {}, {}); }

void RunSuite(const std::string& suite, Runner (*load)(const std::string&)) {
  for (const CaseFolder& folder : FindCases(DataPath(suite))) {
    const std::string name = folder.path.substr(folder.path.rfind('/') + 1);
    const absl::Status status = Catch([&] {
      const Runner runner = load(folder.model);
      if (folder.data_sets.empty()) Fail("there is no data");
      for (const std::string& path : folder.data_sets) {
        const DataSet data = ReadDataSet(path, runner.signature);
        if (std::ranges::count(kRandomDraws, name) > 0) {
          RequireSameTypes(runner, data);
        } else if (std::ranges::count(kWrongOutputs, name) > 0) {
          RequireSameTypes(runner, data);
          EXPECT_THROW(RequireMatch(runner, data, kOnnxTolerance), Error) << name;
        } else {
          RequireMatch(runner, data, kOnnxTolerance);
        }
      }
    });
    EXPECT_TRUE(status.ok() || IsLeftOut(status)) << name << ": " << status.message();
  }
}

std::string TestName(const testing::TestParamInfo<std::string>& info) {
  std::string name = info.param;
  std::ranges::replace(name, '-', '_');
  return name;
}

class BackendSuite : public testing::TestWithParam<std::string> {};

TEST_P(BackendSuite, Interpreted) { RunSuite(GetParam(), Interpreted); }
TEST_P(BackendSuite, Simulated) { RunSuite(GetParam(), Simulated); }
TEST_P(BackendSuite, Compiled) { RunSuite(GetParam(), Compiled); }

INSTANTIATE_TEST_SUITE_P(Onnx, BackendSuite,
                         testing::Values("node", "simple", "pytorch-converted", "pytorch-operator"),
                         TestName);

// The input that ONNX's runner gives a light model: a ramp from 0 to 1.
Tensor Ramp(const vm::Port& port) {
  std::vector<int64_t> shape;
  for (const vm::Port::Dimension& dimension : *port.shape) shape.push_back(dimension.size);
  Tensor ramp = Tensor::Uninitialized(port.dtype, shape);
  for (int64_t k = 0; k < ramp.size(); ++k) {
    ramp.Set(k, Scalar::FromDouble(port.dtype, static_cast<double>(k) / ramp.size()));
  }
  return ramp;
}

// Whole networks whose weights are all one value.
class LightModel : public testing::TestWithParam<std::string> {};

TEST_P(LightModel, Compiled) {
  const std::string stem = DataPath("light/light_" + GetParam());
  const Runner runner = Compiled(stem + ".onnx");
  const vm::Signature& signature = runner.signature;
  DataSet data;
  for (const vm::Port& port : signature.inputs) data.inputs[port.name] = Ramp(port);
  data.outputs = {ParseValueProto(ReadFile(stem + "_output_0.pb"), signature.outputs[0]).value};
  RequireMatch(runner, data, kOnnxTolerance);
}

INSTANTIATE_TEST_SUITE_P(Onnx, LightModel,
                         testing::Values("bvlc_alexnet", "densenet121", "inception_v1",
                                         "inception_v2", "resnet50", "shufflenet", "squeezenet",
                                         "vgg19", "zfnet512"),
                         TestName);

}  // namespace
}  // namespace weft::tools
