#include "tools/values/case_folder.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "tools/values/spec.h"
#include "tools/values/value_proto.h"

namespace weft::tools {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> Subfolders(const fs::path& path) {
  std::vector<fs::path> folders;
  for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
    if (entry.is_directory()) folders.push_back(entry.path());
  }
  std::ranges::sort(folders);
  return folders;
}

void Collect(const fs::path& path, std::vector<CaseFolder>& cases) {
  for (const char* name : {"model.onnx", "model.onnxtxt"}) {
    if (!fs::exists(path / name)) continue;
    CaseFolder& found = cases.emplace_back(path, path / name);
    for (const fs::path& folder : Subfolders(path)) {
      if (folder.filename().string().starts_with("test_data_set"))
        found.data_sets.push_back(folder);
    }
    return;
  }
  for (const fs::path& folder : Subfolders(path)) Collect(folder, cases);
}

// Reads ROLE_0.pb, ROLE_1.pb and so on into one entry for each port.
PortValues ReadValues(const fs::path& folder, std::string_view role,
                      const std::vector<vm::Port>& ports) {
  PortValues values(ports.size());
  for (size_t number = 0;; ++number) {
    const std::string file = folder / absl::StrCat(role, "_", number, ".pb");
    if (!fs::exists(file)) return values;
    const std::string bytes = ReadFile(file);
    WithContext(file, [&] {
      if (number >= ports.size()) Fail("the model has no ", role, " of this number");
      NamedValue named = ParseValueProto(bytes, ports[number]);
      size_t port = std::ranges::find(ports, named.name, &vm::Port::name) - ports.begin();
      if (port == ports.size() || ports[number].name == named.name) port = number;
      if (values[port]) Fail(role, " '", ports[port].name, "' is given twice");
      values[port] = std::move(named.value);
    });
  }
}

}  // namespace

std::vector<CaseFolder> FindCases(const std::string& path) {
  std::vector<CaseFolder> cases;
  Collect(path, cases);
  if (cases.empty()) Fail(path, " holds no model.onnx or model.onnxtxt");
  return cases;
}

void WriteDataSet(const std::string& path, const std::vector<NamedValue>& inputs,
                  const std::vector<NamedValue>& outputs) {
  fs::remove_all(path);
  fs::create_directories(path);
  for (const auto& [role, values] : {std::pair("input", &inputs), std::pair("output", &outputs)}) {
    for (size_t number = 0; number < values->size(); ++number) {
      const auto& [name, value] = (*values)[number];
      const vm::Port port = {.name = name,
                             .is_sequence = std::holds_alternative<Sequence>(value),
                             .is_optional = std::holds_alternative<None>(value)};
      WriteFile(absl::StrCat(path, "/", role, "_", number, ".pb"),
                SerializeValueProto(value, port));
    }
  }
}

DataSet ReadDataSet(const std::string& path, const vm::Signature& signature) {
  const std::vector<vm::Port> ports = InputPorts(signature);
  return {ToFeed(ports, ReadValues(path, "input", ports)),
          ReadValues(path, "output", signature.outputs)};
}

}  // namespace weft::tools
