#include <array>
#include <cstdint>
#include <string>
#include <thread>
#include <vector>

#include "base/file.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "vm/c_api/weft.h"

namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr char kModel[] = "vm/c_api/positives.weftx";

template <typename T>
weft_tensor Buffer(std::vector<T>& elements) {
  return {.data = elements.data(), .size = elements.size() * sizeof(T)};
}

weft_tensor Pairs(std::vector<float>& elements) {
  return {
      elements.data(), elements.size() * sizeof(float), WEFT_F32, 2, {std::ssize(elements) / 2, 2}};
}

std::vector<int64_t> ShapeOf(const auto& x) { return {x.shape, x.shape + x.rank}; }

void ExpectFailure(weft_status actual, weft_status expected, const std::string& message) {
  EXPECT_EQ(actual, expected) << message;
  EXPECT_THAT(weft_last_error(), HasSubstr(message));
}

class CApiTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(weft_load_file(kModel, nullptr, &model_), WEFT_OK); }
  void TearDown() override { weft_free(model_); }

  weft_status Call() { return weft_run(model_, inputs_.data(), 2, outputs_.data(), 2); }

  weft_model* model_ = nullptr;
  std::vector<float> a_ = {1, -2, 3, 4};
  std::vector<float> b_ = {1, 1, -5, 1};
  std::vector<float> clipped_ = std::vector<float>(4, -1);
  std::vector<int64_t> places_ = std::vector<int64_t>(5, -1);
  std::array<weft_tensor, 2> inputs_ = {Pairs(a_), Pairs(b_)};
  std::array<weft_tensor, 2> outputs_ = {Buffer(clipped_), Buffer(places_)};
};

TEST_F(CApiTest, DescribesPorts) {
  EXPECT_EQ(weft_input_count(model_), 2);
  EXPECT_EQ(weft_output_count(model_), 2);
  EXPECT_STREQ(weft_input(model_, 1)->name, "b");
  EXPECT_THAT(ShapeOf(*weft_input(model_, 1)), ElementsAre(-1, 2));
  EXPECT_EQ(weft_output(model_, 1)->type, WEFT_I64);
  EXPECT_EQ(weft_output(model_, 2), nullptr);
}

TEST_F(CApiTest, WritesOnlyWhatTheOutputsTake) {
  ASSERT_EQ(Call(), WEFT_OK);
  EXPECT_THAT(clipped_, ElementsAre(2, 0, 0, 5));
  EXPECT_THAT(places_, ElementsAre(0, 1, 0, 1, -1));
  EXPECT_THAT(ShapeOf(outputs_[1]), ElementsAre(2, 2));
}

TEST_F(CApiTest, EmptyTensorsNeedNoBuffers) {
  inputs_.fill({.type = WEFT_F32, .rank = 2, .shape = {0, 2}});
  outputs_ = {};
  ASSERT_EQ(Call(), WEFT_OK);
  EXPECT_THAT(ShapeOf(outputs_[1]), ElementsAre(2, 0));
}

TEST_F(CApiTest, ASmallBufferLearnsItsShape) {
  outputs_[1].size = 31;
  ExpectFailure(Call(), WEFT_BUFFER_TOO_SMALL, "'places' takes 32 bytes, but its buffer has 31");
  EXPECT_EQ(weft_byte_size(&outputs_[1]), 32);
  EXPECT_THAT(clipped_, Each(-1));
}

TEST_F(CApiTest, AnAllocatorReplacesOnlySmallBuffers) {
  std::vector<int64_t> grown;
  const auto run = [&](weft_allocator allocate) {
    outputs_[1] = {};
    return weft_run_with_allocator(model_, inputs_.data(), 2, outputs_.data(), 2, allocate, &grown);
  };
  const auto grow = [](void* context, size_t index, size_t size) -> void* {
    EXPECT_EQ(index, 1);
    auto& buffer = *static_cast<std::vector<int64_t>*>(context);
    buffer.resize(size / sizeof(int64_t));
    return buffer.data();
  };
  ASSERT_EQ(run(grow), WEFT_OK);
  EXPECT_THAT(grown, ElementsAre(0, 1, 0, 1));
  ExpectFailure(run([](void*, size_t, size_t) -> void* { return nullptr; }), WEFT_OUT_OF_MEMORY,
                "the allocator gave none");
}

TEST_F(CApiTest, ExplainsBadInputs) {
  const auto refuse = [&](void (*change)(weft_tensor&), const std::string& message) {
    inputs_[1] = Pairs(b_);
    change(inputs_[1]);
    ExpectFailure(Call(), WEFT_INVALID_ARGUMENT, message);
  };
  refuse([](weft_tensor& x) { x.size = 15; }, "'b': its shape takes 16 bytes, but its size is 15");
  refuse([](weft_tensor& x) { x.data = nullptr; }, "its data is NULL");
  refuse([](weft_tensor& x) { x.data = static_cast<char*>(x.data) + 1; }, "not aligned");
  refuse([](weft_tensor& x) { x.type = 8; }, "8 is not a type of numbers");
  refuse([](weft_tensor& x) { x.type = WEFT_I32; }, "the element type differs");
  refuse([](weft_tensor& x) { x.rank = 33; }, "33 is not a valid rank");
  refuse([](weft_tensor& x) { x.shape[0] = -1; }, "negative");
  inputs_[1].shape[0] = 1;
  ExpectFailure(Call(), WEFT_BROKEN_ASSUMPTION, "--no-shape-assumptions");
  ExpectFailure(weft_run(model_, inputs_.data(), 1, outputs_.data(), 2), WEFT_INVALID_ARGUMENT,
                "got 1 inputs, but the model has 2");
  ExpectFailure(weft_run(nullptr, nullptr, 0, nullptr, 0), WEFT_INVALID_ARGUMENT, "model is NULL");
}

TEST_F(CApiTest, ThreadsShareAModelButNotErrors) {
  ASSERT_EQ(weft_run(nullptr, nullptr, 0, nullptr, 0), WEFT_INVALID_ARGUMENT);
  std::vector<std::jthread> threads;
  for (float value : {1, 2, 3}) {
    threads.emplace_back([this, value] {
      std::vector<float> x(2, value);
      std::vector<float> sum(2);
      std::vector<int64_t> places(4);
      const weft_tensor inputs[] = {Pairs(x), Pairs(x)};
      weft_tensor outputs[] = {Buffer(sum), Buffer(places)};
      for (int i = 0; i < 200; ++i) {
        ASSERT_EQ(weft_run(model_, inputs, 2, outputs, 2), WEFT_OK);
        ASSERT_THAT(sum, Each(2 * value));
      }
      EXPECT_STREQ(weft_last_error(), "");
    });
  }
}

TEST(CApiStateTest, KeepsACacheBetweenCallsThatSucceed) {
  weft_model* model = nullptr;
  ASSERT_EQ(weft_load_file("vm/c_api/history.weftx", nullptr, &model), WEFT_OK);
  weft_state* state = nullptr;
  const weft_binding wrong = {"present", "absent"};
  ExpectFailure(weft_state_create(model, &wrong, 1, &state), WEFT_INVALID_ARGUMENT, "'absent'");
  const weft_binding binding = {"present", "past"};
  ASSERT_EQ(weft_state_create(model, &binding, 1, &state), WEFT_OK);

  std::vector<float> sums;
  const auto run = [&](std::vector<float> x) {
    const weft_tensor inputs[2] = {Pairs(x)};
    weft_tensor outputs[2] = {Buffer(sums)};
    return weft_state_run(state, inputs, 2, outputs, 2, nullptr, nullptr);
  };
  EXPECT_EQ(run({9, 9}), WEFT_BUFFER_TOO_SMALL);
  sums.resize(2);
  ASSERT_EQ(run({1, 2}), WEFT_OK);
  ASSERT_EQ(run({3, 4, 5, 6}), WEFT_OK);
  EXPECT_THAT(sums, ElementsAre(9, 12));

  std::vector<float> cache(6);
  weft_tensor copy = Buffer(cache);
  ASSERT_EQ(weft_state_read(state, 1, &copy), WEFT_OK);
  EXPECT_THAT(cache, ElementsAre(1, 2, 3, 4, 5, 6));
  ExpectFailure(weft_state_read(state, 0, &copy), WEFT_INVALID_ARGUMENT, "'sums' is not bound");
  ASSERT_EQ(weft_state_reset(state), WEFT_OK);
  ASSERT_EQ(run({7, 8}), WEFT_OK);
  EXPECT_THAT(sums, ElementsAre(7, 8));
  weft_state_free(state);
  weft_free(model);
}

TEST(CApiLoadTest, LoadsBytesAndExplainsFailures) {
  const std::string bytes = weft::ReadFile(kModel);
  weft_model* model = nullptr;
  const auto load = [&](weft_options options) {
    return weft_load_bytes(bytes.data(), bytes.size(), &options, &model);
  };
  ASSERT_EQ(load({.struct_size = sizeof(weft_options), .function = "main", .threads = 1}), WEFT_OK);
  weft_free(model);
  ExpectFailure(load({}), WEFT_INVALID_ARGUMENT, "struct_size");
  EXPECT_EQ(model, nullptr);
  ExpectFailure(load({sizeof(weft_options), "other"}), WEFT_INVALID_ARGUMENT,
                "no function 'other'");
  ExpectFailure(weft_load_bytes(bytes.data(), 200, nullptr, &model), WEFT_INVALID_ARGUMENT,
                "truncated");
  ExpectFailure(weft_load_file("absent", nullptr, &model), WEFT_INVALID_ARGUMENT, "No such file");
  ExpectFailure(weft_load_file("vm/c_api/strings.weftx", nullptr, &model), WEFT_UNSUPPORTED,
                "'words' is string[n]");
}

}  // namespace
