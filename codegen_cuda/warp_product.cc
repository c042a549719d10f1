#include "codegen_cuda/warp_product.h"

#include <limits>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "codegen_cuda/intrinsics.h"

namespace weft::cuda {
namespace {

using enum DType;
using Registers = std::vector<Expr>;

// mma multiplies 16 rows by 8 columns: two rows and one column of each lane's part.
struct MmaTile {
  int first_row;
  int column;

  Registers SumsIn(const SlabSums& sums) const {
    return {sums[first_row][column], sums[first_row][column + kQuad], sums[first_row + 1][column],
            sums[first_row + 1][column + kQuad]};
  }

  // Takes the two words of each row and column that start at `word`.
  Stmt Multiply(Mma kind, const SlabPart& left, const SlabPart& right, int word,
                const Registers& addend, const Registers& result) const {
    Registers arguments = {static_cast<int>(kind),        left[first_row][word],
                           left[first_row + 1][word],     left[first_row][word + 1],
                           left[first_row + 1][word + 1], right[column][word],
                           right[column][word + 1]};
    arguments.insert(arguments.end(), addend.begin(), addend.end());
    return Perform(kMma, result, arguments);
  }
};

constexpr MmaTile kMmaTiles[] = {{0, 0}, {0, 1}, {0, 2}, {0, 3}, {2, 0}, {2, 1}, {2, 2}, {2, 3}};

SlabPart InPairs(SlabPart part) {
  for (auto& row : part) {
    const auto bits = [&](int k) { return Cast(kU32, Bitcast(kU16, row[k])); };
    row = {bits(0) | (bits(1) << 16), bits(2) | (bits(3) << 16)};
  }
  return part;
}

Block MultiplyHalves(const SlabPart& left, const SlabPart& right, const SlabSums& sums) {
  const Mma kind = right[0][0].type() == kF16 ? Mma::kF16M16N8K16 : Mma::kBF16M16N8K16;
  const SlabPart a = InPairs(left);
  const SlabPart b = InPairs(right);
  Block block;
  for (const MmaTile& tile : kMmaTiles) {
    block.push_back(tile.Multiply(kind, a, b, 0, tile.SumsIn(sums), tile.SumsIn(sums)));
  }
  return block;
}

// x = high + low, where `high` has only the bits of a TF32.
struct Split {
  Split(const SlabPart& part, std::string_view name, Block& block) {
    Registers variables;
    Registers values;
    // Tensor cores ignore the other bits. If ptxas saw that, it would pass them `part` itself, and
    // spend three moves on each mma to bring the registers into order.
    const Expr mask = Intrinsic(kOpaque, kU32, {Cast(kU32, 0xffffe000)});
    for (int i = 0; i < kQuad; ++i) {
      for (int k = 0; k < kQuad; ++k) {
        const Expr top = Bitcast(kU32, part[i][k]) & mask;
        high[i][k] = variables.emplace_back(Local(absl::StrCat(name, "_high", i, k), kU32));
        low[i][k] = variables.emplace_back(Local(absl::StrCat(name, "_low", i, k), kU32));
        values.insert(values.end(), {top, Bitcast(kU32, part[i][k] - Bitcast(kF32, top))});
      }
    }
    block.push_back(AssignAll(variables, values));
  }

  SlabPart high;
  SlabPart low;
};

// a * b is high * high + high * low + low * high, to within 2^-20. Tensor cores truncate their
// sums, so each step starts from zero, smallest terms first, and joins the total by an ordinary
// addition. An infinity has a low part of NaN, which is dropped before the high parts give the true
// result.
Block MultiplyFloats(const SlabPart& left, const SlabPart& right, const SlabSums& sums) {
  Block block;
  const Split a(left, "a", block);
  const Split b(right, "b", block);
  for (const std::span tiles : {std::span(kMmaTiles).first(4), std::span(kMmaTiles).last(4)}) {
    const auto step_of = [](const MmaTile& tile) {
      Registers step;
      for (int i = 0; i < 4; ++i) step.push_back(Local(absl::StrCat("part", tile.column, i), kF32));
      return step;
    };
    // Independent tiles take turns, to hide the latency of each.
    const auto multiply = [&](const SlabPart& x, const SlabPart& y) {
      for (int word : {0, 2}) {
        for (const MmaTile& tile : tiles) {
          block.push_back(
              tile.Multiply(Mma::kTF32M16N8K8, x, y, word, step_of(tile), step_of(tile)));
        }
      }
    };
    const auto for_each = [&](const auto& make) {
      for (const MmaTile& tile : tiles) {
        for (int i = 0; i < 4; ++i) block.push_back(make(step_of(tile)[i], tile.SumsIn(sums)[i]));
      }
    };
    for_each([](const Expr& step, const Expr&) { return Assign(step, 0); });
    multiply(a.low, b.high);
    multiply(a.high, b.low);
    for_each([](const Expr& step, const Expr&) {
      const Expr lowest = Constant(kF32, std::numeric_limits<float>::lowest());
      return Assign(step, Intrinsic(kMaxNumber, kF32, {step, lowest}));
    });
    multiply(a.high, b.high);
    for_each([](const Expr& step, const Expr& sum) { return Assign(sum, sum + step); });
  }
  return block;
}

// Each lane fetches its rows and columns from the lanes that hold them, one depth at a time.
Stmt MultiplyByShuffles(const SlabPart& left, const SlabPart& right, const SlabSums& sums,
                        const Expr& lane) {
  const Expr quad = Axis("depth_quad", kSlabDepth / kQuad);
  Block block;
  const auto fetch = [&](const SlabPart& part, int k, const Expr& group, std::string_view name) {
    Registers own;
    Registers fetched;
    for (int i = 0; i < kQuad; ++i) {
      own.push_back(part[i][k]);
      fetched.push_back(Local(absl::StrCat(name, i), own[i].type()));
    }
    block.push_back(ShuffleFrom(group * kQuad + quad, fetched, own));
    return fetched;
  };
  for (int k = 0; k < kQuad; ++k) {
    const Registers columns[] = {fetch(right, k, lane % kQuad * 2, "even"),
                                 fetch(right, k, lane % kQuad * 2 + 1, "odd")};
    const Registers rows = fetch(left, k, lane / kQuad, "row");
    for (int i = 0; i < kQuad; ++i) {
      for (int j = 0; j < 2 * kQuad; ++j) {
        const Expr& sum = sums[i][j];
        const Expr column = Cast(sum.type(), columns[j / kQuad][j % kQuad]);
        block.push_back(Assign(sum, Fma(Cast(sum.type(), rows[i]), column, sum)));
      }
    }
  }
  return For(quad, std::move(block));
}

}  // namespace

Block MultiplySlabs(const SlabPart& left, const SlabPart& right, const SlabSums& sums,
                    const Expr& lane) {
  Block general = {MultiplyByShuffles(left, right, sums, lane)};
  if (sums[0][0].type() != kF32) return general;
  const auto multiply = right[0][0].type() == kF32 ? MultiplyFloats : MultiplyHalves;
  return {If(Intrinsic(kHasTensorCores, kBool), multiply(left, right, sums), std::move(general))};
}

}  // namespace weft::cuda
