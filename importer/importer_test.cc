#include "importer/importer.h"

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "base/file.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "importer/test_models.h"
#include "onnx/onnx_pb.h"
#include "ops/definition.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

Function Import(const std::string& text, const ImportOptions& options = {}) {
  return OrFail(ImportOnnxText(text, options)).functions[0];
}

template <typename T>
std::string Message(const absl::StatusOr<T>& result) {
  return std::string(result.status().message());
}

std::vector<std::string> Types(const std::vector<Value>& values) {
  std::vector<std::string> types;
  for (const Value& value : values) types.push_back(value.type().ToString());
  return types;
}

int64_t CountNodes(const Function& function, Node::Kind kind) {
  return std::ranges::count(function.body.nodes, kind, &Node::kind);
}

const std::string kTwoInputs = ModelText(R"(
  (float[n, 3] a, float[n, ?] b) => (float[7] y) { y = Concat<axis = 1>(a, b) })");

TEST(Signature, EqualNamesShareASymbolOnlyIfAssumed) {
  EXPECT_THAT(Types(Import(kTwoInputs).body.parameters), ElementsAre("f32[n,3]", "f32[n,b_1]"));
  EXPECT_THAT(Types(Import(kTwoInputs, {.assume_shapes = false}).body.parameters),
              ElementsAre("f32[n,3]", "f32[b_0,b_1]"));
}

TEST(Signature, OptionsFixSizesAndDeclaredOutputsAreHints) {
  const Function main =
      Import(kTwoInputs, {.input_types = {{"b", {DType::kF32, {2, 5}}}}, .dimensions = {{"n", 2}}});
  EXPECT_THAT(Types(main.body.parameters), ElementsAre("f32[2,3]", "f32[2,5]"));
  EXPECT_THAT(Types(main.body.results), ElementsAre("f32[2,8]"));
}

TEST(Signature, OptionsMustFitTheModel) {
  const auto refusal = [](const ImportOptions& options) {
    return Message(ImportOnnxText(kTwoInputs, options));
  };
  EXPECT_EQ(refusal({.input_types = {{"a", {DType::kF32, {2, 4}}}}}),
            "input 'a': the model declares f32[n,3], not f32[2,4]");
  EXPECT_EQ(refusal({.input_types = {{"a", {DType::kI32, {2, 3}}}}}),
            "input 'a': the model declares f32[n,3], not i32[2,3]");
  EXPECT_EQ(refusal({.input_types = {{"c", {}}}}), "the model has no input named 'c'; it has a, b");
  EXPECT_EQ(refusal({.dimensions = {{"m", 1}}}),
            "the model has no input dimension named 'm'; it has n");
  EXPECT_EQ(refusal({.overridden_defaults = {"a"}}),
            "the model has no input with a default named 'a'; it has none");
}

TEST(Signature, AnInitializerThatIsAnInputIsADefault) {
  const std::string graph = "(float k, float x) => (float y) <float k = {2}> { y = Mul(x, k) }";
  const Function plain = Import(ModelText(graph));
  EXPECT_THAT(plain.parameter_names, ElementsAre("x"));
  EXPECT_THAT(plain.default_names, ElementsAre("k"));
  const Function overridden = Import(ModelText(graph), {.overridden_defaults = {"k"}});
  EXPECT_THAT(overridden.parameter_names, ElementsAre("x", "k"));
  EXPECT_THAT(overridden.default_names, ElementsAre());
  const Function old = Import(ModelText(graph, 8, /*ir_version=*/3));
  EXPECT_THAT(old.parameter_names, ElementsAre("x"));
  EXPECT_THAT(old.default_names, ElementsAre());
}

TEST(Shapes, ArithmeticOnSizesFolds) {
  const Function main = Import(ModelText(R"(
    (float[batch, length, 384] x, float[512, 32] table) => (float[] heads, float[] y)
    <int64[2] tail = {-1, 32}, int64[1] zero = {0}, int64[1] one = {1}> {
      leading = Shape<end = 2>(x)
      target = Concat<axis = 0>(leading, tail)
      heads = Reshape(x, target)
      length = Shape<start = 1, end = 2>(heads)
      rows = Slice(table, zero, length)
      column = Unsqueeze(rows, one)
      y = Add(heads, column)
    })"));
  EXPECT_THAT(Types(main.body.results),
              ElementsAre("f32[batch,length,12,32]", "f32[batch,length,12,32]"));
  EXPECT_EQ(CountNodes(main, Node::Kind::kBind), 0);
  EXPECT_EQ(CountNodes(main, Node::Kind::kOperator), 4);
}

TEST(Shapes, AComputedZeroCopiesOnlyInTheVariantWithoutAssumptions) {
  const std::string text = ModelText(R"(
    (float[n, 2] x, float[m] other) => (float[] y) <int64[1] rest = {-1}> {
      m = Shape(other)
      target = Concat<axis = 0>(m, rest)
      y = Reshape(x, target)
    })");
  const std::vector<HostValue> inputs = {Tensor::Zeros(DType::kF32, {3, 2}),
                                         Tensor::Zeros(DType::kF32, {0})};
  EXPECT_TRUE(absl::IsFailedPrecondition(RunModule(ImportOnnxText(text), inputs).status()));
  const auto results = OrFail(
      RunModule(ImportOnnxText(text, {.assume_shapes = false}), inputs, {.assume_shapes = false}));
  EXPECT_EQ(std::get<Tensor>(results[0]).TypeString(), "f32[3,2]");
}

TEST(Shapes, TheRankOfASqueezeFollowsTheSizesOfEachCall) {
  const char* const graphs[] = {
      "(float[n, 1, 2] x) => (float[] y) { s = Squeeze(x) y = Neg(s) }",
      // Here the size is read from data, inside a branch inside a function.
      R"((float[n, 1, 2] x) => (float[] y) { s = local.F(x) y = Neg(s) }
      <domain: "local", opset_import: ["": 23]> F (x) => (y) {
        yes = Constant<value = bool {1}>()
        y = If(yes) <then_branch = a () => (float[] s) {
          axes = Constant<value_ints = [1, 2]>()
          sums = ReduceSum<keepdims = 0>(x, axes)
          wanted = Equal(sums, sums)
          rows = Compress<axis = 0>(x, wanted)
          s = Squeeze(rows)
        }, else_branch = b () => (float[] t) { t = Identity(x) }>
      })",
  };
  for (const char* graph : graphs) {
    const auto module = ImportOnnxText(ModelText(graph));
    const auto type_for = [&](int64_t n) {
      return std::get<Tensor>(OrFail(RunModule(module, {Tensor::Zeros(DType::kF32, {n, 1, 2})}))[0])
          .TypeString();
    };
    EXPECT_EQ(type_for(1), "f32[2]");
    EXPECT_EQ(type_for(3), "f32[3,2]");
  }
}

TEST(Refusals, ListEveryUnsupportedOperator) {
  const auto module = ImportOnnxText(ModelText(R"(
    (bool c, float x) => (float y) {
      a = Foo(x)
      b = Foo(a)
      y = If(c) <then_branch = yes () => (float t) { t = local.F(b) },
                 else_branch = no () => (float e) { e = vendor.Bar(b) }>
    }
    <domain: "local", opset_import: ["": 23]> F (x) => (y) { y = Baz(x) })"));
  EXPECT_TRUE(absl::IsUnimplemented(module.status()));
  EXPECT_EQ(
      Message(module),
      "unsupported operators Baz (Baz node that makes 'y'), Foo (Foo node that makes 'a' and 1 "
      "more), vendor.Bar (Bar node that makes 'e')");
}

TEST(Refusals, NameTheirCause) {
  const std::pair<std::string, std::string> cases[] = {
      {ModelText("(float x) => (float y) { y = Neg(z) }"), "'z' is not defined"},
      {ModelText("(float x) => (float y) { y = Neg(x) y = Abs(x) }"), "'y' is defined twice"},
      {ModelText("(float x) => (float y) { y = Neg(z) z = Neg(y) }"), "depends on a cycle"},
      {ModelText("(float x) => (float y) { y = Neg<fast = 1>(x) }"), "Neg has no attribute fast"},
      {ModelText("(float x) => (float y) { y, z = Neg(x) }"), "1 outputs, not 2"},
      {ModelText("(float x) => (float y) { y = Neg(x) }", 28), "unsupported opset 28"},
      {ModelText("(float[] x) => (float y) { y = Neg(x) }"),
       "input 'x': the model does not give its rank"},
      {ModelText("(complex64 x) => (complex64 y) { y = Identity(x) }"), "input 'x': its type"},
      {ModelText("() => (float[3] y) <float[3] y = {1, 2}> {}"),
       "initializer 'y': f32[3] needs 12 bytes"},
      {ModelText("(float[2] x) => (float y) { y = ReduceSum<axes = [0]>(x) }", 13),
       "no attribute axes"},
      {ModelText("(float[2] x) => (float y) { y = CenterCropPad<odd = 1>(x, x) }"),
       "no attribute odd"},
      {ModelText(R"((float x) => (float y) { y = local.F(x) }
         <domain: "local", opset_import: ["local": 1]> F (x) => (y) { y = local.F(x) })"),
       "functions are recursive"},
      {ModelText("() => (int64 y) <int64 y = {99999999999999999999}> {}"),
       "not a model in ONNX's text form"},
      {ModelText(R"((float[1,1,8] x, float[1,1,3,8] k, float[1,1,2,8] v, int32[1] n, int32 t) => (y)
         { y = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1>(x,x,x,k,v,n,t) })"),
       "the lengths of the caches differ: 2 and 3"},
      {ModelText("() => (y) <int64[1] s = {1000000000000}> { y = ConstantOfShape(s) }"),
       "more memory than the limit of 512 GiB"},
      {"model (", "not a model in ONNX's text form"},
  };
  for (const auto& [text, cause] : cases)
    EXPECT_THAT(Message(ImportOnnxText(text)), HasSubstr(cause));
  EXPECT_THAT(Message(ImportOnnxBytes("")), HasSubstr("not an ONNX model"));
  EXPECT_THAT(Message(ImportOnnxFile("absent.onnx")), HasSubstr("cannot read absent.onnx"));
}

TEST(Registry, MayDefineOperatorsOfOtherDomains) {
  Registry registry = StandardOperators();
  registry["local.Twice"] = ops::Define({}, [](Builder& b, const OperatorCall& call) {
    return b.Call("Concat", {call.input(0), call.input(0)}, {{"axis", 0}});
  });
  const Function main =
      Import(ModelText("(float[n] x) => (float[] y) { y = local.Twice(x) }"), {&registry});
  EXPECT_THAT(Types(main.body.results), ElementsAre("f32[n*2]"));
}

TEST(Initializers, MayBeSparse) {
  const auto load = [](const std::vector<int64_t>& shape, const std::vector<int64_t>& indices) {
    onnx::ModelProto model;
    model.add_opset_import()->set_version(13);
    model.mutable_graph()->add_output()->set_name("w");
    onnx::SparseTensorProto& sparse = *model.mutable_graph()->add_sparse_initializer();
    for (int64_t size : {2, 2}) sparse.add_dims(size);
    onnx::TensorProto& values = *sparse.mutable_values();
    values.set_name("w");
    values.set_data_type(onnx::TensorProto::UINT8);
    values.add_dims(1);
    values.add_int32_data(7);
    onnx::TensorProto& places = *sparse.mutable_indices();
    places.set_data_type(onnx::TensorProto::INT64);
    places.mutable_dims()->Add(shape.begin(), shape.end());
    places.mutable_int64_data()->Add(indices.begin(), indices.end());
    const auto results = RunModule(ImportOnnxBytes(model.SerializeAsString()));
    return results.ok() ? std::string(std::get<Tensor>((*results)[0]).bytes()) : Message(results);
  };
  EXPECT_THAT(load({1}, {1}), ElementsAre(0, 7, 0, 0));
  EXPECT_THAT(load({1, 2}, {1, 0}), ElementsAre(0, 0, 7, 0));
  EXPECT_THAT(load({1, 2}, {0, 2}), HasSubstr("the sparse index 2 is out of range"));
}

class ExternalData : public testing::Test {
 protected:
  void SetUp() override {
    fs::remove_all(root_);
    fs::create_directories(root_ / "model");
    WriteFile(root_ / "outside.bin", "abcdef");
    WriteFile(root_ / "model/weights.bin", "abcdef");
  }

  static std::string Text(const std::string& location, int offset = 2) {
    return ModelText(absl::StrCat(R"(() => (uint8[3] w) <uint8[3] w = ["location": ")", location,
                                  R"(", "offset": ")", offset, R"("]> {})"));
  }

  // The bytes that the model loads, or why it cannot.
  std::string Load(const std::string& location, int offset = 2) {
    WriteFile(path_, Text(location, offset));
    const auto results = RunModule(ImportOnnxFile(path_));
    return results.ok() ? std::string(std::get<Tensor>((*results)[0]).bytes()) : Message(results);
  }

  const fs::path root_ = fs::canonical(testing::TempDir()) / "external";
  const fs::path path_ = root_ / "model/model.onnxtxt";
};

TEST_F(ExternalData, LoadsFromTheModelsFolder) {
  EXPECT_EQ(Load("weights.bin"), "cde");
  EXPECT_THAT(OrFail(ExternalDataFiles(path_)),
              ElementsAre((root_ / "model/weights.bin").string()));
  EXPECT_THAT(Load("weights.bin", 4), HasSubstr("weights.bin is truncated"));
  EXPECT_THAT(Load("absent.bin"), HasSubstr("cannot read"));
  EXPECT_THAT(Load("."), HasSubstr("is not a file"));
  EXPECT_THAT(Message(ImportOnnxText(Text("weights.bin"))), HasSubstr("a model in memory"));
}

TEST_F(ExternalData, NeverLeavesThatFolder) {
  fs::create_symlink("../outside.bin", root_ / "model/link.bin");
  fs::create_directory_symlink("..", root_ / "model/up");
  for (const std::string& location :
       std::vector<std::string>{"../outside.bin", "a/../../outside.bin", root_ / "outside.bin",
                                "link.bin", "up/outside.bin"}) {
    EXPECT_THAT(Load(location), HasSubstr("is outside the model's folder"));
  }
}

TEST_F(ExternalData, FollowsLinksIntoTheFolderThatHoldsTheModelItself) {
  WriteFile(root_ / "model/blob", Text("data.bin"));
  fs::create_directory(root_ / "snapshot");
  fs::create_symlink("../model/blob", root_ / "snapshot/model.onnxtxt");
  fs::create_symlink("../model/weights.bin", root_ / "snapshot/data.bin");
  const auto results = OrFail(RunModule(ImportOnnxFile(root_ / "snapshot/model.onnxtxt")));
  EXPECT_EQ(std::get<Tensor>(results[0]).bytes(), "cde");
}

}  // namespace
}  // namespace weft
