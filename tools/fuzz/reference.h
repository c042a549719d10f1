#ifndef WEFT_TOOLS_FUZZ_REFERENCE_H_
#define WEFT_TOOLS_FUZZ_REFERENCE_H_

#include <array>
#include <cstdint>
#include <random>
#include <set>
#include <string>

#include "tools/fuzz/test_case.h"

namespace weft::fuzz {

// Computes the expected values by interpreting one call at a time, with static shapes, so that it
// shares neither symbolic sizes nor any pass with what is tested.
//
// A correct compiler may round differently, which Floor or a division by a difference can magnify
// without limit. So two more copies of each value carry opposite errors of about the size of
// rounding, and a call that drives them apart is refused.
class Reference {
 public:
  void Define(const std::string& name, const Tensor& value);

  // Gives a value errors of its own, as if it had been computed.
  void Blur(const std::string& name);

  // Returns false, and defines nothing, if the call is invalid, unstable, or has too large a
  // result. Throws if the importer or the interpreter reports a fault of its own.
  bool Evaluate(const Call& call, std::set<std::string> constants);

  const Tensors& values() const { return copies_[0]; }

 private:
  bool IsExact(const std::string& name) const;
  void AddRoundingErrors(Tensor& up, Tensor& down, double scale);

  std::array<Tensors, 3> copies_;  // The exact one first.
  std::mt19937_64 noise_;
};

}  // namespace weft::fuzz

#endif  // WEFT_TOOLS_FUZZ_REFERENCE_H_
