// Builds a function from an operator of its own, runs a pass of its own, then compiles and calls
// it.

#include <iostream>

#include "base/status.h"
#include "base/tensor.h"
#include "compiler/compiler.h"
#include "ir/builder.h"
#include "ir/expr.h"
#include "ir/text/printer.h"
#include "l1_normalize.h"
#include "passes/eliminate_dead_code.h"
#include "skip_repeats.h"
#include "vm/executable.h"

int main() {
  // To import ONNX models too, add the operator to a copy of weft::StandardOperators().
  const weft::Registry registry = {{example::kL1Normalize, example::L1Normalize()}};

  weft::Builder b(registry);
  const weft::Value x(
      weft::Type{.dtype = weft::DType::kF32, .shape = weft::Shape{weft::SizeSymbol("n")}});
  weft::Function function = {.parameter_names = {"x"}, .result_names = {"y"}};
  function.body = b.BuildRegion({x}, [&] {
    return std::vector{b.Call(example::kL1Normalize, {b.Call(example::kL1Normalize, {x})})};
  });

  for (weft::Pass pass : {example::SkipRepeats, weft::EliminateDeadCode})
    pass(function, {registry});
  const weft::Module module = {.functions = {function}};
  std::cout << weft::Print(module);

  const std::string image = weft::OrFail(weft::Compile(module, {.registry = &registry}));
  const auto executable = weft::OrFail(weft::vm::Executable::Load(image));
  const weft::HostValue input = weft::Tensor::FromDoubles(weft::DType::kF32, {2}, {1, -3});
  const auto y = std::get<weft::Tensor>(weft::OrFail(executable->Call({&input, 1}))[0]);
  std::cout << "y = " << y.data<float>()[0] << " " << y.data<float>()[1] << "\n";
}
