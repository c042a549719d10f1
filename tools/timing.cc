#include "tools/timing.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <numeric>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"

namespace weft::tools {
namespace {

constexpr int64_t kFewestRuns = 5;
constexpr int64_t kMostRuns = 1'000'000;

// By nearest rank.
double Percentile(const std::vector<double>& sorted, size_t percent) {
  return sorted[(sorted.size() * percent + 99) / 100 - 1];
}

// The launches of one kernel for the same nodes. The counts are sums over all calls.
struct Row {
  const vm::LaunchRecord* first = nullptr;
  std::vector<double> nanoseconds_by_call;
  double median_ns = 0;
  double launches = 0;
  double operations = 0;
  double bytes = 0;
};

std::vector<Row> GroupLaunches(const std::vector<Profile>& calls) {
  std::map<std::pair<std::string, std::vector<std::string>>, size_t> positions;
  std::vector<Row> rows;
  for (size_t call = 0; call < calls.size(); ++call) {
    for (const vm::LaunchRecord& launch : calls[call]) {
      const auto [entry, is_new] =
          positions.try_emplace({launch.kernel, launch.locations}, rows.size());
      if (is_new) rows.push_back({&launch, std::vector<double>(calls.size())});
      Row& row = rows[entry->second];
      row.nanoseconds_by_call[call] += static_cast<double>(launch.duration_ns);
      row.launches += 1;
      row.operations += static_cast<double>(launch.operations);
      row.bytes += static_cast<double>(launch.bytes);
    }
  }
  for (Row& row : rows) {
    std::ranges::sort(row.nanoseconds_by_call);
    row.median_ns = Percentile(row.nanoseconds_by_call, 50);
  }
  std::ranges::stable_sort(rows, std::greater(), &Row::median_ns);
  return rows;
}

}  // namespace

std::vector<double> Repeat(const Repetition& repetition, const std::function<void()>& run) {
  using Clock = std::chrono::steady_clock;
  for (int64_t i = 0; i < repetition.warmup_runs; ++i) run();
  const int64_t fewest = repetition.runs > 0 ? repetition.runs : kFewestRuns;
  const int64_t most = repetition.runs > 0 ? repetition.runs : kMostRuns;
  std::vector<double> times;
  double total = 0;
  while (std::ssize(times) < fewest ||
         (std::ssize(times) < most && total < 1000 * repetition.seconds)) {
    const Clock::time_point start = Clock::now();
    run();
    times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
    total += times.back();
  }
  return times;
}

std::string FormatLatencies(std::vector<double> milliseconds) {
  std::ranges::sort(milliseconds);
  const double total = std::accumulate(milliseconds.begin(), milliseconds.end(), 0.0);
  return absl::StrFormat(
      "benchmark: runs=%d min_ms=%.4f p50_ms=%.4f p90_ms=%.4f p99_ms=%.4f max_ms=%.4f "
      "mean_ms=%.4f\n",
      milliseconds.size(), milliseconds.front(), Percentile(milliseconds, 50),
      Percentile(milliseconds, 90), Percentile(milliseconds, 99), milliseconds.back(),
      total / static_cast<double>(milliseconds.size()));
}

std::string FormatProfiles(const std::vector<Profile>& calls,
                           const std::optional<MachineLimits>& limits) {
  const std::vector<Row> rows = GroupLaunches(calls);
  const auto count = static_cast<double>(calls.size());
  double total_ns = 0;
  int name_width = 6;
  for (const Row& row : rows) {
    total_ns += row.median_ns;
    name_width = std::max(name_width, static_cast<int>(row.first->kernel.size()));
  }
  std::string text = limits ? limits->ToString() : "";
  absl::StrAppendFormat(&text, "%10s %6s %8s %8s %7s %7s  %-*s  %s\n", "ms", "%", "launches",
                        "GFLOP/s", "GB/s", "floor%", name_width, "kernel", "nodes");
  for (const Row& row : rows) {
    const double all_ns = std::max(row.median_ns, 1.0) * count;
    std::string share = "-";
    if (limits) {
      const double floor = limits->Floor(row.operations / row.launches, row.bytes / row.launches);
      share = absl::StrFormat("%.0f", 100 * floor * row.launches / all_ns);
    }
    absl::StrAppendFormat(&text, "%10.4f %6.1f %8g %8.1f %7.1f %7s  %-*s  %s\n",
                          row.median_ns / 1e6, 100 * row.median_ns / std::max(total_ns, 1.0),
                          row.launches / count, row.operations / all_ns, row.bytes / all_ns, share,
                          name_width, row.first->kernel, absl::StrJoin(row.first->locations, ", "));
  }
  absl::StrAppendFormat(&text, "%10.4f in %d kernels; medians of %d runs\n", total_ns / 1e6,
                        rows.size(), calls.size());
  return text;
}

std::string FormatTrace(const Profile& call) {
  using nlohmann::json;
  json events = json::array();
  for (const vm::LaunchRecord& launch : call) {
    const json details = {
        {"nodes", launch.locations}, {"operations", launch.operations}, {"bytes", launch.bytes}};
    events.push_back({{"name", launch.kernel},
                      {"ph", "X"},
                      {"pid", 1},
                      {"tid", 1},
                      {"ts", static_cast<double>(launch.start_ns) / 1e3},
                      {"dur", static_cast<double>(launch.duration_ns) / 1e3},
                      {"args", details}});
  }
  // A model's names need not be valid UTF-8.
  return json{{"traceEvents", events}}.dump(1, ' ', false, json::error_handler_t::replace) + "\n";
}

}  // namespace weft::tools
