#include "codegen_cpu/register_tile.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ir/axes.h"
#include "ir/lowering.h"

namespace weft::cpu {
namespace {

// Each row takes a general register for its address.
constexpr int kMostRows = 8;
// Such runs are unrolled whole.
constexpr int kShortRun = 7;
constexpr int kShortSegment = 16;

Expr Parameter(const std::string& name) { return Local(name, DType::kIndex); }

// Builds the functions behind one TileCall. They all take the same parameters.
class TileBuilder {
 public:
  TileBuilder(const TileCall& call, const CpuMachine& machine)
      : call_(call), has_fma_(machine.has_fma), unroll_(machine.vector_registers >= 32 ? 2 : 4) {
    const auto buffer = [&] { return buffers_.emplace_back(Type{call.type, {1}}); };
    right_ = buffer();
    sums_ = buffer();
    prefetch_ = buffer();
    for (size_t i = 0; i < call.left.size(); ++i) left_.push_back(buffer());

    const bool is_short =
        call.run.extent.AsInt().value_or(0) > 0 &&
        Proves(call.run.extent <= (call.segments.empty() ? kShortRun : kShortSegment));
    if (is_short) unroll_ = static_cast<int>(Estimate(call.run.extent));
    length_ = Specialize("length", call.run.extent, is_short);
    accumulates_ = Pass("accumulates", Cast(DType::kIndex, call.accumulates));
    Expr iterations = call.run.extent / unroll_;
    for (const TileLoop& level : call.segments) {
      const std::string number = absl::StrCat(segments_.size());
      segments_.push_back({Specialize("segments" + number, level.extent, false),
                           Pass("left_segment" + number, level.left_stride),
                           Pass("right_segment" + number, level.right_stride)});
      iterations = iterations * level.extent;
    }
    iterations = Max(iterations, 1);
    const int64_t line = kCacheLineBytes / ByteWidth(call.type);
    prefetch_stride_ = Pass("prefetch_stride", Min(CeilDiv(call.prefetch_size, iterations),
                                                   line * PrefetchesPerIteration()));
    sums_stride_ = Pass("sums_stride", call.sums_stride);
    // Constant strides become displacements, which saves registers and instructions.
    left_stride_ =
        Specialize("left_stride", call.run.left_stride, call.run.left_stride.AsInt() == 1);
    right_stride_ = Specialize("right_stride", call.run.right_stride,
                               call.run.right_stride.AsInt().has_value());
  }

  Stmt Call() {
    std::vector<Address> addresses = {call_.right, call_.sums, call_.prefetch};
    addresses.insert(addresses.end(), call_.left.begin(), call_.left.end());
    const int rows = call_.row_choices[0];
    const int vectors = call_.vector_choices[0];
    Stmt commonest = weft::Call(Tile(rows, vectors), addresses, arguments_);
    if (call_.row_choices.size() * call_.vector_choices.size() == 1) return commonest;
    std::vector<Expr> arguments = arguments_;
    arguments.insert(arguments.end(), {call_.rows, call_.vectors});
    return If(Eq(call_.rows, rows) & Eq(call_.vectors, vectors), {std::move(commonest)},
              {weft::Call(Dispatcher(), addresses, arguments)});
  }

 private:
  Expr Pass(const std::string& name, const Expr& argument) {
    arguments_.push_back(argument);
    return parameters_.emplace_back(Parameter(name));
  }

  Expr Specialize(const std::string& name, const Expr& argument, bool is_built_in) {
    absl::StrAppend(&variant_, "_", is_built_in ? argument.ToString() : "n");
    return is_built_in ? argument : Pass(name, argument);
  }

  // Enough for a panel's next block to arrive while four tiles use this one.
  int PrefetchesPerIteration() const {
    const int bytes = unroll_ * call_.vector_choices[0] * call_.lanes * ByteWidth(call_.type);
    return std::max(bytes / kCacheLineBytes / 4, 1);
  }

  std::shared_ptr<LoopFunction> Function(const std::string& size, Block body) const {
    return std::make_shared<LoopFunction>(
        LoopFunction{.name = absl::StrCat("tile_", call_.type, "_", DotName(), "_", size, "_of_",
                                          left_.size(), "x", call_.vector_choices[0], variant_),
                     .buffers = buffers_,
                     .scalars = parameters_,
                     .body = std::move(body),
                     .is_entry_point = false});
  }

  std::shared_ptr<LoopFunction> Dispatcher() const {
    const Expr rows = Parameter("rows");
    const Expr vectors = Parameter("vectors");
    std::vector<Address> addresses;
    addresses.reserve(buffers_.size());
    for (const Value& buffer : buffers_) addresses.push_back({buffer, 0});
    Block body;
    for (int v : call_.vector_choices) {
      Block by_rows;
      for (int r : call_.row_choices) {
        by_rows.push_back(If(Eq(rows, r), {weft::Call(Tile(r, v), addresses, parameters_)}));
      }
      body.push_back(If(Eq(vectors, v), std::move(by_rows)));
    }
    auto function = Function(absl::StrCat("any_", absl::StrJoin(call_.row_choices, "or"), "x",
                                          absl::StrJoin(call_.vector_choices, "or")),
                             std::move(body));
    function->scalars.insert(function->scalars.end(), {rows, vectors});
    return function;
  }

  std::shared_ptr<LoopFunction> Tile(int rows, int vectors) const {
    const Expr lane = Lane(call_.lanes);
    std::vector<Expr> segments;
    Expr left_start = 0;
    Expr right_start = 0;
    for (const TileLoop& level : segments_) {
      const Expr& segment =
          segments.emplace_back(Axis(absl::StrCat("segment", segments.size()), level.extent));
      left_start = left_start + segment * level.left_stride;
      right_start = right_start + segment * level.right_stride;
    }
    // A small tile would wait for its own sums, so its steps take turns at several sets of them.
    const int sets =
        call_.dot_length > 1 ? 1 : std::clamp(kSumsInFlight / (rows * vectors), 1, unroll_);
    std::vector<Tuple> sums(sets);
    Tuple earlier;
    std::vector<Store> stores;
    for (int r = 0; r < rows; ++r) {
      for (int v = 0; v < vectors; ++v) {
        const Expr offset = sums_stride_ * r + v * call_.lanes + lane;
        Expr total;
        for (int set = 0; set < sets; ++set) {
          const Expr sum = Local(absl::StrCat("sum", set, "_", r, "_", v), call_.type, call_.lanes);
          sums[set].push_back(sum);
          total = set == 0 ? sum : total + sum;
        }
        earlier.push_back(sums_({offset}));
        stores.push_back({sums_, {offset}, total});
      }
    }
    const auto step = [&](const Expr& k, const Tuple& own) {
      Tuple next;
      for (int r = 0; r < rows; ++r) {
        const Expr left = left_[r]({left_start + k * left_stride_});
        for (int v = 0; v < vectors; ++v) {
          const Expr right = right_({right_start + k * right_stride_ + v * call_.lanes + lane});
          next.push_back(MultiplyAdd(left, right, own[next.size()]));
        }
      }
      return AssignAll(own, next);
    };

    const Expr iteration = Axis("iteration", length_ / unroll_);
    const Expr fetched = Parameter("fetched");
    Block unrolled;
    for (int i = 0; i < PrefetchesPerIteration(); ++i) {
      unrolled.push_back(
          Prefetch({prefetch_, fetched + i * kCacheLineBytes / ByteWidth(call_.type)}));
    }
    unrolled.push_back(Assign(fetched, fetched + prefetch_stride_));
    for (int i = 0; i < unroll_; ++i)
      unrolled.push_back(step(iteration * unroll_ + i, sums[i % sets]));
    const Expr rest = Axis("rest", length_ % unroll_);
    Block run = {For(iteration, std::move(unrolled))};
    if (rest.is(ExprKind::kConstant) || rest.extent().AsInt() != 0) {
      run.push_back(For(rest, {step(length_ / unroll_ * unroll_ + rest, sums[0])}));
    }
    Block body = {Assign(fetched, 0)};
    for (const Tuple& set : sums) body.push_back(AssignAll(set, Tuple(set.size(), 0)));
    body.push_back(If(Ne(accumulates_, 0), {AssignAll(sums[0], earlier)}));
    Append(body, Nest(segments, std::move(run)));
    body.push_back(WriteAll(std::move(stores)));
    return Function(absl::StrCat(rows, "x", vectors), std::move(body));
  }

  std::string DotName() const {
    return absl::StrCat(call_.may_saturate ? "small_dot" : "dot", call_.dot_length);
  }

  Expr MultiplyAdd(const Expr& left, const Expr& right, const Expr& sum) const {
    if (call_.dot_length > 1) return Intrinsic(DotName(), call_.type, {sum, left, right});
    return has_fma_ ? Fma(left, right, sum) : left * right + sum;
  }

  const TileCall& call_;
  const bool has_fma_;
  int unroll_;
  std::string variant_;
  std::vector<Value> buffers_;
  std::vector<Expr> parameters_;
  std::vector<Expr> arguments_;

  std::vector<Value> left_;
  Value right_;
  Value sums_;
  Value prefetch_;
  Expr length_;
  Expr accumulates_;
  Expr prefetch_stride_;
  Expr sums_stride_;
  Expr left_stride_;
  Expr right_stride_;
  std::vector<TileLoop> segments_;
};

}  // namespace

int DotLength(const CpuMachine& machine) {
  const auto has = [&](const char* feature) {
    return std::ranges::count(machine.features, feature) > 0;
  };
  if (machine.vector_bytes == 64) return has("avx512vnni") ? 4 : 1 + has("avx512bw");
  return has("avxvnni") ? 4 : 1 + has("avx2");
}

int TileVectors(const CpuMachine& machine) { return machine.vector_registers / 8; }

// Beside the sums, the registers hold one row of the right operand and a broadcast of the left.
int TileRows(int vectors, const CpuMachine& machine) {
  const int spare = machine.vector_registers - vectors;
  // Arm multiplies by a lane of a register, and loads those of all rows ahead.
  const bool is_arm = machine.triple.starts_with("aarch64");
  return std::min(is_arm ? spare / (vectors + 1) : (spare - 1) / vectors, kMostRows);
}

Stmt LoadBytes(const Expr& local, const Address& address) {
  return {.kind = Stmt::Kind::kIntrinsic, .vars = {local}, .addresses = {address}, .name = "load"};
}

Stmt CallTile(const TileCall& call, const CpuMachine& machine) {
  return TileBuilder(call, machine).Call();
}

}  // namespace weft::cpu
