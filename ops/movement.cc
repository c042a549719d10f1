#include "ops/movement.h"

#include "ops/definition.h"
#include "ops/indexing.h"
#include "ops/operand_groups.h"

namespace weft::ops {
namespace {

std::vector<Expr> ReadListOf(Builder& b, const Value& list, int length, std::string_view what) {
  RequireRank(list, 1, what);
  b.Require(Eq(list.size(), length), absl::StrCat(what, " must have {} values, not {}"),
            {length, list.size()});
  return ReadList(b, Reshaped(b, list, {length}), what);
}

// The optional input `k`, which defaults to the first `count` axes.
Axes ReadAxes(Builder& b, const OperatorCall& call, int k, int count) {
  const int rank = call.input(0).rank();
  if (call.has_input(k)) return {b, ReadList(b, call.input(k), "the axes"), rank};
  if (count > rank) Fail(count, " bounds are too many for rank ", rank);
  return Axes::Range(0, count, rank);
}

Value Concat(Builder& b, const OperatorCall& call) {
  CommonType(call.inputs);
  if (const std::vector<Values> groups = InGroups(call.inputs); groups.size() > 1) {
    Values joined;
    joined.reserve(groups.size());
    for (const Values& group : groups) joined.push_back(Concat(b, {group, call.attributes}));
    return Concat(b, {joined, call.attributes});
  }
  Shape shape = call.input(0).shape();
  const int rank = call.input(0).rank();
  const int axis = NormalizeAxis(call.Get<int64_t>("axis"), rank);
  Values parts;
  std::vector<Expr> starts = {0};
  for (int k = 0; k < std::ssize(call.inputs); ++k) {
    const Value& x = call.input(k);
    RequireRank(x, rank, "each input");
    for (int other = 0; other < rank; ++other) {
      if (other != axis) {
        shape[other] =
            b.RequireEqual(shape[other], x.dim(other), absl::StrCat("the sizes of axis ", other));
      }
    }
    if (x.dim(axis).AsInt() != 0) {
      parts.push_back(x);
      starts.push_back(starts.back() + x.dim(axis));
    }
  }
  if (parts.size() <= 1) return parts.empty() ? call.input(0) : parts[0];

  shape[axis] = b.AsDimension(starts.back());
  const int last = static_cast<int>(parts.size()) - 1;
  return b.Map(shape, [&](const Indices& i) {
    const auto read = [&](int k, const Expr& mask) {
      return parts[k](Replace(i, axis, i[axis] - starts[k]), mask);
    };
    Expr element = read(last, i[axis] >= starts[last]);
    for (int k = last - 1; k >= 0; --k) {
      const Expr before_end = i[axis] < starts[k + 1];
      element = Select(before_end, read(k, before_end & (i[axis] >= starts[k])), element);
    }
    return element;
  });
}

Shape SplitSizes(Builder& b, const OperatorCall& call, const Expr& extent) {
  const int count = call.output_count;
  if (call.has_input(1)) {
    if (call.has("num_outputs")) Fail("the sizes cannot be combined with attribute 'num_outputs'");
    Shape sizes = ReadListOf(b, call.input(1), count, "the sizes");
    Expr total = 0;
    for (Expr& size : sizes) {
      size = b.AsDimension(size);
      total = total + size;
    }
    b.Require(Eq(total, extent), "the sizes add up to {}, but the axis has size {}",
              {total, extent});
    return sizes;
  }
  if (!call.has("num_outputs")) return Shape(count, Divided(b, extent, count, "the axis"));
  if (call.Get<int64_t>("num_outputs") != count) {
    Fail("attribute 'num_outputs' is ", call.Get<int64_t>("num_outputs"), ", but there are ", count,
         " outputs");
  }
  const Expr chunk = CeilDiv(extent, count);
  Shape sizes;
  for (int k = 0; k < count; ++k)
    sizes.push_back(b.AsDimension(Clamp(extent - k * chunk, 0, chunk)));
  return sizes;
}

Values Split(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  const int axis = NormalizeAxis(call.Get<int64_t>("axis", 0), x.rank());
  Values parts;
  Expr start = 0;
  for (const Expr& size : SplitSizes(b, call, x.dim(axis))) {
    parts.push_back(b.Map(Replace(x.shape(), axis, size),
                          [&](const Indices& i) { return x(Replace(i, axis, start + i[axis])); }));
    start = start + size;
  }
  return parts;
}

Value Slice(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  const std::vector<Expr> starts = ReadList(b, call.input(1), "the starts");
  const int count = static_cast<int>(starts.size());
  const std::vector<Expr> ends = ReadListOf(b, call.input(2), count, "the ends");
  const Axes axes = ReadAxes(b, call, 3, count);
  if (axes.size() != count) Fail("the axes must have ", count, " values, not ", axes.size());
  const std::vector<Expr> steps = call.has_input(4)
                                      ? ReadListOf(b, call.input(4), count, "the steps")
                                      : std::vector<Expr>(count, 1);
  std::vector<Expr> firsts;
  Shape counts;
  for (int k = 0; k < count; ++k) {
    const SliceRange range =
        NormalizeSlice(b, starts[k], ends[k], steps[k], Pick(x.shape(), axes[k]));
    firsts.push_back(range.first);
    counts.push_back(range.count);
  }
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis)
    shape.push_back(axes.Lookup(axis, counts, x.dim(axis)));
  return b.Map(shape, [&](Indices i) {
    for (int axis = 0; axis < x.rank(); ++axis)
      i[axis] = axes.Lookup(axis, firsts, 0) + i[axis] * axes.Lookup(axis, steps, 1);
    return x(i);
  });
}

// How a Pad treats one axis. Negative amounts crop before anything is added.
struct Padding {
  Expr before;
  Expr after;
  Expr kept;                // The size after cropping.
  bool wraps_once = false;  // Whether both amounts are less than `kept`.

  Expr Source(const std::string& mode, const Expr& i) const {
    if (Proves((before <= 0) & (after <= 0))) return i - before;
    const Expr offset = i - Max(before, 0);
    const Expr cropped = Max(-before, 0);
    if (mode == "edge") return cropped + Clamp(offset, 0, kept - 1);
    if (mode == "wrap") {
      if (!wraps_once) return cropped + offset % Max(kept, 1);
      return cropped + offset + Select(offset < 0, kept, Select(offset < kept, 0, -kept));
    }
    const Expr period = 2 * kept - 2;
    const Expr phase = wraps_once ? Max(offset, -offset) : offset % Max(period, 1);
    return cropped + Min(phase, period - phase);
  }
};

Value PadWithConstant(Builder& b, const OperatorCall& call, const Shape& shape,
                      const std::vector<Padding>& paddings) {
  const Value& x = call.input(0);
  Expr fill = Constant(x.dtype(), 0);
  if (call.has_input(2) && call.input(2).size().AsInt() != 0) {
    CommonType({x, call.input(2)});
    fill = OnlyElement(b, call.input(2), "the constant value");
  }
  return b.Map(shape, [&](Indices i) {
    Expr inside = true;
    for (int axis = 0; axis < x.rank(); ++axis) {
      const Padding& padding = paddings[axis];
      i[axis] = i[axis] - padding.before;
      inside = inside & ((padding.before <= 0) | (i[axis] >= 0)) &
               ((padding.after <= 0) | (i[axis] < x.dim(axis)));
    }
    return Select(inside, x(i, inside), fill);
  });
}

Value Pad(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  const std::string mode = Choice(call, "mode", {"constant", "reflect", "edge", "wrap"});
  const Axes axes = ReadAxes(b, call, 3, x.rank());
  const std::vector<Expr> pads = ReadListOf(b, call.input(1), 2 * axes.size(), "the pads");
  std::vector<Padding> paddings;
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Expr before = axes.Lookup(axis, pads, 0);
    const Expr after = axes.Lookup(axis, From(pads, axes.size()), 0);
    const Expr kept = x.dim(axis) + Min(before, 0) + Min(after, 0);
    const Expr added = Max(before, after);
    shape.push_back(b.AsDimension(x.dim(axis) + before + after));
    paddings.push_back({before, after, kept, Proves(b.Simplify(added < kept))});
    if (mode != "constant") {
      b.Require((added <= 0) | (kept > 0) | Eq(shape.back(), 0),
                absl::StrCat("cannot pad the empty axis {} in mode ", mode), {axis});
    }
  }
  if (mode == "constant") return PadWithConstant(b, call, shape, paddings);
  return b.Map(shape, [&](Indices i) {
    for (int axis = 0; axis < x.rank(); ++axis) i[axis] = paddings[axis].Source(mode, i[axis]);
    return x(i);
  });
}

// ONNX's function body for it takes no shape of i32.
Value CenterCropPad(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  const Ints listed = call.Get<Ints>("axes", {});
  const Axes axes = call.has("axes") ? Axes(b, {listed.begin(), listed.end()}, x.rank())
                                     : Axes::Range(0, x.rank(), x.rank());
  const std::vector<Expr> sizes = ReadListOf(b, call.input(1), axes.size(), "the shape");
  std::vector<Expr> before;
  std::vector<Expr> after;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Expr growth = axes.Lookup(axis, sizes, x.dim(axis)) - x.dim(axis);
    before.push_back(Max(growth, 0) / 2 - Max(-growth, 0) / 2);
    after.push_back(growth - before.back());
  }
  return b.Call("Pad", {x, IndexLiteral(Join({before, after}))});
}

Value Tile(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  const std::vector<Expr> repeats = ReadListOf(b, call.input(1), x.rank(), "the repeats");
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis)
    shape.push_back(b.AsDimension(x.dim(axis) * b.AsDimension(repeats[axis])));
  return b.Map(shape, [&](Indices i) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (repeats[axis].AsInt() != 1 && x.dim(axis).AsInt() != 0) i[axis] = i[axis] % x.dim(axis);
    }
    return x(i);
  });
}

Value Trilu(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  RequireRankAtLeast(x, 2, "the input");
  const Expr k = call.has_input(1) ? ReadIndex(b, call.input(1), "the diagonal") : 0;
  return b.Map(x.shape(), [&](const Indices& i) {
    const Expr diagonal = i[x.rank() - 1] - i[x.rank() - 2];
    return Select(Flag(call, "upper", true) ? diagonal >= k : diagonal <= k, x(i),
                  Constant(x.dtype(), 0));
  });
}

}  // namespace

Registry MovementOperators() {
  return {
      {"CenterCropPad", Define({"axes"}, CenterCropPad)},
      {"Concat", Define({"axis"}, Concat)},
      {"Pad", Define({"mode"}, Pad)},
      {"Slice", Define({}, Slice)},
      {"Split", {{"axis", "num_outputs"}, Split}},
      {"Tile", Define({}, Tile)},
      {"Trilu", Define({"upper"}, Trilu)},
  };
}

}  // namespace weft::ops
