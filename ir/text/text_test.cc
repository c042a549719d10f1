#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/file.h"
#include "base/status.h"
#include "gtest/gtest.h"
#include "ir/builder.h"
#include "ir/interpreter/interpreter.h"
#include "ir/text/parser.h"
#include "ir/text/printer.h"
#include "ops/standard.h"

namespace weft {
namespace {

absl::StatusOr<Module> Parse(const std::string& text) {
  return ParseModule(text, "a.weft", StandardOperators());
}

Module Reparse(const Module& module) {
  const std::string text = Print(module);
  Module copy = OrFail(Parse(text));
  EXPECT_EQ(Print(copy), text);
  return copy;
}

Module Returning(const Value& result) {
  return {{{.body = {.results = {result}}, .result_names = {"y"}}}};
}

TEST(TextTest, TheManualsExamplesRoundTrip) {
  const std::vector<std::string> parts = absl::StrSplit(ReadFile("docs/ir.md"), "```");
  int examples = 0;
  for (const std::string& part : parts) {
    if (!part.starts_with("weft\n")) continue;
    ParseOptions options;
    if (part.find("?[*]") != part.npos) options.input_types = {{"pair.0", {}}, {"pair.1", {}}};
    Reparse(OrFail(ParseModule(part.substr(5), "a.weft", StandardOperators(), options)));
    ++examples;
  }
  EXPECT_GE(examples, 4);
}

TEST(TextTest, PrintsWhatPeopleWrite) {
  const std::string text = R"(weft 1

func main(%0: f32[n, 3] as "x", %1: optional sequence u8[?, 2] as "s") defaults ("d") {
  const @0 = f32[3]{1, -0, inf} as "w"
  require n != 2, "n is {}", n
  %2: f32[n * 3] = map (i < n * 3) {
    let _0 = %0[i / 3, i % 3 if i < 7] - @0[2 - i % 3]
    %2[i] = max(_0 * _0, f32(0.1)) + 1.0
  } at "a", "b"
  return %2 as "y", i64[2]{n - 1, 4} as "y"
}
)";
  EXPECT_EQ(Print(OrFail(Parse(text))), text);
}

TEST(TextTest, ConstantsKeepEveryBit) {
  std::mt19937 random(1);
  for (int number = 1; number <= 26; ++number) {
    const std::optional<DType> type = DTypeFromOnnx(number);
    if (!type || type == DType::kString) continue;
    for (const int64_t size : {0, 1, 8, 64, 64, 64, 301}) {
      std::string bytes((size * BitWidth(*type) + 7) / 8, '\0');
      for (char& byte : bytes) byte = static_cast<char>(random() % 4 == 0 ? 0xff : random());
      const Tensor tensor = Tensor::FromPackedBytes(*type, {size}, bytes);
      const Module copy = Reparse(Returning(Value::Constant(tensor)));
      EXPECT_EQ(copy.functions[0].body.results[0].constant()->bytes(), tensor.bytes()) << number;
    }
  }
}

TEST(TextTest, ElidedConstantsAreRefused) {
  const Module module = Returning(Value::Constant(Tensor::Zeros(DType::kF32, {1000})));
  EXPECT_EQ(Parse(Print(module, {.elide_constants = true})).status().message(),
            "a.weft:4:14: the elements of this constant were left out");
}

TEST(TextTest, AnyNameSurvives) {
  for (const std::string& name :
       {std::string("a\0\xff\"\\\n", 6), std::string("if"), std::string("i0"), std::string("f32"),
        std::string("_0"), std::string("$7"), std::string("3"), std::string("min"),
        std::string()}) {
    const Value x(Type{DType::kF32, {SizeSymbol(name)}});
    Builder b(StandardOperators());
    b.SetLocation(name + ".");
    const Region body = b.BuildRegion({x}, [&] {
      return std::vector{
          b.Map(x.shape(), [&](const Indices& i) { return x({x.dim(0) - 1 - i[0]}); })};
    });
    const Module copy = Reparse({{{name, body, {name}, {name}, {name}}}, {{name, name}}});
    const Function& function = copy.functions[0];
    EXPECT_EQ(function.name, name);
    EXPECT_EQ(function.parameter_names[0], name);
    EXPECT_EQ(function.body.parameters[0].dim(0).name(), name);
    EXPECT_EQ(function.body.nodes[0].locations[0], name + ".");
    EXPECT_EQ(copy.metadata.at(name), name);
  }
}

// A DAG whose nodes each take random earlier ones.
Expr RandomElement(std::mt19937& random, const Value& x, const Indices& i) {
  std::vector<Expr> indices = {i[0], i[1], x.dim(0), -3, 2};
  std::vector<Expr> floats = {x({i[0]}), Constant(DType::kF32, -0.1)};
  std::vector<Expr> bools = {i[0] < i[1]};
  const auto any = [&](const std::vector<Expr>& pool) { return pool[random() % pool.size()]; };
  for (int step = 0; step < 12; ++step) {
    const Expr a = any(indices), b = any(indices), f = any(floats), g = any(floats);
    const Expr c = any(bools), d = any(bools);
    const Expr divisor = 2 + static_cast<int>(random() % 3);
    indices.push_back(any({a + b, a - b, a * i[1], a / divisor, a % divisor, Min(a, b), Max(a, b),
                           Select(c, a, b), Cast(DType::kIndex, f < g)}));
    floats.push_back(any({f + g, f - g, f * g, f / g, f % g, -f, Fma(f, g, f), Select(c, f, g),
                          Cast(DType::kF32, a), x({a}, (a >= 0) & (a < x.dim(0)))}));
    bools.push_back(any({c & d, c | d, c ^ d, !c, a < b, Ne(a, b), f <= g, Eq(c, d)}));
  }
  return Select(bools.back(), floats.back(), Cast(DType::kF32, indices.back()));
}

TEST(TextTest, RandomExpressionsKeepTheirTextAndValues) {
  std::mt19937 random(2);
  const HostValue input = Tensor::FromDoubles(DType::kF32, {4}, {1.5, -2, 0.25, 7});
  const auto run = [&](const Module& module) {
    return std::get<Tensor>(OrFail(Interpret(module.functions[0], {&input, 1}, {}))[0]);
  };
  for (int trial = 0; trial < 300; ++trial) {
    const Value x(Type{DType::kF32, {SizeSymbol("n")}});
    Builder b(StandardOperators());
    const Region body = b.BuildRegion({x}, [&] {
      return std::vector{
          b.Map({x.dim(0), 5}, [&](const Indices& i) { return RandomElement(random, x, i); })};
    });
    const Module module = {{{"main", body, {"x"}, {"y"}}}};
    EXPECT_EQ(run(Reparse(module)).bytes(), run(module).bytes()) << Print(module);
  }
}

TEST(TextTest, TextIsLinearInTheSizeOfADag) {
  const Value x(Type{DType::kF32, {4}});
  Builder b(StandardOperators());
  const Region body = b.BuildRegion({x}, [&] {
    return std::vector{b.Map({4}, [&](const Indices& i) {
      Expr value = x(i);
      for (int k = 0; k < 300; ++k) value = k < 100 ? value * value : Exp(value);
      return value;
    })};
  });
  EXPECT_LT(Print(Reparse({{{"main", body, {"x"}, {"y"}}}})).size(), 4000);
}

TEST(TextTest, PrintsTheLoopLevel) {
  const Value x(Type{DType::kF32, {SizeSymbol("n")}});
  const Value t(Type{DType::kF32, {4}});
  const Expr i = Axis("i", x.dim(0));
  EXPECT_EQ(Print(LoopFunction{"k",
                               {x},
                               {x.dim(0)},
                               {},
                               {Allocate(t, MemorySpace::kScratch, 64),
                                Parallel(i, {Prefetch({x, i}), Write(t, {Lane(4)}, x({i}))})}}),
            R"(entry k (%0: f32[n]) (n) {
  allocate %1: f32[4] in scratch at 64
  parallel i < n {
    prefetch(&%0[i])
    %1[lanes(4)] = %0[i]
  }
}
)");
}

std::string Repeat(const std::string& piece, int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += piece;
  return text;
}

TEST(TextTest, ErrorsNameTheirPlace) {
  const std::string map = "%y: f32[n] = map (i < n) { %y[i] = ";
  const std::pair<std::string, std::string> cases[] = {
      {"return %z", "3:8: %z is not defined here"},
      {"%x = Relu(%x)", "3:1: %x is already defined"},
      {"%y = Frob(%x)", "3:6: unsupported operator Frob"},
      {"%y: i32[n] = Relu(%x)", "3:1: Relu gives f32[n], not i32[n]"},
      {"%y = Relu(%x) {a = [1, 2.0]}", "3:20: a list holds only integers, only floats or only"},
      {"require m < 1, \"\"", "3:9: m is not defined here"},
      {"require n, \"no end", "3:12: this string does not end"},
      {"return u8[]{256}", "3:13: 256 is not a value of type u8"},
      {"return f32[2]{1}", "3:8: expected 2 elements, not 1"},
      {"return f32[2] base64 \"AAAA\"", "3:8: f32[2] needs 8 bytes, not 3"},
      {"", "4:1: expected 'return', not '}'"},
      {map + "%x[i] + i }", "3:42: add cannot mix f32 and index"},
      {map + "%x[i, i] }", "3:36: %x takes 1 indices, not 2"},
      {map + Repeat("(", 10000), "3:291: nesting is deeper than the limit of 256"},
      {map + Repeat("%x[i] * ", 10000), "3:8034: the expression is deeper than the limit of 1000"},
      {"%y: f32[m] = map () { %y[0] = 1 } return", "2:1: function main: node 0: symbol m is not"},
  };
  for (const auto& [line, expected] : cases) {
    const absl::Status status =
        Parse(absl::StrCat("weft 1\nfunc main(%x: f32[n]) {\n", line, "\n}")).status();
    EXPECT_EQ(status.message().substr(0, expected.size() + 7), "a.weft:" + expected);
  }
  EXPECT_EQ(Parse("weft 2").status().message(),
            "a.weft:1:6: the text has version 2, and this Weft reads version 1");
}

TEST(TextTest, DamagedTextIsReadOrRefused) {
  std::mt19937 random(3);
  const std::vector<std::string> parts = absl::StrSplit(ReadFile("docs/ir.md"), "```");
  for (const std::string& part : parts) {
    if (!part.starts_with("weft\n")) continue;
    const std::vector<std::string> words = absl::StrSplit(part.substr(5), ' ', absl::SkipEmpty());
    for (int trial = 0; trial < 500; ++trial) {
      std::vector<std::string> damaged = words;
      const size_t place = random() % words.size();
      damaged[place] = trial % 3 == 0 ? "" : words[random() % words.size()];
      std::string text;
      for (const std::string& word : damaged) text += word + " ";
      const absl::StatusOr<Module> module = Parse(text);
      EXPECT_TRUE(module.ok() || module.status().message().starts_with("a.weft:"))
          << module.status() << text;
    }
  }
}

}  // namespace
}  // namespace weft
