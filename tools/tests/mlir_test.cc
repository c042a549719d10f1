// Models in the MLIR text that iree-import-onnx writes.

#include <string>

#include "gtest/gtest.h"
#include "tools/tests/shell.h"

namespace weft::tools {
namespace {

const std::string kOpset = " attributes {torch.onnx_meta.opset_version = 21 : si64} ";

class MlirTest : public ShellTest {
 protected:
  void WriteConstant(const std::string& value, const std::string& trailer = "") {
    Write("c.mlir", "func.func @f() -> !torch.vtensor<*,unk>" + kOpset +
                        "{\n%0 = torch.operator \"onnx.Constant\"() {torch.onnx.value = " + value +
                        "} : () -> !torch.vtensor<*,unk>\nreturn %0 : !torch.vtensor<*,unk>\n}" +
                        trailer);
  }
};

TEST_F(MlirTest, RunsTheExample) {
  const std::string run = " --function=branch --input=2x2xf32=1,2,3,4 --input=i1=";
  EXPECT_EQ(Succeed("weft-run $DATA/examples/branch.mlir" + run + "1"),
            "result[0]: output_0\n2x2xf32=[2 6][6 10]\n");
  Succeed(R"((printf '\xef\xbb\xbf'; sed 's/$/\r/' $DATA/examples/branch.mlir) >windows.mlir)");
  Succeed("weft-run windows.mlir --expected_output=2x2xf32=2,3,4,5" + run + "0");
}

TEST_F(MlirTest, ReadsEveryFormOfConstant) {
  const std::pair<std::string, std::string> constants[] = {
      {"dense<[[1, -2], [3, 4]]> : tensor<2x2xsi64>", "2x2xi64=1,-2,3,4"},
      {"dense<0xFF800000> : tensor<2xf32>", "2xf32=-inf,-inf"},
      {"dense<[1.500000e+00, -2.5E-1]> : tensor<2xbf16>", "2xbf16=1.5,-0.25"},
      {"dense<\"0x0100FEFF\"> : tensor<2xsi16>", "2xi16=1,-2"},
      {"dense<\"0x0501\"> : tensor<9xi1>", "9xi1=1,0,1,0,0,0,0,0,1"},
      {"dense<[true, false]> : tensor<2xi1>", "2xi1=1,0"},
      {"dense<[-8, 7, 1]> : tensor<3xsi4>", "3xi4=-8,7,1"},
      {"dense<18446744073709551615> : tensor<ui64>", "ui64=18446744073709551615"},
      {"dense<> : tensor<0x3xf32>", "0x3xf32"},
      {R"(dense<["a", "\62"]> : tensor<2x!torch.str>)", "2xstring=a,b"},
      {"dense_resource<\"a/b\"> : tensor<2xui8>", "2xui8=7,255"},
  };
  for (const auto& [text, expected] : constants) {
    WriteConstant(text, R"({-# dialect_resources: {builtin: {"a/b": "0x0800000007FF"}} #-})");
    Succeed("weft-diff c.mlir --interpret --expected_output=" + expected);
  }
}

TEST_F(MlirTest, RunsLoopsCallsAndOtherDomains) {
  Write("m.mlir", R"(#loc = loc("m.onnx":1:1)
module @m attributes {a = "}"} {
  func.func @main(%n: !torch.vtensor<[],si64> loc(#loc), %x: !torch.vtensor<[1],f32>)
      -> (!torch.vtensor<[?,1],f32>, !torch.vtensor<[1],f32>) attributes {
      torch.onnx_meta.opset_version = 19 : si64, torch.onnx_meta.opset_versions = {com.microsoft = 1 : si64}} {
    %none = torch.constant.none
    %0:2 = torch.operator "onnx.Loop"(%n, %none, %x) : (!torch.vtensor<[],si64>, !torch.none, !torch.vtensor<[1],f32>) -> (!torch.vtensor<[1],f32>, !torch.vtensor<[?,1],f32>) {
    ^bb0(%i: !torch.vtensor<[],si64>, %go: !torch.vtensor<[],i1>, %v: !torch.vtensor<[1],f32>):
      %2 = call @"twice it"(%v) : (!torch.vtensor<[1],f32>) -> !torch.vtensor<[1],f32>
      torch.operator_terminator %go, %2, %v : !torch.vtensor<[],i1>, !torch.vtensor<[1],f32>, !torch.vtensor<[1],f32>
    } loc(#loc)
    %1 = torch.operator "onnx.QuickGelu"(%0#0) {torch.onnx.alpha = 0.0 : f32} : (!torch.vtensor<[1],f32>) -> !torch.none
    return %0#1, %1 : !torch.vtensor<[?,1],f32>, !torch.none
  }
  func.func private @"twice it"(%a: !torch.vtensor<[1],f32>) -> !torch.vtensor<[1],f32> {
    %two = torch.vtensor.literal(dense_resource<two> : tensor<f32>) : !torch.vtensor<[],f32>
    %0 = torch.operator "onnx.Mul"(%a, %two) : (!torch.vtensor<[1],f32>, !torch.vtensor<[],f32>) -> !torch.vtensor<[1],f32>
    return %0 : !torch.vtensor<[1],f32>
  }
}
{-# dialect_resources: {builtin: {two: "0x0400000000000040"}} #-})");
  Succeed(
      "weft-run m.mlir --input=i64=3 --input=1xf32=3 --expected_output=3x1xf32=3,6,12 "
      "--expected_output=1xf32=12");
}

TEST_F(MlirTest, RefusesOtherDialectsByName) {
  Write("hlo.mlir", R"(func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = stablehlo.abs %x : tensor<2xf32>
  return %0 : tensor<2xf32>
})");
  ExpectRefusal("weft-import hlo.mlir", {"hlo.mlir:2:8", "dialect 'stablehlo'"});
  Succeed("sed 's/torch.operator \"onnx.Mul\"/torch.aten.mul/' $DATA/examples/branch.mlir >a.mlir");
  ExpectRefusal("weft-import a.mlir", {"a.mlir:12:12", "torch.aten.mul"});
}

TEST_F(MlirTest, RefusesBadConstants) {
  const std::pair<std::string, std::string> constants[] = {
      {"dense_resource<__elided__> : tensor<2xf32>", "no data for the resource '__elided__'"},
      {"dense<[1, 2]> : tensor<3xsi8>", "expected 3 elements, not 2"},
      {"dense<300> : tensor<ui8>", "'300' is not a value of type u8"},
      {"dense<\"0x000000\"> : tensor<2xf32>", "3 bytes"},
      {"dense<1.0> : tensor<1000000x1000000xf32>", "memory"},
      {"dense<" + std::string(100000, '['), "nesting"},
  };
  for (const auto& [text, cause] : constants) {
    WriteConstant(text);
    ExpectRefusal("weft-import c.mlir", {"c.mlir:2:", cause});
  }
}

}  // namespace
}  // namespace weft::tools
