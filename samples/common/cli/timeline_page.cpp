#include "headroom/cli/timeline_page.hpp"

#include <fmt/format.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <utility>

#include "headroom/cli/flags.hpp"
#include "headroom/core/error.hpp"
#include "headroom/core/io/file.hpp"

namespace headroom::cli {
namespace {

// timeline/page.html, with its style and its script.
constexpr std::string_view page =
#include "timeline_page.inc"
    ;
constexpr std::string_view place_of_run = "{{run}}";

// This process's arguments, as a JSON list.
std::string arguments_as_json() {
  std::ifstream arguments("/proc/self/cmdline");
  nlohmann::json list = nlohmann::json::array();
  for (std::string argument; std::getline(arguments, argument, '\0');) list.push_back(argument);
  return list.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

// In JSON a `<` stands only inside a string. Written as an escape, it cannot end the <script>.
std::string safe_in_script(std::string_view json) {
  std::string safe;
  for (const char letter : json) {
    if (letter == '<') {
      safe += "\\u003c";
    } else {
      safe += letter;
    }
  }
  return safe;
}

}  // namespace

TimelinePage::TimelinePage(std::string file) : file_(std::move(file)) {}

void TimelinePage::require_writable(const std::string& json) const {
  if (!is_wanted()) return;
  // A browser needs the ending. It also keeps a slip from replacing a model or a save.
  if (!file_.ends_with(".html")) {
    throw InputError(fmt::format("--timeline {}: the name must end in .html.", file_));
  }
  try {
    const AtomicFile trial(file_);
  } catch (const Error& error) {
    throw InputError(fmt::format("--timeline: {}", error.what()));
  }
  require_apart("--timeline", file_, "--json", json);
}

void TimelinePage::write(std::string_view report_json) const {
  const std::string run =
      fmt::format(R"({{"command":{},"report":{}}})", arguments_as_json(), report_json);
  std::string html(page);
  write_file(file_,
             html.replace(html.find(place_of_run), place_of_run.size(), safe_in_script(run)));
}

}  // namespace headroom::cli
