#include "vm/executable.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <random>
#include <set>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "base/error.h"
#include "base/file.h"
#include "gmock/gmock.h"
#include "google/protobuf/text_format.h"
#include "gtest/gtest.h"
#include "vm/format.h"
#include "vm/memory.h"
#include "vm/program_text.pb.h"
#include "vm/result_pool.h"
#include "vm/shared_object.h"

namespace weft::vm {
namespace {

using ::testing::HasSubstr;

// Returns its first input twice, and then a constant. It needs no compiled code.
constexpr std::string_view kEcho = R"pb(
  target: "cpu"
  metadata { key: "author" value: "someone" }
  constants { dtype: 2 shape: 3 weights_offset: 64 }
  functions {
    name: "main"
    inputs {
      name: "x"
      dtype: 1
      has_rank: true
      shape { size: -1 name: "n" }
      shape { size: 2 }
    }
    inputs {
      name: "y"
      dtype: 1
      has_rank: true
      shape { size: -1 name: "n" }
    }
    inputs { name: "z" dtype: 7 is_sequence: true is_optional: true }
    default_names: "w"
    registers: [ 0, 0, 0, 2 ]
    cell_count: 4
    instructions {
      measure {
        cell: 0
        dtype: 1
        shape_registers: [ 2, 3 ]
        sets: [ true, false ]
        is_input: true
      }
    }
    instructions { measure { cell: 1 dtype: 1 shape_registers: 2 sets: false is_input: true } }
    instructions { load_constant { cell: 3 constant: 0 } }
    results { cell: 0 }
    results { cell: 0 }
    results { cell: 3 }
  }
)pb";

Tensor Bytes(std::string_view text) {
  return Tensor::FromPackedBytes(DType::kU8, {std::ssize(text)}, text);
}

Parts MakeParts(const std::string& changes, std::string_view constant = "abc") {
  text::Program program;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(kEcho, &program));
  EXPECT_TRUE(google::protobuf::TextFormat::MergeFromString(changes, &program));
  return {{.program = program.SerializeAsString()}, {{0, Bytes("unused")}, {64, Bytes(constant)}}};
}

std::string MakeImage(const std::string& changes = "") { return WriteImage(MakeParts(changes)); }

std::string LoadError(std::string_view image, const LoadOptions& options = {}) {
  return std::string(Executable::Load(image, options).status().message());
}

Tensor Floats(std::vector<int64_t> shape) { return Tensor::Zeros(DType::kF32, std::move(shape)); }

TEST(ExecutableTest, ResultsBelongToTheCaller) {
  const std::string path = testing::TempDir() + "/echo.weftx";
  WriteFile(path, MakeImage());
  auto executable = Executable::LoadFile(path).value();
  EXPECT_EQ(executable->metadata().at("author"), "someone");
  const Tensor x = Tensor::FromDoubles(DType::kF32, {1, 2}, {3, 4});
  const std::vector<HostValue> results = executable->Call({{x, Floats({1}), None()}}).value();
  executable.reset();
  for (const HostValue& result : results) {
    EXPECT_EQ(std::get<Tensor>(result).storage().use_count(), 1);
  }
  EXPECT_EQ(std::get<Tensor>(results[0]).bytes(), x.bytes());
  EXPECT_EQ(std::get<Tensor>(results[1]).bytes(), x.bytes());
  EXPECT_EQ(std::get<Tensor>(results[2]).bytes(), "abc");
}

TEST(ExecutableTest, ExplainsBadInputs) {
  const auto executable = Executable::Load(MakeImage()).value();
  const Tensor x = Floats({3, 2});
  const Tensor y = Floats({3});
  const std::pair<std::vector<HostValue>, std::string_view> cases[] = {
      {{x}, "got 1 inputs, but the model takes 3 ('x', 'y', 'z')"},
      {{Tensor::Zeros(DType::kF64, {3, 2}), y, None()},
       "input 'x' must be f32[n,2], but is f64[3,2]: the element type differs"},
      {{y, y, None()}, "input 'x' must be f32[n,2], but is f32[3]: the rank differs"},
      {{Floats({3, 5}), y, None()}, "but is f32[3,5]: the size of dimension 1 differs"},
      {{x, None(), None()}, "input 'y' must be f32[n], but is missing"},
      {{x, Sequence(), None()}, "but is a sequence"},
      {{x, y, y}, "input 'z' must be optional<sequence<i64[*]>>, but is f32[3]"},
      {{x, y, Sequence{{y}}}, "but holds f32[3]"},
  };
  for (const auto& [inputs, message] : cases) {
    const absl::Status status = executable->Call(inputs).status();
    EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
    EXPECT_THAT(status.message(), HasSubstr(message));
  }
  const absl::Status unequal = executable->Call({{x, Floats({4}), None()}}).status();
  EXPECT_EQ(unequal.code(), absl::StatusCode::kFailedPrecondition);
  EXPECT_THAT(unequal.message(), HasSubstr("input 'y' of type f32[n] is f32[4], but n is 3"));
  EXPECT_THAT(unequal.message(), HasSubstr("--no-shape-assumptions"));
  EXPECT_THAT(executable->Call({}, {.function = "other"}).status().message(),
              HasSubstr("there is no function 'other'; the executable has 'main'"));
  EXPECT_TRUE(executable->Call({{x, y, None()}}).ok());
}

TEST(ExecutableTest, OrdersInputsByName) {
  const auto executable = Executable::Load(MakeImage()).value();
  const auto order = [&](const std::map<std::string, HostValue>& inputs) {
    return OrderInputs(*FindSignature(*executable, "").value(), inputs);
  };
  const auto ordered = order({{"y", Floats({3})}, {"x", Floats({3, 2})}}).value();
  EXPECT_EQ(std::get<Tensor>(ordered[1]).TypeString(), "f32[3]");
  EXPECT_TRUE(std::holds_alternative<None>(ordered[2]));
  EXPECT_THAT(order({{"v", None()}}).status().message(), HasSubstr("there is no input 'v'"));
  EXPECT_THAT(order({{"w", None()}}).status().message(), HasSubstr("compiled in as a constant"));
}

// Copies its input into the arena, and from there to its result.
constexpr std::string_view kCopyTwice = R"pb(
  target: "cuda-sim"
  kernels { name: "copy" block_threads: 1 }
  check_sites { messages: "node: {} is negative" }
  functions {
    inputs { name: "x" dtype: 6 }
    registers: [ 0, 0, 0, 0, 12, 0, 0, 0 ]
    cell_count: 2
    instructions { measure { dtype: 6 shape_registers: 3 sets: true is_input: true } }
    instructions { reserve { size_registers: 4 address_registers: 6 } }
    instructions { allocate { cell: 1 dtype: 6 shape_registers: 3 } }
    instructions { locate { cell: 0 address_register: 5 } }
    instructions { locate { cell: 1 address_register: 7 } }
    instructions { launch { argument_registers: [ 5, 6, 2, 2 ] } }
    instructions { launch { argument_registers: [ 6, 7, 2, 2 ] } }
    results { cell: 1 }
    results { cell: 1 is_last_use: true }
  }
)pb";

TEST(ExecutableTest, RunsOnADeviceWithMemoryOfItsOwn) {
  text::Program program;
  ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(kCopyTwice, &program));
  for (text::Instruction& instruction : *program.mutable_functions(0)->mutable_instructions()) {
    if (!instruction.has_launch()) continue;
    ASSERT_TRUE(google::protobuf::TextFormat::MergeFromString(
        "tasks_register: 3 scratch_register: 2 shared_register: 2 buffer_size_registers: [4, 4]",
        instruction.mutable_launch()));
  }
  const Code code = {.program = program.SerializeAsString(),
                     .device = ReadFile(std::getenv("TEST_KERNELS"))};
  const auto executable = Executable::Load(WriteImage({code})).value();
  const auto integers = [](const std::vector<int64_t>& values) {
    return Tensor::FromInts(DType::kI32, {std::ssize(values)}, values);
  };
  for (int64_t call = 1; call < 4; ++call) {
    EXPECT_EQ(executable->Call({{integers({1, -call, 3})}}).status().message(),
              absl::StrCat("node: ", -call, " is negative"));
    for (const Tensor& x : {integers({call, 2, 3}), integers({})}) {
      const std::vector<HostValue> results = executable->Call({{x}}).value();
      EXPECT_EQ(std::get<Tensor>(results[0]).bytes(), x.bytes());
      EXPECT_EQ(std::get<Tensor>(results[1]).bytes(), x.bytes());
      EXPECT_NE(std::get<Tensor>(results[0]).data(), std::get<Tensor>(results[1]).data());
    }
  }
}

TEST(FormatTest, LoadsTheRichestVariantThatThisMachineRuns) {
  std::vector<Parts> variants = {MakeParts("cpu_features: ['x86_64', 'sse3', 'quantum']", "new"),
                                 MakeParts("cpu_features: ['x86_64', 'sse3']", "fit"),
                                 MakeParts("cpu_features: ['x86_64']", "old")};
  for (size_t turn = 0; turn < variants.size(); ++turn) {
    std::ranges::rotate(variants, variants.begin() + 1);
    const auto executable = Executable::Load(WriteVariants(variants)).value();
    const auto results = executable->Call({{Floats({1, 2}), Floats({1}), None()}}).value();
    EXPECT_EQ(std::get<Tensor>(results[2]).bytes(), "fit");
  }
  variants = {MakeParts("cpu_features: ['quantum', 'optical']"),
              MakeParts("cpu_features: 'optical'")};
  EXPECT_THAT(LoadError(WriteVariants(variants)), HasSubstr("processor with optical"));
}

TEST(FormatTest, RefusesEveryTruncation) {
  const std::string image = WriteVariants(std::vector{MakeParts(""), MakeParts("")});
  for (size_t size = 0; size < image.size(); ++size) {
    ASSERT_THAT(LoadError(image.substr(0, size)), HasSubstr("truncated")) << size;
  }
}

TEST(FormatTest, RefusesAChangeToAnyByteButPadding) {
  const std::string image = MakeImage();
  const size_t weights_start = image.find("unused");
  EXPECT_EQ(weights_start % 4096, 0);
  const size_t padding_start = image.find_last_not_of('\0', weights_start - 1) + 1;
  for (size_t i = 0; i < image.size(); i = i + 1 == padding_start ? weights_start : i + 1) {
    std::string changed = image;
    changed[i] ^= 0x10;
    ASSERT_THAT(LoadError(changed), HasSubstr(i < 8    ? "not a Weft executable"
                                              : i < 16 ? "version"
                                                       : "corrupt"))
        << i;
  }
}

TEST(FormatTest, KeepsAndChecksWeightsOfManyChunks) {
  std::mt19937 random(1);
  Parts parts;
  for (int64_t offset = 0; offset < 3'000'000;) {
    std::string bytes(random() % 600'000, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random());
    parts.weights.push_back({offset, Bytes(bytes)});
    offset += std::ssize(bytes) + static_cast<int64_t>(random() % 10'000);
  }
  const std::string path = testing::TempDir() + "/large.weftx";
  WriteImageFile(path, parts);
  std::string contents = WriteImage(parts);
  EXPECT_TRUE(ReadFile(path) == contents);
  for (const Image& image : {ReadImageFile(path, 3), ReadImage(contents, 1), GatherImage(parts)}) {
    const std::string_view all(static_cast<char*>(image.weights.get()), image.weights_size);
    for (const auto& [offset, tensor] : parts.weights) {
      EXPECT_TRUE(all.substr(offset).starts_with(tensor.bytes()));
    }
  }
  for (size_t i = contents.size() - 1; i > 200'000; i -= 200'000) {
    contents[i] ^= 1;
    EXPECT_THROW(ReadImage(contents, 2), Error) << i;
    contents[i] ^= 1;
  }
}

TEST(FormatTest, ExplainsWhatCannotBeLoaded) {
  EXPECT_THAT(LoadError(MakeImage("cpu_features: 'quantum'")), HasSubstr("processor with quantum"));
  EXPECT_THAT(LoadError(MakeImage("target: 'abacus'")), HasSubstr("no device for the target"));
  EXPECT_THAT(LoadError(MakeImage("kernels { name: 'k' }")), HasSubstr("code lacks 'k'"));
  EXPECT_THAT(LoadError(MakeImage(), {.threads = -1}), HasSubstr("number of threads"));
  EXPECT_EQ(Executable::LoadFile("absent.weftx").status().message(),
            "absent.weftx: No such file or directory");
  EXPECT_EQ(Executable::LoadFile(".").status().message(), ".: not a regular file");
}

TEST(MemoryTest, AlignsLargeBuffersToHugePagesAndRefusesAbsurdOnes) {
  EXPECT_EQ(ToAddress(AllocatePages(100).get()) % kCacheLine, 0);
  EXPECT_EQ(ToAddress(AllocatePages(3 << 20).get()) % (2 << 20), 0);
  EXPECT_THROW(AllocatePages(int64_t{1} << 50), Error);
  EXPECT_THROW(PaddedSize(-1, 64), Error);
  EXPECT_THROW(PaddedSize(std::numeric_limits<int64_t>::max(), 64), Error);
  EXPECT_THROW(PaddedSize(int64_t{1} << 50, 64, int64_t{1} << 14), Error);
}

TEST(ResultPoolTest, RecyclesOnlyWhatIsDroppedAndMayBeOutlived) {
  auto pool = std::make_shared<ResultPool>();
  const auto allocate = [&](int64_t size) { return pool->Allocate(DType::kU8, {size}); };
  for (int64_t size : {100'000, 5'000'000}) {
    const Tensor kept = allocate(size);
    const void* dropped = allocate(size).data();
    // This would take the block if it had gone back to the system.
    const Tensor bystander = Tensor::Uninitialized(DType::kU8, {SizeClass(size)});
    const Tensor recycled = allocate(size + 1);
    EXPECT_EQ(recycled.data(), dropped);
    EXPECT_EQ(recycled.storage().use_count(), 1);
    EXPECT_EQ((std::set{kept.data(), recycled.data(), allocate(size).data()}).size(), 3);
  }
  const Tensor survivor = allocate(5'000'000);
  pool.reset();
  survivor.Set(survivor.size() - 1, Scalar::FromInt(DType::kU8, 7));
  EXPECT_EQ(survivor.Get(survivor.size() - 1).as_int(), 7);
}

// Each is loaded through the same file descriptor.
TEST(SharedObjectTest, ObjectsThatAreLoadedInTurnStayApart) {
  const std::string image = ReadFile(std::getenv("TEST_KERNELS"));
  const SharedObject first(image);
  const SharedObject second(image);
  EXPECT_NE(first.Find<void*>("copy"), second.Find<void*>("copy"));
  EXPECT_THROW(SharedObject("not an ELF file"), Error);
}

}  // namespace
}  // namespace weft::vm
