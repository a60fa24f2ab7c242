#include "headroom/core/io/json.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>
#include <vector>

#include "headroom/core/error.hpp"
#include "headroom/core/size.hpp"

namespace headroom {
namespace {

using nlohmann::json;

constexpr std::size_t most_levels = 64;
constexpr std::int64_t most_values = 1'000'000;

// Goes through a text without keeping it, and stops at the first problem.
class Inspector final : public json::json_sax_t {
 public:
  Inspector(std::string_view text, RepeatedKeys repeated) : text_(text), repeated_(repeated) {}
  const std::string& problem() const { return problem_; }

  bool null() override { return count(); }
  bool boolean(bool /*value*/) override { return count(); }
  bool number_integer(number_integer_t /*value*/) override { return count(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return count(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return count(); }
  bool string(string_t& /*value*/) override { return count(); }
  bool binary(binary_t& /*value*/) override { return count(); }
  bool start_object(std::size_t /*size*/) override { return enter(); }
  bool start_array(std::size_t /*size*/) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool key(string_t& name) override {
    return repeated_ == RepeatedKeys::last_wins || keys_by_level_.back().insert(name).second ||
           stop(fmt::format("repeats the name {}", shown_name(name)));
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const json::exception& /*error*/) override {
    if (position > text_.size()) return stop("is not valid JSON: it ends too soon");
    const auto line = 1 + std::ranges::count(text_.substr(0, position - 1), '\n');
    return stop(fmt::format("is not valid JSON in UTF-8, at line {} (byte {})", line, position));
  }

 private:
  bool stop(std::string problem) {
    problem_ = std::move(problem);
    return false;
  }
  bool count() {
    return ++values_ <= most_values ||
           stop(fmt::format("holds more than {} values", format_count(most_values)));
  }
  bool enter() {
    keys_by_level_.emplace_back();
    if (keys_by_level_.size() <= most_levels) return count();
    return stop(fmt::format("is nested more than {} levels deep", most_levels));
  }
  bool leave() {
    keys_by_level_.pop_back();
    return true;
  }

  std::string_view text_;
  RepeatedKeys repeated_;
  std::vector<std::set<std::string>> keys_by_level_;
  std::int64_t values_ = 0;
  std::string problem_;
};

}  // namespace

json parse_json_object(std::string_view text, std::string_view subject, RepeatedKeys repeated) {
  const auto refuse = [&](std::string_view problem) {
    throw InputError(fmt::format("{} {}. Correct the file, or fetch it again.", subject, problem));
  };
  // The parser would take a zero byte for the end of the text.
  if (text.find('\0') != text.npos) refuse("is not JSON in UTF-8: it holds a zero byte");
  Inspector inspector(text, repeated);
  if (!json::sax_parse(text, &inspector)) refuse(inspector.problem());
  json value = json::parse(text);
  if (!value.is_object()) refuse("is not a JSON object");
  return value;
}

void blank_out_python_floats(std::string& text) {
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\') {
      ++i;
    } else if (text[i] == '"') {
      in_string = !in_string;
    } else if (!in_string) {
      for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
        if (text.compare(i, word.size(), word) != 0) continue;
        text.replace(i, word.size(), word.size(), ' ');
        text[i] = '0';
      }
    }
  }
}

std::string shown(const json& value) {
  constexpr std::size_t most_letters = 100;
  const std::string text = value.dump(-1, ' ', true, json::error_handler_t::replace);
  return text.size() <= most_letters ? text : text.substr(0, most_letters) + "...";
}

std::string shown_name(std::string_view name) {
  return shown(std::string(name));
}

}  // namespace headroom
