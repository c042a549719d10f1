#include "ir/builder.h"

#include <vector>

#include "base/error.h"
#include "gtest/gtest.h"
#include "ir/contraction.h"

namespace weft {
namespace {

std::vector<Value> MatMul(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  const Value& y = call.input(1);
  return {b.Contract(
      {x.dim(0), y.dim(1)}, {b.RequireEqual(x.dim(1), y.dim(0), "the inner dimensions")},
      [&](const Indices& i, const Indices& r) { return x({i[0], r[0]}); },
      [&](const Indices& i, const Indices& r) { return y({r[0], i[1]}); })};
}

Region BuildMatMul(Builder::Mode mode, const Expr& depth) {
  const Registry registry = {{"MatMul", {{}, MatMul}}};
  Builder b(registry, mode);
  const Value x(Type{DType::kF32, {5, depth}});
  const Value y(Type{DType::kF32, {3, 7}});
  return b.BuildRegion({x, y}, [&] { return std::vector{b.Call("MatMul", {x, y})}; });
}

TEST(Builder, KeepsAnOperatorAndItsChecks) {
  const Region region = BuildMatMul(Builder::Mode::kKeepOperators, SizeSymbol("k"));
  ASSERT_EQ(region.nodes.size(), 2);
  EXPECT_EQ(region.nodes[0].kind, Node::Kind::kRequire);
  EXPECT_EQ(region.nodes[1].name, "MatMul");
  EXPECT_EQ(region.results[0].type().ToString(), "f32[5,7]");
}

TEST(Builder, ExpandsTheSameDefinition) {
  const Region region = BuildMatMul(Builder::Mode::kExpandOperators, 3);
  ASSERT_EQ(region.nodes.size(), 1);
  const Contraction product =
      AsContraction(region.nodes[0].kernel.stages[0]).value_or(Contraction{});
  EXPECT_EQ(Product(Extents(product.rows)).AsInt(), 5);
  EXPECT_EQ(Product(Extents(product.columns)).AsInt(), 7);
}

TEST(Builder, RefusesWhatIsKnownToBeWrong) {
  EXPECT_THROW(BuildMatMul(Builder::Mode::kKeepOperators, 4), Error);
}

TEST(Builder, FoldsArithmeticOnShapes) {
  const Registry registry;
  Builder b(registry);
  const Expr n = SizeSymbol("n");
  const Value shape = Value::Symbolic(DType::kI64, {2}, {n, 6});
  const Value half =
      b.Reduce({}, {2}, ExprKind::kMul, [&](const Indices&, const Indices& r) { return shape(r); });
  const Value size = b.Map({}, [&](const Indices&) { return half({}) / 2; });
  EXPECT_TRUE(b.ReadIndices(size)[0] == n * 3);
}

}  // namespace
}  // namespace weft
