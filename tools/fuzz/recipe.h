#ifndef WEFT_TOOLS_FUZZ_RECIPE_H_
#define WEFT_TOOLS_FUZZ_RECIPE_H_

#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

#include "tools/fuzz/grower.h"

namespace weft::fuzz {

// A recipe adds one or more calls. They need only be valid most of the time, since the grower
// refuses the rest. Operands are listed in braces, which fixes the order of the random draws.
struct Recipe {
  int weight;
  void (*add)(Grower&);
};
using Recipes = std::vector<Recipe>;

Recipes TensorRecipes();
Recipes LayerRecipes();
Recipes ImageRecipes();
Recipes QuantizedRecipes();
Recipes HostRecipes();

inline const Operand kAbsent;
Operand Maybe(Grower& g, const Operand& operand);

std::string List(const Ints& values);
// "name = N", for a random N.
std::string Flag(Grower& g, const std::string& name, int64_t lowest = 0, int64_t highest = 1);
std::string Choice(Grower& g, const std::string& name, std::initializer_list<const char*> values);
std::string TypeAttribute(const std::string& name, DType dtype);
// Leaves out the empty ones.
std::string Join(Names attributes);

Ints Draw(Grower& g, int64_t count, int64_t lowest, int64_t highest);
Ints With(Ints shape, int64_t axis, int64_t extent);
Ints Concatenated(Ints first, const Ints& second);
int64_t Divisor(Grower& g, int64_t number);

// The shape of a kernel to slide over `x`, and the attributes that slide it.
Ints Kernel(Grower& g, const Operand& x);
std::string Window(Grower& g, const Ints& kernel, bool dilates = true);

}  // namespace weft::fuzz

#endif  // WEFT_TOOLS_FUZZ_RECIPE_H_
