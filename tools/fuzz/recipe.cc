#include "tools/fuzz/recipe.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace weft::fuzz {

using absl::StrCat;

std::string List(const Ints& values) { return "[" + absl::StrJoin(values, ",") + "]"; }

std::string Flag(Grower& g, const std::string& name, int64_t lowest, int64_t highest) {
  return StrCat(name, " = ", g.Between(lowest, highest));
}

std::string Choice(Grower& g, const std::string& name, std::initializer_list<const char*> values) {
  return StrCat(name, " = \"", g.OneOf(values), "\"");
}

std::string TypeAttribute(const std::string& name, DType dtype) {
  return StrCat(name, " = ", static_cast<int>(dtype));
}

std::string Join(Names attributes) {
  std::erase(attributes, "");
  return absl::StrJoin(attributes, ", ");
}

Ints Draw(Grower& g, int64_t count, int64_t lowest, int64_t highest) {
  Ints values(count);
  for (int64_t& value : values) value = g.Between(lowest, highest);
  return values;
}

Ints With(Ints shape, int64_t axis, int64_t extent) {
  shape[axis < 0 ? axis + std::ssize(shape) : axis] = extent;
  return shape;
}

int64_t Divisor(Grower& g, int64_t number) {
  int64_t divisor = g.Between(1, std::max<int64_t>(number, 1));
  while (number % divisor != 0) --divisor;
  return divisor;
}

Operand Maybe(Grower& g, const Operand& operand) { return g.Chance(0.5) ? operand : kAbsent; }

Ints Concatenated(Ints first, const Ints& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::string Window(Grower& g, const Ints& kernel, bool dilates) {
  const int64_t rank = std::ssize(kernel);
  const bool plain = g.Chance(0.5);
  Names attributes = {"kernel_shape = " + List(kernel),
                      "strides = " + List(Draw(g, rank, 1, plain ? 1 : 3))};
  if (dilates) attributes.push_back("dilations = " + List(Draw(g, rank, 1, plain ? 1 : 2)));
  Ints pads;
  for (int64_t i = 0; i < 2 * rank; ++i)
    pads.push_back(plain ? kernel[i % rank] / 2 : g.Between(0, kernel[i % rank] - 1));
  attributes.push_back(g.Chance(0.15) ? Choice(g, "auto_pad", {"SAME_UPPER", "SAME_LOWER", "VALID"})
                                      : "pads = " + List(pads));
  return Join(attributes);
}

Ints Kernel(Grower& g, const Operand& x) {
  return g.Chance(0.6) ? Ints(x.rank() - 2, g.OneOf({1, 3, 3})) : Draw(g, x.rank() - 2, 1, 4);
}

}  // namespace weft::fuzz
