// Builds an RMS norm over all axes from placeholders, compiles it and runs it, without ONNX.

#include <iostream>
#include <vector>

#include "base/status.h"
#include "compiler/compiler.h"
#include "ir/builder.h"
#include "ops/standard.h"
#include "vm/executable.h"

namespace {

using weft::DType;
using weft::Indices;
using weft::Value;

// y = x / sqrt(mean(x * x) + epsilon) * weight
weft::Function RmsNorm(const weft::Shape& shape, double epsilon) {
  const Value x(weft::Type{DType::kF32, shape});
  const Value weight(weft::Type{DType::kF32, shape});
  weft::Builder b(weft::StandardOperators());
  const auto build = [&] {
    const Value squares = b.Reduce({}, shape, weft::ExprKind::kAdd,
                                   [&](const Indices&, const Indices& r) { return x(r) * x(r); });
    const Value normalized = b.Map(shape, [&](const Indices& i) {
      return x(i) / Sqrt(squares({}) / Cast(DType::kF32, x.size()) + epsilon);
    });
    // Primitives and operators mix freely.
    return std::vector{b.Call("Mul", {normalized, weight})};
  };
  return {.body = b.BuildRegion({x, weight}, build),
          .parameter_names = {"x", "weight"},
          .result_names = {"y"}};
}

void Run() {
  const std::string image = weft::OrFail(weft::Compile({.functions = {RmsNorm({3, 4}, 1e-5)}}));
  const auto executable = weft::OrFail(weft::vm::Executable::Load(image));
  const std::vector<weft::HostValue> inputs = {
      weft::Tensor::FromDoubles(DType::kF32, {3, 4}, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}),
      weft::Tensor::FromDoubles(DType::kF32, {3, 4}, std::vector(12, 2.0))};
  const auto y = std::get<weft::Tensor>(weft::OrFail(executable->Call(inputs))[0]);
  std::cout.precision(3);
  for (int i = 0; i < y.size(); ++i) std::cout << y.data<float>()[i] << (i % 4 == 3 ? "\n" : " ");
}

}  // namespace

int main() {
  const absl::Status status = weft::Catch(Run);
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
