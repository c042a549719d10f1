#include "tools/fuzz/misfits.h"

#include <algorithm>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "tools/fuzz/reference.h"

namespace weft::fuzz {
namespace {

// The elements of `source`, repeated as needed, so that indices and sizes stay plausible.
Tensor Refilled(const Tensor& source, const std::vector<int64_t>& shape) {
  Tensor tensor = Tensor::Zeros(source.dtype(), shape);
  if (source.dtype() == DType::kString || source.size() == 0) return tensor;
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.Set(i, source.Get(i % source.size()));
  return tensor;
}

Tensor Spoiled(const Tensor& tensor, std::mt19937_64& random) {
  const auto below = [&](int64_t end) { return static_cast<int64_t>(random() % end); };
  if (IsInteger(tensor.dtype()) && tensor.size() > 0 && below(2) == 0) {
    const int64_t at = below(tensor.size());
    const int64_t old = std::clamp<int64_t>(tensor.Get(at).as_int(), -100, 100);
    const int64_t values[] = {0, old + 1, old - 1, 2 * old + 3, -old - 3};
    const Tensor copy = tensor.Clone();
    copy.Set(at, Scalar::FromInt(tensor.dtype(), values[below(std::ssize(values))]));
    return copy;
  }
  std::vector<int64_t> shape = tensor.shape();
  if (shape.empty() || below(8) == 0) {
    shape.insert(shape.begin() + below(tensor.rank() + 1), below(3));
  } else if (const auto size = shape.begin() + below(tensor.rank()); below(8) == 0) {
    shape.erase(size);
  } else {
    const int64_t sizes[] = {0, 1, std::max<int64_t>(*size - 1, 0), *size / 2, *size + 1};
    *size = sizes[below(std::ssize(sizes))];
  }
  return Refilled(tensor, shape);
}

}  // namespace

void TryMisfits(const TestCase& test, uint64_t seed) {
  constexpr int kTriesPerOperand = 3;
  std::mt19937_64 random(seed);
  for (const Call& call : test.calls) {
    std::set<std::string> operands(call.inputs.begin(), call.inputs.end());
    operands.insert(call.captures.begin(), call.captures.end());
    for (const auto& [spoiled, original] : test.data_sets[0]) {
      for (int tries = 0; operands.contains(spoiled) && tries < kTriesPerOperand; ++tries) {
        Reference reference;
        for (const auto& [name, value] : test.data_sets[0]) reference.Define(name, value);
        reference.Define(spoiled, Spoiled(original, random));
        reference.Evaluate(call, test.constants);
      }
    }
  }
}

}  // namespace weft::fuzz
