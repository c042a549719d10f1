#include "ops/standard.h"

#include "base/error.h"
#include "ops/activation.h"
#include "ops/arithmetic.h"
#include "ops/attention.h"
#include "ops/cast.h"
#include "ops/convolution.h"
#include "ops/cumulative.h"
#include "ops/einsum.h"
#include "ops/encoding.h"
#include "ops/fourier.h"
#include "ops/gather.h"
#include "ops/generator.h"
#include "ops/language.h"
#include "ops/linear_algebra.h"
#include "ops/matmul.h"
#include "ops/microsoft_attention.h"
#include "ops/microsoft_fused.h"
#include "ops/microsoft_quantized.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/pooling.h"
#include "ops/quantization.h"
#include "ops/random.h"
#include "ops/recurrent.h"
#include "ops/reduction.h"
#include "ops/resize.h"
#include "ops/sampling.h"
#include "ops/scatter.h"
#include "ops/sequence.h"
#include "ops/sorting.h"
#include "ops/strings.h"
#include "ops/suppression.h"
#include "ops/transposed.h"
#include "ops/view.h"

namespace weft {
namespace {

constexpr Registry (*kFamilies[])() = {
    ops::ActivationOperators,          //
    ops::ArithmeticOperators,          //
    ops::AttentionOperators,           //
    ops::CastOperators,                //
    ops::ConvolutionOperators,         //
    ops::CumulativeOperators,          //
    ops::EinsumOperators,              //
    ops::EncodingOperators,            //
    ops::FourierOperators,             //
    ops::GatherOperators,              //
    ops::GeneratorOperators,           //
    ops::LanguageOperators,            //
    ops::LinearAlgebraOperators,       //
    ops::MatMulOperators,              //
    ops::MicrosoftAttentionOperators,  //
    ops::MicrosoftFusedOperators,      //
    ops::MicrosoftQuantizedOperators,  //
    ops::MovementOperators,            //
    ops::NormalizationOperators,       //
    ops::PoolingOperators,             //
    ops::QuantizationOperators,        //
    ops::RandomOperators,              //
    ops::RecurrentOperators,           //
    ops::ReductionOperators,           //
    ops::ResizeOperators,              //
    ops::SamplingOperators,            //
    ops::ScatterOperators,             //
    ops::SequenceOperators,            //
    ops::SortingOperators,             //
    ops::StringOperators,              //
    ops::SuppressionOperators,         //
    ops::TransposedOperators,          //
    ops::ViewOperators,                //
};

Registry MergeFamilies() {
  Registry registry;
  for (const auto family : kFamilies) {
    Registry operators = family();
    registry.merge(operators);
    if (!operators.empty()) InternalError(operators.begin()->first, " is defined twice");
  }
  ops::AcceptStrings(registry);
  return registry;
}

}  // namespace

const Registry& StandardOperators() {
  static const Registry& registry = *new Registry(MergeFamilies());
  return registry;
}

}  // namespace weft
