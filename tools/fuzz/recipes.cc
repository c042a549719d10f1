#include "tools/fuzz/recipes.h"

#include <vector>

#include "tools/fuzz/recipe.h"

namespace weft::fuzz {

TestCase Generate(uint64_t seed, int most_calls) {
  std::vector<void (*)(Grower&)> urn;
  for (const auto family :
       {TensorRecipes, LayerRecipes, ImageRecipes, QuantizedRecipes, HostRecipes}) {
    for (const Recipe& recipe : family()) urn.insert(urn.end(), recipe.weight, recipe.add);
  }
  Grower g(seed);
  const int64_t wanted = g.Between(1, most_calls);
  for (int64_t attempt = 0;
       g.call_count() == 0 || (g.call_count() < wanted && attempt < 10 * wanted); ++attempt) {
    try {
      urn[g.Between(0, std::ssize(urn) - 1)](g);
    } catch (const Grower::Refused&) {
      continue;
    }
  }
  return g.Finish();
}

}  // namespace weft::fuzz
