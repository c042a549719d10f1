#include "tools/diff_search.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/file.h"
#include "base/status.h"
#include "importer/model_slicer.h"
#include "tools/model_runners.h"
#include "tools/processes.h"
#include "tools/values/case_folder.h"

namespace weft::tools {
namespace {

using Names = std::vector<std::string>;

// A part of the model, and what the two sides made of it.
struct Probe {
  Names outputs;
  Feed given;  // Values from inside the model, which it takes as inputs.
  Feed expected;
  std::optional<std::string> wrong;  // The first output that differs.
};

class Search {
 public:
  Search(const Trial& whole, const Sides& sides, std::string subject, std::string reference)
      : whole_(whole),
        sides_(sides),
        subject_(std::move(subject)),
        reference_(std::move(reference)),
        slicer_(whole.path) {}

  // Each step compiles a prefix of the model, so that fusion stays much as it was.
  Probe ShortestWrongPrefix() const {
    Probe shortest = Try(slicer_.LiveAt(slicer_.node_count()));
    std::vector<int> lengths(std::max(slicer_.node_count() - 1, 0));
    std::iota(lengths.begin(), lengths.end(), 1);
    while (shortest.wrong && !lengths.empty()) {
      const auto middle = lengths.begin() + std::ssize(lengths) / 2;
      auto probe = Catch([&] { return Try(slicer_.LiveAt(*middle)); });
      if (!probe.ok()) {
        // A side may be unable to return what is live there, such as a sequence.
        lengths.erase(middle);
      } else if (probe->wrong) {
        shortest = *std::move(probe);
        lengths.erase(middle, lengths.end());
      } else {
        lengths.erase(lengths.begin(), middle + 1);
      }
    }
    return shortest;
  }

  // A fault may need the nodes that were fused with the wrong one, so more and more are kept.
  Probe Shrink(const Probe& prefix, const std::string& wrong) const {
    const int end = slicer_.ProducerOf(wrong) + 1;
    for (int kept = 1; kept < 2 * end; kept *= 2) {
      const auto given =
          Catch([&] { return Evaluate(reference_, slicer_.LiveAt(std::max(end - kept, 0)), {}); });
      const auto is_tensor = [](const auto& entry) {
        return std::holds_alternative<Tensor>(entry.second);
      };
      if (!given.ok() || !std::ranges::all_of(*given, is_tensor)) continue;
      const auto probe = Catch([&] { return Try({wrong}, *given); });
      if (probe.ok() && probe->wrong) return *probe;
    }
    return prefix;
  }

  Divergence Write(const Probe& probe, const std::string& wrong, const std::string& folder) const {
    const ModelSlicer::Slice slice = slicer_.Cut(probe.outputs, probe.given, probe.expected);
    Trial trial = TrialOf(slice, probe.given, folder + "/model.onnx");
    std::vector<NamedValue> inputs;
    for (const std::string& name : slice.inputs) {
      if (trial.feed.contains(name)) inputs.push_back({name, trial.feed.at(name)});
    }
    std::vector<NamedValue> outputs;
    for (const std::string& name : probe.outputs) {
      outputs.push_back({name, probe.expected.at(name)});
      trial.expected.emplace_back(outputs.back().value);
    }
    WriteDataSet(folder + "/test_data_set_0", inputs, outputs);
    WriteFile(trial.path, slice.bytes);
    return {slicer_.NameOf(slicer_.ProducerOf(wrong)), slice.node_count, trial};
  }

 private:
  // Leaves out whatever concerns inputs that the slice lacks.
  Trial TrialOf(const ModelSlicer::Slice& slice, Feed given, const std::string& path) const {
    Trial trial = {path, whole_.model, std::move(given)};
    trial.feed.insert(whole_.feed.begin(), whole_.feed.end());
    const auto lacks = [&](const std::string& name) {
      return std::ranges::count(slice.inputs, name) == 0;
    };
    const auto lacks_key = [&](const auto& entry) { return lacks(entry.first); };
    std::erase_if(trial.feed, lacks_key);
    std::erase_if(trial.model.input_types, lacks_key);
    std::erase_if(trial.model.overridden_defaults, lacks);
    trial.model.allow_unknown_dimensions = true;
    return trial;
  }

  Feed Evaluate(const std::string& side, const Names& outputs, const Feed& given) const {
    if (outputs.empty()) return {};
    const ModelSlicer::Slice slice = slicer_.Cut(outputs, given);
    const Trial trial = TrialOf(slice, given, scratch_ / "slice.onnx");
    WriteFile(trial.path, slice.bytes);
    const std::vector<HostValue> results =
        sides_.Open(side, trial.path, trial.model).call(trial.feed, nullptr);
    Feed values;
    for (size_t i = 0; i < outputs.size(); ++i) values[outputs[i]] = results[i];
    return values;
  }

  Probe Try(const Names& outputs, const Feed& given = {}) const {
    Probe probe = {outputs, given, Evaluate(reference_, outputs, given)};
    const Feed actual = Evaluate(subject_, outputs, given);
    const auto wrong = std::ranges::find_if(outputs, [&](const std::string& name) {
      return FindDifference(actual.at(name), probe.expected.at(name), sides_.call.tolerance)
          .has_value();
    });
    if (wrong != outputs.end()) probe.wrong = *wrong;
    return probe;
  }

  const Trial& whole_;
  const Sides& sides_;
  const std::string subject_;
  const std::string reference_;
  const ModelSlicer slicer_;
  const TemporaryFolder scratch_;
};

}  // namespace

std::optional<Divergence> FindDivergence(const Trial& whole, const Sides& sides,
                                         const std::string& subject, const std::string& reference,
                                         const std::string& folder) {
  const Search search(whole, sides, subject, reference);
  const Probe prefix = search.ShortestWrongPrefix();
  if (!prefix.wrong) return std::nullopt;
  return search.Write(search.Shrink(prefix, *prefix.wrong), *prefix.wrong, folder);
}

Origin FindOrigin(const Trial& trial, CompileOptions options, const CallFlags& call) {
  std::vector<std::pair<std::string, Module>> steps;
  options.after_pass = [&, observe = options.after_pass](const std::string& pass,
                                                         const Module& module, double seconds) {
    if (observe) observe(pass, module, seconds);
    // The call may compile a variant, which is then the one to examine.
    if (!steps.empty() && steps.back().first == kEmitStep) steps.clear();
    steps.emplace_back(pass, module);
  };
  const Runner compiled = CompileModel(trial.path, trial.model, options, call);
  compiled.call(trial.feed, nullptr);
  Feed feed = trial.feed;
  if (trial.model.weights_as_inputs) {
    for (const auto& weight : OrFail(ReadWeights(trial.path))) feed.insert(weight);
  }
  const auto culprit = std::ranges::partition_point(steps, [&](const auto& step) {
    const auto results = InterpretModule(step.second, feed, call, options.assume_shapes);
    return results.ok() &&
           FindDifferences(compiled.signature, *results, trial.expected, call.tolerance).empty();
  });
  if (culprit == steps.begin()) return {"", "the difference is there before any optimization"};
  if (culprit == steps.end()) return {kEmitStep, "the difference begins in code generation"};
  return {culprit->first, absl::StrCat("the difference begins at pass ",
                                       culprit - steps.begin() + 1, ", ", culprit->first)};
}

}  // namespace weft::tools
