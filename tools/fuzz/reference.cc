#include "tools/fuzz/reference.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "importer/importer.h"
#include "ir/interpreter/interpreter.h"
#include "ops/standard.h"

namespace weft::fuzz {
namespace {

constexpr int64_t kMostElements = 40'000;
constexpr double kLargestMagnitude = 1e4;

// Operators that only move or select their inputs, or that round in just one way.
constexpr std::string_view kExactOperators[] = {
    "Abs",       "Cast",           "Ceil",     "Clip",          "Compress",
    "Concat",    "DepthToSpace",   "Expand",   "Flatten",       "Floor",
    "Gather",    "GatherElements", "GatherND", "GlobalMaxPool", "Identity",
    "Max",       "MaxPool",        "Min",      "Neg",           "Pad",
    "ReduceMax", "ReduceMin",      "Relu",     "Reshape",       "ReverseSequence",
    "Round",     "Sign",           "Slice",    "SpaceToDepth",  "Split",
    "Squeeze",   "Tile",           "TopK",     "Transpose",     "Trilu",
    "Unsqueeze", "Where"};

bool RoundsOneWay(const Call& node) { return std::ranges::count(kExactOperators, node.op) > 0; }

bool Accepted(const absl::Status& status, const std::string& model) {
  if (absl::IsInternal(status) || absl::IsUnknown(status)) {
    FailAs(Error::Kind::kInternal, status.message(), "\n", model);
  }
  return status.ok();
}

// With room to spare, since the compiler's errors are not these ones.
bool IsClose(const Tensor& disturbed, const Tensor& exact) {
  const tools::Tolerance allowed = ToleranceFor(exact);
  return !tools::FindDifference(disturbed, exact, {*allowed.atol / 4, *allowed.rtol / 4});
}

}  // namespace

void Reference::Define(const std::string& name, const Tensor& value) {
  for (Tensors& copy : copies_) copy[name] = value;
}

void Reference::Blur(const std::string& name) {
  AddRoundingErrors(copies_[1].at(name), copies_[2].at(name), 4 * Magnitude(values().at(name)));
}

bool Reference::IsExact(const std::string& name) const {
  return copies_[1].at(name).storage() == values().at(name).storage();
}

void Reference::AddRoundingErrors(Tensor& up, Tensor& down, double scale) {
  if (!IsFloat(up.dtype())) return;
  up = up.Clone();
  down = down.Clone();
  const double epsilon = up.dtype() == DType::kF16 ? 1e-3 : 5e-7;
  for (int64_t i = 0; i < up.size(); ++i) {
    const uint64_t bits = noise_();
    const double error =
        epsilon * (bits & 1 ? 1 : -1) * (1 + static_cast<double>(bits >> 11) * 0x1p-53);
    for (const auto& [tensor, sign] : {std::pair(&up, 1), std::pair(&down, -1)}) {
      const double value = tensor->Get(i).as_double();
      if (!std::isfinite(value)) continue;
      tensor->Set(
          i, Scalar::FromDouble(up.dtype(), value + sign * error * (std::abs(value) + scale / 4)));
    }
  }
}

bool Reference::Evaluate(const Call& call, std::set<std::string> constants) {
  std::erase_if(constants, [&](const std::string& name) { return !IsExact(name); });
  const TestCase alone{{call}, call.outputs, std::move(constants), {}, {values()}};
  const std::string model = ToOnnxText(alone);
  const absl::StatusOr<Module> module = ImportOnnxText(model, {.assume_shapes = false});
  if (!Accepted(module.status(), model)) return false;

  std::array<std::vector<HostValue>, 3> results;
  double scale = 0;
  bool has_exact_inputs = true;
  for (size_t copy = 0; copy < copies_.size(); ++copy) {
    if (copy > 0 && has_exact_inputs) {
      results[copy] = results[0];
      continue;
    }
    std::vector<HostValue> inputs;
    for (const std::string& name : InputsOf(alone)) {
      has_exact_inputs &= IsExact(name);
      inputs.emplace_back(copies_[copy].at(name));
      scale = std::max(scale, Magnitude(values().at(name)));
    }
    auto result = Interpret(module->functions[0], inputs, StandardOperators(), {0, false});
    if (!Accepted(result.status(), model)) return false;
    results[copy] = *std::move(result);
    for (const HostValue& value : results[copy]) {
      const Tensor& tensor = std::get<Tensor>(value);
      if (tensor.size() > kMostElements || Magnitude(tensor) > kLargestMagnitude) return false;
    }
  }

  for (size_t i = 0; i < call.outputs.size(); ++i) {
    const Tensor& exact = std::get<Tensor>(results[0][i]);
    Tensor& up = std::get<Tensor>(results[1][i]);
    Tensor& down = std::get<Tensor>(results[2][i]);
    if (up.shape() != exact.shape() || down.shape() != exact.shape()) return false;
    if (!std::ranges::all_of(NodesOf(alone), RoundsOneWay)) {
      AddRoundingErrors(up, down, std::max(scale, Magnitude(exact)));
    }
    if (!IsClose(up, exact) || !IsClose(down, exact)) return false;
  }
  for (size_t copy = 0; copy < copies_.size(); ++copy) {
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      copies_[copy][call.outputs[i]] = std::get<Tensor>(results[copy][i]);
    }
  }
  return true;
}

}  // namespace weft::fuzz
