#ifndef WEFT_OPS_SORT_LIST_H_
#define WEFT_OPS_SORT_LIST_H_

#include <vector>

#include "ir/stmt.h"
#include "ops/definition.h"

// Sorting inside the program of a Serial primitive.

namespace weft::ops {

inline Expr Counter(const char* name) { return Local(name, DType::kIndex); }
inline Expr AsIndex(const Expr& x) { return Cast(DType::kIndex, x); }

// An integer that sorts as `x` does, with the two zeros equal and NaN last. Its complement sorts
// the other way.
Expr SortKey(const Expr& x);
DType KeyType(DType element);

// A list of keys and their positions, in the temporaries of a Serial program. It has two halves,
// between which the passes of a sort go back and forth.
class SortList {
 public:
  static std::vector<Type> Temporaries(DType element, const Expr& capacity) {
    return {
        {KeyType(element), {2, capacity}}, {DType::kI64, {2, capacity}}, {DType::kI64, {kDigits}}};
  }
  explicit SortList(const Values& temporaries)
      : keys_(temporaries[0]), positions_(temporaries[1]), places_(temporaries[2]) {}

  const Expr& size() const { return size_; }
  Expr key(const Expr& i) const { return keys_({half_, i}); }
  Expr position(const Expr& i) const { return AsIndex(positions_({half_, i})); }

  Stmt Clear() const { return AssignAll({size_, half_}, {0, 0}); }
  Stmt Set(const Expr& i, const Expr& key, const Expr& position) const {
    return Put(half_, i, key, position);
  }
  Block Push(const Expr& key, const Expr& position) const {
    return {Set(size_, key, position), Assign(size_, size_ + 1)};
  }

  // Stable. Counting digits pays once the list outweighs the tables of counts.
  Block Sort() const {
    return {If(size_ < 32 * ByteWidth(keys_.dtype()), MergeSort(), RadixSort())};
  }

 private:
  static constexpr int kDigits = 256;

  Block RadixSort() const;
  Block MergeSort() const;

  Stmt Put(const Expr& half, const Expr& i, const Expr& key, const Expr& position) const {
    return WriteAll(
        {{keys_, {half, i}, key}, {positions_, {half, i}, Cast(DType::kI64, position)}});
  }

  Value keys_;
  Value positions_;
  Value places_;  // Where the next key with each digit goes.
  Expr size_ = Counter("size");
  Expr half_ = Counter("half");
};

}  // namespace weft::ops

#endif  // WEFT_OPS_SORT_LIST_H_
