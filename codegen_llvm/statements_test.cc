// Compiled memory accesses, control flow and calls.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/error.h"
#include "codegen_llvm/test_program.h"
#include "gtest/gtest.h"

namespace weft::codegen {
namespace {

using enum DType;

// One page between two that fault.
class FencedPage {
 public:
  FencedPage() { mprotect(data(), size_, PROT_READ | PROT_WRITE); }
  ~FencedPage() { munmap(mapping_, 3 * size_); }

  uint8_t* data() const { return static_cast<uint8_t*>(mapping_) + size_; }
  int64_t size() const { return size_; }

 private:
  int64_t size_ = getpagesize();
  void* mapping_ = mmap(nullptr, 3 * size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
};

// The lanes start at either end of a page, with a mask that is false for those outside it.
void CheckStrides(const CpuMachine& machine, DType type) {
  constexpr int kLanes = 8;
  const FencedPage page;
  const int width = ByteWidth(type);
  const int64_t size = page.size() / width;
  const Value memory(Type{type, {size}});
  const Value lanes(Type{type, {kLanes}});
  const Expr start = SignedSymbol("start");
  const Expr unknown = SignedSymbol("stride");
  const Expr enabled = SizeSymbol("enabled");
  const Expr lane = Lane(kLanes);

  TestProgram program;
  const std::vector<Expr> offsets = {0,        lane,     -lane,          lane * 2,
                                     lane * 3, lane * 9, lane * unknown, lane * lane / 3 + lane};
  for (const Expr& offset : offsets) {
    const Expr position = start + offset;
    for (const Expr& mask : {(enabled > 0) & (position >= 0) & (position < size), enabled > 0}) {
      program.Add({Write(lanes, {lane}, memory({position}, mask))});
      program.Add({Write(memory, {position}, lanes({lane}), mask)});
    }
  }
  program.Load(machine);

  for (int number = 0; number < 4 * std::ssize(offsets); number += 2) {
    for (int64_t first : {int64_t{-3}, int64_t{0}, int64_t{7}, size - 15, size - 2, size + 50}) {
      for (int64_t stride : {0, 1, 5}) {
        SCOPED_TRACE(testing::Message() << offsets[number / 4].ToString() << " from " << first);
        std::vector<int64_t> positions;
        for (int i = 0; i < kLanes; ++i) {
          const Expr offset = Substitute(offsets[number / 4], {{lane, i}, {unknown, stride}});
          positions.push_back(first + *offset.AsInt());
        }
        const auto inside = [&](int64_t position) { return position >= 0 && position < size; };
        const bool is_on = number % 4 == 0 || std::ranges::all_of(positions, inside);
        std::iota(page.data(), page.data() + page.size(), 1);
        std::vector<uint8_t> values(kLanes * width, 0xAA);
        const TestProgram::Arguments arguments = {
            {{memory, page.data()}, {lanes, values.data()}},
            {{start, first}, {unknown, stride}, {enabled, is_on}}};

        std::vector<uint8_t> loaded(values.size());
        std::vector<uint8_t> stored(page.data(), page.data() + page.size());
        for (int i = 0; i < kLanes; ++i) {
          if (!is_on || !inside(positions[i])) continue;
          std::copy_n(page.data() + positions[i] * width, width, &loaded[i * width]);
          std::fill_n(&stored[positions[i] * width], width, i);
        }
        program.Run(number, arguments);
        ASSERT_EQ(values, loaded);
        for (size_t i = 0; i < values.size(); ++i) values[i] = i / width;
        program.Run(number + 1, arguments);
        ASSERT_TRUE(std::ranges::equal(stored, std::span(page.data(), page.size())));
      }
    }
  }
}

TEST(Memory, MaskedLanesTouchNothingAtAnyStride) {
  for (const CpuMachine& machine : RunnableMachines()) {
    for (DType type : {kU8, kI32, kI64}) CheckStrides(machine, type);
  }
}

// How a row of two is padded to six. Only the first half of the vector can be on.
TEST(Memory, AHalfThatIsAlwaysOffGivesZeros) {
  const Value in(Type{kF64, {8}});
  const Value out(Type{kF64, {6}});
  const Expr enabled = SizeSymbol("enabled");
  const Expr lane = Lane(8);
  for (const CpuMachine& machine : RunnableMachines()) {
    TestProgram program;
    program.Add(
        {Write(out, {lane}, in({lane}, (enabled > 0) & (lane > 1) & (lane < 4)), lane < 6)});
    program.Load(machine);
    std::vector<double> source = {1, 2, 3, 4, 5, 6, 7, 8};
    std::vector<double> row(6, -1);
    program.Run(0, {{{in, source.data()}, {out, row.data()}}, {{enabled, 1}}});
    EXPECT_EQ(row, (std::vector<double>{0, 0, 3, 4, 0, 0}));
  }
}

class Statements : public testing::Test {
 protected:
  std::array<int64_t, 2> Run(LoopFunction function, int64_t n, int64_t first_task = 0,
                             int64_t end_task = 1) {
    TestProgram program;
    program.Add(std::move(function));
    program.Load(DescribeCpu(""));
    std::vector<int64_t> scratch(8);
    return program.Run(0,
                       {{{out_, data_.data()}}, {{n_, n}}, first_task, end_task, scratch.data()});
  }

  using Data = std::vector<int64_t>;
  Data data_ = {1, 2, 3, 4};
  const Value out_{Type{kI64, {4}}};
  const Expr n_ = SignedSymbol("n");
};

TEST_F(Statements, AssignmentsAndStoresReadBeforeTheyWrite) {
  const Expr a = Local("a", kI64);
  const Expr b = Local("b", kI64);
  Run(MakeEntryPoint({AssignAll({a, b}, {0, 1}), While(a < 50, {AssignAll({a, b}, {b, a + b})}),
                      For(Axis("never", n_), {Assign(a, -1)}),
                      If(Eq(a, 55), {Write(out_, {0}, b)}, {Write(out_, {1}, a)}),
                      WriteAll({{out_, {2}, out_({3})}, {out_, {3}, out_({2})}})}),
      0);
  EXPECT_EQ(data_, (Data{89, 2, 4, 3}));
}

TEST_F(Statements, TasksScratchAndCalls) {
  auto callee =
      std::make_shared<LoopFunction>(LoopFunction{.name = "add", .is_entry_point = false});
  const Value place(Type{kI64, {1}});
  callee->buffers = {place};
  callee->scalars = {Local("amount", kIndex)};
  callee->body = {Write(place, {0}, place({0}) + Cast(kI64, callee->scalars[0]))};
  const Value scratch(Type{kI64, {2}});
  const Value stack(Type{kI64, {4}});
  const Expr task = Axis("task", 4);
  Run(MakeEntryPoint({Parallel(
          task, {Allocate(scratch, MemorySpace::kScratch, 16), Allocate(stack, MemorySpace::kStack),
                 Prefetch({out_, task + (int64_t{1} << 40)}), Write(stack, {Lane(4)}, Lane(4) * 10),
                 Write(scratch, {1}, stack({task})), Call(callee, {{scratch, 1}}, {n_}),
                 Write(out_, {task}, scratch({1}))})}),
      7, 1, 3);
  EXPECT_EQ(data_, (Data{1, 17, 27, 4}));
}

TEST_F(Statements, ShufflesReduceAVector) {
  const Expr sum = Local("sum", kI64, 4);
  Run(MakeEntryPoint({Assign(sum, out_({Lane(4)})), Assign(sum, sum + Shuffle(sum, 2)),
                      Write(out_, {Lane(4)}, sum),
                      Write(out_, {0}, FirstLane(sum + Shuffle(sum, 1)))}),
      0);
  EXPECT_EQ(data_, (Data{10, 6, 4, 6}));
}

TEST_F(Statements, TheFirstFailedCheckNamesItsCulprit) {
  const Expr index = Cast(kIndex, out_({Lane(4)}));
  const LoopFunction function =
      MakeEntryPoint({Write(out_, {0}, 1, Check(n_ >= 0, n_, "negative")),
                      Write(out_, {Lane(4)}, out_({index}, Check(index < 3, index, "too large")))});
  EXPECT_EQ(Run(function, 0), (std::array<int64_t, 2>{2, 3}));
  EXPECT_EQ(data_, (Data{2, 3, 0, 0}));
  EXPECT_EQ(Run(function, -5), (std::array<int64_t, 2>{1, -5}));
}

TEST_F(Statements, SizesSaturate) {
  LoopFunction function =
      MakeEntryPoint({Write(out_, {0}, n_ * n_), Write(out_, {1}, n_ * n_ + n_),
                      Write(out_, {2}, n_ * -16), Write(out_, {3}, n_ * 2 + 1)});
  function.saturates = true;
  Run(function, int64_t{1} << 60);
  using Limits = std::numeric_limits<int64_t>;
  EXPECT_EQ(data_, (Data{Limits::max(), Limits::max(), Limits::min(), (int64_t{1} << 61) + 1}));
}

TEST(Machines, UseTheirWholeVectorsAndNoHelperFunctions) {
  const struct {
    const char* cpu;
    int vector_bytes;
    std::vector<std::string> instructions;
  } machines[] = {{"x86-64", 16, {"mulps"}},
                  {"haswell", 32, {"vfmadd", "ymm", "vmaskmovps", "vpcmpgtd"}},
                  {"skylake-avx512", 64, {"vfmadd", "zmm", "{%k1}", "vpcmpgtd"}},
                  {"neoverse-n1", 16, {"fmla", ".4s"}}};
  for (const auto& [cpu, vector_bytes, instructions] : machines) {
    const CpuMachine machine = DescribeCpu(cpu);
    ASSERT_EQ(machine.vector_bytes, vector_bytes);
    const int lanes = vector_bytes / 4;
    const Expr n = SizeSymbol("n");
    const Value in(Type{kF32, {n}});
    const Value out(Type{kF32, {n}});
    const Expr step = Axis("step", CeilDiv(n, lanes));
    const Expr i = step * lanes + Lane(lanes);
    const Expr x = in({i}, i < n);
    const Expr rounded = Cast(kF32, Cast(kF16, Cast(kF64, x) * 0.3)) + Cast(kF32, Cast(kBF16, x));
    TestProgram program;
    program.Add({For(step, {Write(out, {i}, Exp(x) * x + rounded, i < n)})});
    const std::string assembly = program.Assembly(machine);
    for (const std::string& instruction : instructions) {
      EXPECT_NE(assembly.find(instruction), std::string::npos) << instruction << "\n" << assembly;
    }
    for (const char* call : {"\tcall", "\tbl\t"}) EXPECT_EQ(assembly.find(call), std::string::npos);
  }
}

TEST(Machines, ListWhatTheyNeed) {
  using Names = std::vector<std::string>;
  EXPECT_EQ(DescribeCpu("x86-64-v2").RequiredFeatures(),
            (Names{"x86_64", "sse3", "ssse3", "sse4.1", "sse4.2", "popcnt"}));
  EXPECT_EQ(DescribeCpu("apple-m1").RequiredFeatures(), Names{"aarch64"});
  EXPECT_THROW(DescribeCpu("pentium3"), Error);
  EXPECT_THROW(DescribeCpu("abacus"), Error);
}

}  // namespace
}  // namespace weft::codegen
