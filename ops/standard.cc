#include "ops/standard.h"

#include "base/error.h"
#include "ops/activation.h"
#include "ops/arithmetic.h"
#include "ops/cast.h"
#include "ops/convolution.h"
#include "ops/gather.h"
#include "ops/generator.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/pooling.h"
#include "ops/reduction.h"
#include "ops/view.h"

namespace weft {
namespace {

constexpr Registry (*kFamilies[])() = {
    ops::ActivationOperators,     //
    ops::ArithmeticOperators,     //
    ops::CastOperators,           //
    ops::ConvolutionOperators,    //
    ops::GatherOperators,         //
    ops::GeneratorOperators,      //
    ops::MatMulOperators,         //
    ops::MovementOperators,       //
    ops::NormalizationOperators,  //
    ops::PoolingOperators,        //
    ops::ReductionOperators,      //
    ops::ViewOperators,           //
};

Registry MergeFamilies() {
  Registry registry;
  for (const auto family : kFamilies) {
    Registry operators = family();
    registry.merge(operators);
    if (!operators.empty()) InternalError(operators.begin()->first, " is defined twice");
  }
  return registry;
}

}  // namespace

const Registry& StandardOperators() {
  static const Registry& registry = *new Registry(MergeFamilies());
  return registry;
}

}  // namespace weft
