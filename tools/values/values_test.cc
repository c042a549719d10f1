#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/file.h"
#include "base/status.h"
#include "gtest/gtest.h"
#include "tools/values/compare.h"
#include "tools/values/npy.h"
#include "tools/values/npz.h"
#include "tools/values/output_files.h"
#include "tools/values/spec.h"
#include "tools/values/text.h"
#include "tools/values/value_proto.h"

namespace weft::tools {
namespace {

using Specs = std::vector<std::string>;
using Table = std::vector<std::pair<std::string, std::string>>;

const std::string kData = "tools/values/testdata/";

vm::Signature TwoPorts() {
  const std::vector<vm::Port> ports = {{"a", DType::kF32, {{{-1, "n"}, {2, ""}}}},
                                       {"b", DType::kI64}};
  return {"main", ports, ports, {"bias"}};
}

std::string Show(const HostValue& value) { return FormatValue(value, 100); }

// What `body` returns, or else its error's message.
template <typename Body>
std::string Outcome(Body body) {
  const absl::StatusOr<std::string> result = Catch(body);
  return result.ok() ? *result : absl::StrCat("error: ", result.status().message());
}

HostValue Value(const std::string& spec, const vm::Port& port = {"x"}) {
  return ReadInputs({spec}, {.inputs = {port}}).at("x");
}

std::string Read(const std::string& spec, const vm::Port& port = {"x"}) {
  return Outcome([&] { return Show(Value(spec, port)); });
}

std::string Bind(const Specs& specs) {
  return Outcome([&] {
    std::string text;
    for (const auto& [name, value] : ReadInputs(specs, TwoPorts())) {
      absl::StrAppend(&text, name, ":", Show(value), ";");
    }
    return text;
  });
}

#define EXPECT_MENTIONS(text, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, text)

TEST(SpecTest, ReadsText) {
  for (const auto& [spec, shown] : Table{
           {"2x2xf32=1 2 3 4", "2x2xf32=[1 2][3 4]"},
           {"2x2xf32=[[1, 2],\n [3,\t4]]", "2x2xf32=[1 2][3 4]"},
           {"2x1x2xsi32=7", "2x1x2xi32=[[7 7]][[7 7]]"},
           {"3xui8", "3xui8=0 0 0"},
           {"f32=+5e-1", "f32=0.5"},
           {"0x3xf32=1", "0x3xf32="},
           {"4xf16=nan -inf Infinity -0", "4xf16=nan -inf inf -0"},
           {"3xi1=True false 1", "3xi1=1 0 1"},
           {"ui64=18446744073709551615", "ui64=18446744073709551615"},
           {"i64=-9007199254740993", "i64=-9007199254740993"},
           {"f8E4M3FN=1.5", "f8e4m3fn=1.5"},
           {R"(3xstring=a "b, \"c\"" "")", R"(3xstring="a" "b, \"c\"" "")"},
           {"none", "none"},
       }) {
    EXPECT_EQ(Read(spec), shown);
    EXPECT_EQ(Read(shown), shown);
  }
}

TEST(SpecTest, RefusesWhatWouldBeReinterpreted) {
  for (const auto& [spec, cause] : Table{
           {"2x2xf32=1 2 3", "needs 4 elements, not 3"},
           {"2xq32=1", "'2xq32' is not a tensor type"},
           {"?x2xf32=random", "'?x2xf32' is not a tensor type"},
           {"-1xf32", "not a tensor type"},
           {"index=1", "not a tensor type"},
           {"", "not a tensor type"},
           {"i8=128", "'128' is not a value of type i8"},
           {"ui8=-1", "'-1' is not a value of type ui8"},
           {"ui64=-1", "'-1' is not a value"},
           {"i32=1.5", "'1.5' is not a value"},
           {"i1=2", "'2' is not a value"},
           {"f16=1e6", "'1e6' is not a value"},
           {"f64=1e999", "'1e999' is not a value"},
           {"2xf32=1;2", "'1;2' is not a value"},
           {"string=\"a", "does not end"},
           {"99999999999x99999999999xf32", "larger than this machine's memory"},
           {"@missing.npy", "cannot read missing.npy"},
           {"@raw.bin", "give a raw file a type"},
           {"3xf32=@" + kData + "README.md", "needs 12 bytes"},
           {"12xf32=@" + kData + "plain.npy", "holds f32[2,3,2]"},
           {"@" + kData + "objects.npy", "astype(str)"},
           {"@" + kData + "complex.npy", "'c8' is not supported"},
           {"@" + kData + "structured.npy", "no plain 'descr'"},
           {"@" + kData + "bfloat16.npy", ".pb or raw file"},
           {"random", "needs a type"},
       }) {
    EXPECT_MENTIONS(Read(spec), cause) << spec;
    EXPECT_MENTIONS(Read(spec), "error: input 'x': ");
  }
}

TEST(SpecTest, ReadsWhatNumpyAndOnnxWrite) {
  const std::string counting = "=[[0 1][2 3][4 5]][[6 7][8 9][10 11]]";
  for (const auto& [file, shown] : Table{
           {"plain.npy", "2x3x2xf32" + counting},
           {"fortran.npy", "2x3x2xi16" + counting},
           {"big_endian.npy", "2x3x2xf64" + counting},
           {"version2.npy", "2xi1=1 0"},
           {"version3.npy", "2xi1=1 0"},
           {"scalar.npy", "f16=1.5"},
           {"empty.npy", "0x3xui64="},
           {"unicode.npy", R"(3xstring="é€😀" "" "a b")"},
           {"unicode_big_endian.npy", R"(2xstring="é" "ab")"},
           {"bytes.npy", R"(2xstring="ab" "c")"},
           {"float_data.pb", "2xf32=1.5 -2"},
           {"double_data.pb", "f64=0.1"},
           {"int64_data.pb", "1xi64=-9223372036854775808"},
           {"int8_in_int32_data.pb", "2xi8=-128 127"},
           {"f16_in_int32_data.pb", "2xf16=1.5 -2"},
           {"int4_in_int32_data.pb", "3xi4=-8 7 -1"},
           {"uint32_in_uint64_data.pb", "2xui32=4294967295 1"},
           {"string_data.pb", R"(2xstring="a" "b c")"},
       }) {
    EXPECT_EQ(Read("@" + kData + file), shown);
    EXPECT_EQ(Show(ParseValueProto(SerializeValueProto(Value(shown), {}), {}).value), shown);
  }
}

TEST(SpecTest, BindsByNameAndThenInOrder) {
  const std::string both = "a:2xf32=1 2;b:2xi64=3 4;";
  EXPECT_EQ(Bind({"2xf32=1 2", "2xi64=3 4"}), both);
  EXPECT_EQ(Bind({"2xi64=3 4", "a=2xf32=1 2"}), both);
  for (const char* archive : {"named.npz", "compressed.npz", "unnamed.npz"}) {
    EXPECT_EQ(Bind({"@" + kData + archive}), both);
  }
  EXPECT_EQ(Bind({"bias=f32=1"}), "bias:f32=1;");
  EXPECT_MENTIONS(Bind({"c=f32=1"}), "no input is named 'c': the model has 2 inputs (a, b)");
  EXPECT_MENTIONS(Bind({"a=f32", "a=f32"}), "input 'a' is given twice");
  EXPECT_MENTIONS(Bind({"f32", "f32", "f32"}), "too many values");
}

TEST(SpecTest, ExpectsAllOutputsOrNamedOnes) {
  EXPECT_FALSE(ReadExpectedOutputs({"(ignored)", "i64=1"}, TwoPorts())[0]);
  EXPECT_EQ(Show(*ReadExpectedOutputs({"b=i64=1"}, TwoPorts())[1]), "i64=1");
  EXPECT_MENTIONS(Outcome([] { return Show(*ReadExpectedOutputs({"f32=1"}, TwoPorts())[0]); }),
                  "too few values");
}

TEST(SpecTest, RandomFollowsThePortAndTheSeed) {
  const auto draw = [](uint64_t seed) {
    return std::get<Tensor>(ReadInputs({"random"}, TwoPorts(), {seed, 3}).at("a"));
  };
  EXPECT_EQ(draw(1).TypeString(), "f32[3,2]");
  EXPECT_EQ(draw(1).bytes(), draw(1).bytes());
  EXPECT_NE(draw(1).bytes(), draw(2).bytes());
}

TEST(ValueProtoTest, ReadsAndWritesSequencesAndOptionals) {
  const std::string two = "sequence of 2\n  1xf32=1\n  2xf32=2 3";
  for (const auto& [file, shown] : Table{{"sequence", two},
                                         {"optional_sequence", two},
                                         {"optional_tensor", "1xf32=1"},
                                         {"optional_empty", "none"}}) {
    const vm::Port port{
        .name = "x", .is_sequence = shown == two, .is_optional = file.starts_with("optional")};
    const HostValue value = Value("@" + kData + file + ".pb", port);
    EXPECT_EQ(Show(value), shown);
    EXPECT_EQ(Show(ParseValueProto(SerializeValueProto(value, port), port).value), shown);
    EXPECT_MENTIONS(Read("@" + kData + "float_data.pb", port), "error");
  }
}

TEST(ValueProtoTest, TakesAPlainSequenceForAnOptionalOne) {
  EXPECT_EQ(
      Read("@" + kData + "sequence.pb", {.name = "x", .is_sequence = true, .is_optional = true}),
      "sequence of 2\n  1xf32=1\n  2xf32=2 3");
}

TEST(NpyTest, WritesWhatNumpyWrites) {
  for (const char* file : {"plain.npy", "scalar.npy", "empty.npy", "unicode.npy"}) {
    const std::string bytes = ReadFile(kData + file);
    EXPECT_EQ(SerializeNpy(ParseNpy(bytes)), bytes) << file;
  }
}

TEST(FilesTest, RefusesEveryTruncation) {
  for (const std::string file : {"fortran.npy", "unicode.npy", "compressed.npz", "float_data.pb"}) {
    const std::string bytes = ReadFile(kData + file);
    const std::string path = testing::TempDir() + file;
    // A TensorProto's last field here is its name, without which it is still whole.
    const size_t whole = bytes.size() - (file.ends_with(".pb") ? 3 : 0);
    for (size_t size = 0; size < whole; ++size) {
      WriteFile(path, bytes.substr(0, size));
      EXPECT_MENTIONS(Bind({"@" + path}), path + ": ") << size;
    }
  }
}

TEST(NpzTest, DetectsCorruptData) {
  std::string bytes = SerializeNpz({{"a", Value("string=marker")}});
  EXPECT_EQ(Show(ParseNpz(bytes).at(0).value), "string=\"marker\"");
  bytes[bytes.find(std::string("k\0\0\0", 4))] = 'j';
  EXPECT_MENTIONS(Outcome([&] { return ParseNpz(bytes).at(0).name; }), "a.npy: CRC error");
  EXPECT_TRUE(ParseNpz(SerializeNpz({})).empty());
}

TEST(NpzTest, KeepsANameWholeOrRefusesIt) {
  const std::string odd = "../a\\b \"é\"\n.npy";
  EXPECT_EQ(ParseNpz(SerializeNpz({{odd, Value("f32=1")}})).at(0).name, odd);
  EXPECT_FALSE(Catch([] { return SerializeNpz({{std::string("a\0b", 3), Value("f32=1")}}); }).ok());
}

TEST(NpzTest, HoldsNoTimeOfWriting) {
  EXPECT_EQ(SerializeNpz({{"a", Value("f32=1")}}).substr(10, 4), std::string("\0\0\x21\0", 4));
}

TEST(OutputPlanTest, WritesAllOrNothing) {
  const std::string a = testing::TempDir() + "a.bin";
  const std::string b = testing::TempDir() + "b.npy";
  const auto write = [](const Specs& destinations, const std::string& second) {
    return Outcome([&] {
      return OutputPlan(destinations, TwoPorts().outputs)
          .Write({Value("3xui8=65"), Value(second)}, 2);
    });
  };
  EXPECT_MENTIONS(write({"@" + a, "@" + b}, "bf16=1"), "NumPy has no type for bf16");
  EXPECT_FALSE(std::filesystem::exists(a));
  EXPECT_EQ(write({"@" + a, "-"}, "i64=1"), "result[1]: b\ni64=1\n");
  EXPECT_EQ(ReadFile(a), "AAA");
  EXPECT_EQ(write({"-", ""}, "i64=1"), "result[0]: a\n3xui8=65 65...\n");
  EXPECT_MENTIONS(write({"@" + a}, "i64=1"), "has 2 outputs, but --output names 1");
  EXPECT_MENTIONS(write({"@" + a, "@" + a}, "i64=1"), "given twice");
  EXPECT_MENTIONS(write({a, "-"}, "i64=1"), "expected @FILE.npy");
}

std::string Difference(const std::string& actual, const std::string& expected,
                       const Tolerance& tolerance = {}) {
  return FindDifference(Value(actual), Value(expected), tolerance).value_or("");
}

TEST(CompareTest, AppliesBoundsByType) {
  EXPECT_EQ(Difference("4xf32=1000.9 9e-6 nan -inf", "4xf32=1000 0 nan -inf"), "");
  EXPECT_EQ(Difference("f32=1.4", "f32=1", {.atol = 0.5}), "");
  for (const auto& [actual, expected] : Table{{"f32=1001.1", "f32=1000"},
                                              {"f32=2e-5", "f32=0"},
                                              {"f32=nan", "f32=1"},
                                              {"f32=1", "f32=nan"},
                                              {"f32=3e38", "f32=inf"},
                                              {"f32=-inf", "f32=inf"},
                                              {"i64=9007199254740993", "i64=9007199254740992"},
                                              {"ui64=18446744073709551615", "ui64=0"},
                                              {"string=a", "string=b"}}) {
    EXPECT_MENTIONS(Difference(actual, expected), "1 of 1 elements differ") << actual;
  }
}

TEST(CompareTest, Explains) {
  EXPECT_EQ(Difference("2x2xi32=1 3 9 4", "2x2xi32=1 2 3 4"),
            "2 of 4 elements differ; the worst, at [1,0], is 9, expected 3");
  EXPECT_EQ(Difference("2xf32", "1x2xf32"), "got f32[2], expected f32[1,2]");
  EXPECT_EQ(Difference("none", "f64"), "got an empty optional, expected f64[]");
  const auto one = [](const char* spec) { return Sequence{{std::get<Tensor>(Value(spec))}}; };
  EXPECT_EQ(FindDifference(one("i8"), one("i16")),
            "element 0 of the sequence: got i8[], expected i16[]");
}

}  // namespace
}  // namespace weft::tools
