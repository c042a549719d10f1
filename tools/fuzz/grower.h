#ifndef WEFT_TOOLS_FUZZ_GROWER_H_
#define WEFT_TOOLS_FUZZ_GROWER_H_

#include <cstdint>
#include <initializer_list>
#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "tools/fuzz/reference.h"
#include "tools/fuzz/test_case.h"

namespace weft::fuzz {

using Ints = std::vector<int64_t>;

// A tensor of the graph, with its value.
struct Operand : Tensor {
  std::string name;  // Empty for an absent input.

  int64_t dim(int64_t axis) const { return shape()[axis < 0 ? axis + rank() : axis]; }
};

enum class Types { kFloat, kInteger, kNumber, kBool, kString, kAny };

// Grows a random graph call by call, knowing every value so far. Recipes build on this.
class Grower {
 public:
  // Thrown by Emit. The calls before it stay.
  struct Refused {};

  explicit Grower(uint64_t seed);

  // The standard distributions differ between libraries, so a seed would not name one graph.
  int64_t Between(int64_t lowest, int64_t highest);
  bool Chance(double probability);
  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Between(0, std::ssize(choices) - 1)];
  }
  Ints Permutation(int64_t size);
  int64_t Extent();
  // Counted from either end.
  int64_t Axis(const Operand& x);
  Ints SomeAxes(int rank);
  DType Type(Types types);

  // Mostly a recent tensor of the graph, else a new input.
  Operand Pick(Types types, int lowest_rank = 0, int highest_rank = 5);
  // A tensor of the graph, a new input or a new constant.
  Operand Shaped(DType dtype, const Ints& shape);
  // Likewise, with a shape that broadcasts with `shape`, and that widens it only if `may_widen`.
  Operand Broadcasting(DType dtype, Ints shape, bool may_widen = true);
  // Mostly a constant.
  Operand Weight(DType dtype, const Ints& shape);
  // This very value: mostly as a constant, else as an input.
  Operand Given(const Tensor& value);
  Operand Given(const Ints& values);
  Operand Number(DType dtype, double value);
  Operand Constant(const Ints& values);
  Operand Indices(const Ints& shape, int64_t lowest, int64_t highest, DType dtype = DType::kI64);
  // Numbers that the reference takes to carry rounding errors, for an operator that rounds or
  // compares what it computes from them.
  Operand Inexact(DType dtype, const Ints& shape, double lowest, double highest);

  std::vector<Operand> EmitAll(const std::string& op, const std::vector<Operand>& inputs,
                               const std::string& attributes, int output_count,
                               const std::vector<Operand>& captures = {});
  // Returns the first output.
  Operand Emit(const std::string& op, const std::vector<Operand>& inputs,
               const std::string& attributes = "", int output_count = 1,
               const std::vector<Operand>& captures = {});
  // A result with only a name, for one later call to read. It becomes a part of that call.
  Operand Private(const std::string& op, const std::vector<Operand>& inputs,
                  const std::string& attributes = "");

  int call_count() const { return static_cast<int>(test_.calls.size()); }
  // Chooses the outputs, and adds calls with other sizes if those are valid too.
  TestCase Finish();

 private:
  Tensor RandomTensor(DType dtype, const Ints& shape, bool with_specials);
  Operand Get(const std::string& name) const;
  Operand Add(const char* prefix, const Tensor& value);
  Operand NewInput(DType dtype, const Ints& shape);
  Operand NewConstant(const Tensor& value);
  void AdoptPrivateCalls(Call& call, const Names& inputs);
  void TryOtherSizes();

  std::mt19937_64 generator_;
  double dynamic_share_;
  bool has_specials_;  // NaN and infinity.
  DType float_type_;
  std::map<int64_t, bool> is_dynamic_;  // All input dimensions of one size go together.
  int name_count_ = 0;
  Names operands_;                             // Random inputs and results, oldest first.
  std::map<std::string, Call> private_calls_;  // By their results.
  TestCase test_;
  Reference reference_;
};

}  // namespace weft::fuzz

#endif  // WEFT_TOOLS_FUZZ_GROWER_H_
