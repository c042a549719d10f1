#include "ops/sort_list.h"

namespace weft::ops {

DType KeyType(DType element) {
  if (IsFloat(element)) return element == DType::kF64 ? DType::kI64 : DType::kI32;
  return element == DType::kBool ? DType::kU8 : ComputeType(element);
}

Expr SortKey(const Expr& x) {
  const DType type = KeyType(x.type());
  if (!IsFloat(x.type())) return Cast(type, x);
  const Expr highest(Scalar::Highest(type));
  const Expr bits = Bitcast(type, Widen(x));
  const Expr magnitude = bits & highest;
  return Select(Eq(x, x), Select(bits < 0, -magnitude, magnitude), highest);
}

// A counting sort by each byte, from the lowest, unless all keys agree on it.
Block SortList::RadixSort() const {
  const DType type = keys_.dtype();
  const Expr byte = Axis("byte", ByteWidth(type));
  const auto digit_of = [&](const Expr& i) {
    const Expr biased = key(i) ^ Expr(Scalar::Lowest(type));
    return AsIndex(Cast(DType::kU8, biased >> Cast(type, 8 * byte)));
  };
  const Expr digit = Axis("digit", kDigits);
  const Expr item = Axis("item", size_);
  const Expr total = Local("total", DType::kI64);
  const Expr count = Local("count", DType::kI64);
  const Expr place = places_({digit_of(item)});
  const Store advance = {places_, {digit_of(item)}, place + 1};
  const Block distribute = {
      Assign(total, Constant(DType::kI64, 0)),
      For(digit, {Assign(count, places_({digit})), Write(places_, {digit}, total),
                  Assign(total, total + count)}),
      For(item, {WriteAll({{keys_, {1 - half_, AsIndex(place)}, key(item)},
                           {positions_, {1 - half_, AsIndex(place)}, positions_({half_, item})},
                           advance})}),
      Assign(half_, 1 - half_)};
  return {For(byte, {For(digit, {Write(places_, {digit}, Constant(DType::kI64, 0))}),
                     For(item, {WriteAll({advance})}),
                     If(AsIndex(places_({digit_of(0)})) < size_, distribute)})};
}

// No branch depends on the keys.
Block SortList::MergeSort() const {
  const Expr width = Counter("width");
  const Expr start = Counter("start");
  const Expr middle = Counter("middle");
  const Expr end = Counter("end");
  const Expr left = Counter("left");
  const Expr right = Counter("right");
  const Expr takes_left = Local("takes_left", DType::kBool);
  const Expr step = Axis("merged", end - start);
  const Expr taken = Select(takes_left, left, right);
  const Expr in_order = key(Min(left, middle - 1)) <= key(Min(right, end - 1));
  const Block merge = {Assign(middle, Min(start + width, size_)),
                       AssignAll({end, left, right}, {Min(middle + width, size_), start, middle}),
                       For(step, {Assign(takes_left, (right >= end) | ((left < middle) & in_order)),
                                  Put(1 - half_, start + step, key(taken), position(taken)),
                                  AssignAll({left, right}, {left + AsIndex(takes_left),
                                                            right + 1 - AsIndex(takes_left)})}),
                       Assign(start, end)};
  return {Assign(width, 1),
          While(width < size_, {Assign(start, 0), While(start < size_, merge),
                                AssignAll({width, half_}, {2 * width, 1 - half_})})};
}

}  // namespace weft::ops
