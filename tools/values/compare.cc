#include "tools/values/compare.h"

#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tools/values/text.h"

namespace weft::tools {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The absolute and the relative bound.
std::pair<double, double> DefaultBounds(DType dtype) {
  switch (dtype) {
    case DType::kF64:
      return {1e-8, 1e-5};
    case DType::kF32:
      return {1e-5, 1e-3};
    case DType::kF16:
      return {1e-3, 4e-3};
    case DType::kBF16:
      return {8e-3, 1.6e-2};
    default:
      return {0, 0};
  }
}

double Distance(Scalar actual, Scalar expected) {
  if (!IsFloat(actual.type())) {
    // Doubles cannot tell large neighbours apart, so subtract first.
    const uint64_t a = actual.as_int();
    const uint64_t b = expected.as_int();
    const bool less = actual.type() == DType::kU64 ? a < b : actual.as_int() < expected.as_int();
    return static_cast<double>(less ? b - a : a - b);
  }
  const double a = actual.as_double();
  const double b = expected.as_double();
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : kInfinity;
}

std::string FormatIndex(const std::vector<int64_t>& shape, int64_t offset) {
  std::vector<int64_t> index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; offset /= shape[axis]) {
    index[axis] = offset % shape[axis];
  }
  return absl::StrCat("[", absl::StrJoin(index, ","), "]");
}

// Requires equal types and shapes.
std::optional<std::string> CompareTensors(const Tensor& actual, const Tensor& expected,
                                          const Tolerance& tolerance) {
  const DType dtype = expected.dtype();
  const double atol = tolerance.atol.value_or(DefaultBounds(dtype).first);
  const double rtol = tolerance.rtol.value_or(DefaultBounds(dtype).second);
  int64_t count = 0;
  int64_t worst = 0;
  double worst_excess = 0;
  double squared_error = 0;
  double squared_norm = 0;
  for (int64_t i = 0; i < expected.size(); ++i) {
    double excess = 0;
    if (dtype == DType::kString) {
      excess = actual.data<std::string>()[i] == expected.data<std::string>()[i] ? 0 : 1;
    } else {
      const Scalar wanted = expected.Get(i);
      const double distance = Distance(actual.Get(i), wanted);
      const double magnitude = std::isfinite(wanted.as_double()) ? std::abs(wanted.as_double()) : 0;
      excess = distance == kInfinity ? kInfinity : distance - (atol + rtol * magnitude);
      squared_error += distance * distance;
      squared_norm += magnitude * magnitude;
    }
    if (excess > 0) ++count;
    if (excess > worst_excess) {
      worst_excess = excess;
      worst = i;
    }
  }
  if (count == 0) return std::nullopt;
  std::string text =
      absl::StrCat(count, " of ", expected.size(), " elements differ; the worst, at ",
                   FormatIndex(expected.shape(), worst), ", is ", FormatElement(actual, worst),
                   ", expected ", FormatElement(expected, worst));
  if (IsFloat(dtype)) {
    absl::StrAppend(&text, " (atol ", atol, ", rtol ", rtol, "; relative L2 error ",
                    std::sqrt(squared_error / squared_norm), ")");
  }
  return text;
}

std::string Describe(const HostValue& value) {
  if (const auto* tensor = std::get_if<Tensor>(&value)) return tensor->TypeString();
  const auto* sequence = std::get_if<Sequence>(&value);
  return sequence ? absl::StrCat("a sequence of ", sequence->elements.size()) : "an empty optional";
}

}  // namespace

std::optional<std::string> FindDifference(const HostValue& actual, const HostValue& expected,
                                          const Tolerance& tolerance) {
  if (Describe(actual) != Describe(expected)) {
    return absl::StrCat("got ", Describe(actual), ", expected ", Describe(expected));
  }
  if (const auto* tensor = std::get_if<Tensor>(&actual)) {
    return CompareTensors(*tensor, std::get<Tensor>(expected), tolerance);
  }
  if (const auto* sequence = std::get_if<Sequence>(&actual)) {
    for (size_t i = 0; i < sequence->elements.size(); ++i) {
      const Tensor& wanted = std::get<Sequence>(expected).elements[i];
      if (const auto difference = FindDifference(sequence->elements[i], wanted, tolerance)) {
        return absl::StrCat("element ", i, " of the sequence: ", *difference);
      }
    }
  }
  return std::nullopt;
}

}  // namespace weft::tools
