#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>
#include <system_error>
#include <utility>

#include "headroom/batch_fitting/memory_gate.hpp"
#include "headroom/core/error.hpp"
#include "headroom/core/io/descriptor.hpp"
#include "headroom/core/io/json.hpp"
#include "headroom/core/size.hpp"

namespace headroom {
namespace {

using nlohmann::json;

constexpr int schema = 1;
constexpr int most_levels = 64;
constexpr std::int64_t most_runs = 10'000;

class ReportReader {
 public:
  explicit ReportReader(std::filesystem::path path) : path_(std::move(path)) {}

  ReportPeaks read() const {
    const json report = parse();
    if (!report.is_object()) refuse("it is not a JSON object");
    const json& version = field(report, "schema", "it");
    if (version.is_number() && version > schema) {
      throw InputError(
          fmt::format("{} has schema {}, and this gate reads {}. Use a newer Headroom.",
                      path_.string(), shown(version), schema));
    }
    if (version != schema) refuse(fmt::format("\"schema\" is {}, not {}", shown(version), schema));

    ReportPeaks peaks = {.sample = text_of(report, "sample", "it")};
    const json& runs = field(report, "runs", "it");
    if (!runs.is_array() || runs.empty()) refuse("\"runs\" is not a list of at least one run");
    std::set<std::string> names;
    for (const json& run : runs) {
      const std::string& name = peaks.runs.emplace_back(read_run(run)).name;
      if (!names.insert(name).second) refuse("two runs are named " + shown_name(name));
    }
    return peaks;
  }

 private:
  [[noreturn]] void refuse(const std::string& problem) const {
    throw InputError(
        fmt::format("{} is not a report of a sample's memory: {}. Write one with --json.",
                    path_.string(), problem));
  }

  // A long run's timeline and losses hold millions of values, which are dropped as they are read.
  json parse() const {
    std::error_code ignored;
    if (std::filesystem::is_directory(path_, ignored)) refuse("it is a folder");
    std::ifstream file(path_, std::ios::binary);
    if (!file) {
      throw InputError(fmt::format("{} cannot be read: {}. Check the path.", path_.string(),
                                   describe_failure(errno)));
    }
    if (file.peek() == 0xff || file.peek() == 0xfe) refuse("it is in UTF-16, and not in UTF-8");

    std::int64_t runs = 0;
    const auto is_needed = [&](int level, json::parse_event_t event, const json& value) {
      if (level > most_levels) refuse(fmt::format("it is over {} levels deep", most_levels));
      if (level == 2 && event == json::parse_event_t::object_start && ++runs > most_runs) {
        refuse(fmt::format("it has over {} runs", format_count(most_runs)));
      }
      if (level != 3 || event != json::parse_event_t::key) return true;
      const auto& key = value.get_ref<const std::string&>();
      return key == "name" || key.starts_with("peak_") || key.starts_with("predicted_");
    };
    try {
      return json::parse(file, is_needed);
    } catch (const json::parse_error& error) {
      refuse(file.eof() ? "it ends too soon"
                        : fmt::format("it is not valid JSON in UTF-8, at byte {}", error.byte));
    } catch (const json::out_of_range&) {
      refuse("it holds a number that is too large");
    }
  }

  const json& field(const json& object, const std::string& key, const std::string& owner) const {
    if (!object.contains(key)) refuse(fmt::format("{} has no \"{}\"", owner, key));
    return object.at(key);
  }

  std::string text_of(const json& object, const std::string& key, const std::string& owner) const {
    const json& value = field(object, key, owner);
    if (!value.is_string()) refuse(fmt::format("\"{}\" is {}, not a text", key, shown(value)));
    return value.get<std::string>();
  }

  // A tool that rewrites JSON may turn 1000 into 1000.0 or 1e3.
  std::int64_t bytes_of(const json& value, const std::string& what) const {
    const double number = value.is_number() ? value.get<double>() : -1;
    if (number < 0 || number >= 0x1p63 || number != std::floor(number)) {
      refuse(fmt::format("{} is {}, not a whole number of bytes", what, shown(value)));
    }
    return value.get<std::int64_t>();
  }

  BytesByName split_of(const json& run, const std::string& key, const std::string& owner) const {
    BytesByName split;
    if (!run.contains(key)) return split;
    if (!run.at(key).is_object()) refuse(fmt::format("\"{}\" of {} is not an object", key, owner));
    for (const auto& item : run.at(key).items()) {
      split[item.key()] = bytes_of(
          item.value(), fmt::format("{} in \"{}\" of {}", shown_name(item.key()), key, owner));
    }
    return split;
  }

  RunPeaks read_run(const json& run) const {
    RunPeaks peaks = {.name = text_of(run, "name", "a run")};
    const std::string owner = "the run " + shown_name(peaks.name);
    // A run with any measured figure must have a measured peak: its prediction is no stand-in.
    const bool is_measured =
        std::ranges::any_of(run.get_ref<const json::object_t&>(),
                            [](const auto& item) { return item.first.starts_with("peak_"); });
    const std::string prefix = is_measured ? "peak_" : "predicted_";
    const auto total = [&](const std::string& key) {
      return bytes_of(field(run, key, owner), fmt::format("\"{}\" of {}", key, owner));
    };

    peaks.device_bytes = total(prefix + "device_bytes");
    if (run.contains(prefix + "host_bytes")) peaks.host_bytes = total(prefix + "host_bytes");
    peaks.by_kind = split_of(run, prefix + "by_kind", owner);
    peaks.by_name = split_of(run, prefix + "by_name", owner);
    return peaks;
  }

  std::filesystem::path path_;
};

}  // namespace

ReportPeaks read_report_peaks(const std::filesystem::path& path) {
  return ReportReader(path).read();
}

}  // namespace headroom
