// In the form that iree-import-onnx writes: x * w if `scale` is true, else x + 1; then at most 10.
module {
  func.func @branch(%x: !torch.vtensor<[?,2],f32>, %scale: !torch.vtensor<[],i1>) -> !torch.vtensor<[?,2],f32> attributes {torch.onnx_meta.ir_version = 9 : si64, torch.onnx_meta.opset_version = 19 : si64} {
    %none = torch.constant.none
    %0 = torch.operator "onnx.Constant"() {torch.onnx.value = dense_resource<w> : tensor<2xf32>} : () -> !torch.vtensor<[2],f32>
    %1 = torch.operator "onnx.Constant"() {torch.onnx.value = dense<1.000000e+01> : tensor<f32>} : () -> !torch.vtensor<[],f32>
    %2 = torch.operator "onnx.If"(%scale) : (!torch.vtensor<[],i1>) -> !torch.vtensor<[?,2],f32> {
      %4 = torch.operator "onnx.Constant"() {torch.onnx.value_floats = [1.000000e+00 : f32]} : () -> !torch.vtensor<[1],f32>
      %5 = torch.operator "onnx.Add"(%x, %4) : (!torch.vtensor<[?,2],f32>, !torch.vtensor<[1],f32>) -> !torch.vtensor<[?,2],f32>
      torch.operator_terminator %5 : !torch.vtensor<[?,2],f32>
    }, {
      %4 = torch.operator "onnx.Mul"(%x, %0) : (!torch.vtensor<[?,2],f32>, !torch.vtensor<[2],f32>) -> !torch.vtensor<[?,2],f32>
      torch.operator_terminator %4 : !torch.vtensor<[?,2],f32>
    }
    %3 = torch.operator "onnx.Clip"(%2, %none, %1) : (!torch.vtensor<[?,2],f32>, !torch.none, !torch.vtensor<[],f32>) -> !torch.vtensor<[?,2],f32>
    return %3 : !torch.vtensor<[?,2],f32>
  }
}

{-#
  dialect_resources: {
    builtin: {
      w: "0x080000000000004000004040"
    }
  }
#-}
