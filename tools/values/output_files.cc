#include "tools/values/output_files.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "tools/values/npy.h"
#include "tools/values/npz.h"
#include "tools/values/text.h"
#include "tools/values/value_proto.h"

namespace weft::tools {
namespace {

bool IsFile(const std::string& destination) { return !destination.empty() && destination != "-"; }

std::string Encode(const std::string& path, const HostValue& value, const vm::Port& port) {
  if (path.ends_with(".pb")) return SerializeValueProto(value, port);
  const auto* tensor = std::get_if<Tensor>(&value);
  if (tensor == nullptr) Fail("output '", port.name, "' is not a tensor; write a .pb file");
  return path.ends_with(".npy") ? SerializeNpy(*tensor) : tensor->ToPackedBytes();
}

}  // namespace

OutputPlan::OutputPlan(std::vector<std::string> destinations, std::vector<vm::Port> ports)
    : destinations_(std::move(destinations)), ports_(std::move(ports)) {
  if (is_archive()) return;
  if (destinations_.size() == 1 && !IsFile(destinations_[0])) {
    destinations_.resize(ports_.size(), std::string(destinations_[0]));
  }
  for (const std::string& destination : destinations_) {
    if (!IsFile(destination)) continue;
    const bool known = destination.ends_with(".npy") || destination.ends_with(".pb") ||
                       destination.ends_with(".bin");
    if (!destination.starts_with('@') || !known) {
      Fail("--output=", destination,
           ": expected @FILE.npy, @FILE.pb, @FILE.bin, -, or one @FILE.npz");
    }
    if (std::ranges::count(destinations_, destination) > 1) {
      Fail("--output=", destination, " is given twice");
    }
  }
  if (destinations_.size() != ports_.size()) {
    Fail("the model has ", ports_.size(), " outputs, but --output names ", destinations_.size(),
         "; give one for each, or one @FILE.npz");
  }
}

bool OutputPlan::is_archive() const {
  return destinations_.size() == 1 && destinations_[0].starts_with('@') &&
         destinations_[0].ends_with(".npz");
}

std::string OutputPlan::Write(const std::vector<HostValue>& results,
                              int64_t max_printed_elements) const {
  if (is_archive()) {
    std::vector<NamedValue> entries;
    for (size_t i = 0; i < results.size(); ++i) entries.push_back({ports_[i].name, results[i]});
    const std::string path = destinations_[0].substr(1);
    WriteFile(path, WithContext(path, [&] { return SerializeNpz(entries); }));
    return "";
  }
  std::string text;
  std::map<std::string, std::string> files;
  for (size_t i = 0; i < results.size(); ++i) {
    if (IsFile(destinations_[i])) {
      const std::string path = destinations_[i].substr(1);
      files[path] = WithContext(path, [&] { return Encode(path, results[i], ports_[i]); });
    } else if (destinations_[i] == "-") {
      absl::StrAppend(&text, "result[", i, "]: ", ports_[i].name, "\n",
                      FormatValue(results[i], max_printed_elements), "\n");
    }
  }
  for (const auto& [path, contents] : files) WriteFile(path, contents);
  return text;
}

}  // namespace weft::tools
