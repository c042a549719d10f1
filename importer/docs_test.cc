// Keeps the table in docs/operators.md equal to what the importer accepts.

#include <cstdlib>
#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/file.h"
#include "gtest/gtest.h"
#include "importer/rule.h"
#include "importer/supported_operators.h"
#include "onnx/defs/schema.h"
#include "ops/standard.h"

namespace weft::importer {
namespace {

constexpr std::string_view kHeader = "| Operator | Versions | Defined by |\n| --- | --- | --- |\n";

std::string DefinedBy(const std::string& name, const onnx::OpSchema& latest) {
  if (StandardOperators().contains(name)) return "registry";
  if (CanImport(StandardOperators(), name, kLatestOpset)) return "importer";
  const bool has_body = latest.HasFunction() || latest.HasContextDependentFunction();
  return has_body ? "ONNX's function body" : "**not supported**";
}

std::string Table() {
  std::map<std::string, std::map<int, onnx::OpSchema>> standard;
  for (const onnx::OpSchema& schema : onnx::OpSchemaRegistry::get_all_schemas_with_history()) {
    if (schema.domain().empty()) standard[schema.Name()].emplace(schema.since_version(), schema);
  }
  std::string table(kHeader);
  for (const auto& [name, versions] : standard) {
    const auto number = [](std::string* out, const auto& entry) {
      absl::StrAppend(out, entry.first);
    };
    absl::StrAppend(&table, "| ", name, " | ", absl::StrJoin(versions, ", ", number), " | ",
                    DefinedBy(name, versions.rbegin()->second), " |\n");
  }
  for (const auto& [name, definition] : StandardOperators()) {
    if (standard.contains(name) || name.starts_with("weft.")) continue;
    absl::StrAppend(&table, "| ", name, " | | registry |\n");
  }
  return table;
}

TEST(Docs, ListEveryOperator) {
  const std::string page = ReadFile("docs/operators.md");
  const std::string expected = page.substr(0, page.find(kHeader)) + Table();
  const char* workspace = std::getenv("BUILD_WORKSPACE_DIRECTORY");
  if (workspace != nullptr && std::getenv("WEFT_UPDATE_EXPECTED") != nullptr) {
    WriteFile(absl::StrCat(workspace, "/docs/operators.md"), expected);
    return;
  }
  EXPECT_EQ(page, expected) << "Run: WEFT_UPDATE_EXPECTED=1 ./bazelw run //importer:importer_test";
}

}  // namespace
}  // namespace weft::importer
