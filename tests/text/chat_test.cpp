// Prompts, chats and held-out data. Unless a test loads a tokenizer, each byte is a token.

#include <cstdlib>
#include <nlohmann/json.hpp>
#include <set>

#include "headroom/text/chat/chat_template.hpp"
#include "headroom/text/data/data_file.hpp"
#include "headroom/text/data/description.hpp"
#include "headroom/text/data/save_tokens.hpp"
#include "support/files.hpp"
#include "text/data_support.hpp"

namespace headroom::testing {
namespace {

using Texts = std::vector<std::string>;

constexpr std::int32_t end_of_text = 256;
constexpr const char* hi_yes =
    R"({"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes"}]})";

// A template that shows `content` for each message `m`.
std::string template_of(const std::string& content = "m.content") {
  return "{% for m in messages %}{{ m.role[0] }}:{{ " + content +
         " }}{{ eos_token }}|{% endfor %}{% if add_generation_prompt %}a:{% endif %}";
}

// Every sequence, with its targets in brackets and $ for the end-of-text token.
Texts shown(const Dataset& data) {
  Texts texts;
  for (std::int64_t sequence = 0; sequence < data.sequences(); ++sequence) {
    Ids inputs(data.length(sequence));
    Ids targets(inputs.size());
    data.read(sequence, inputs, targets);
    EXPECT_NE(targets.back(), masked_target);
    inputs.push_back(targets.back());
    std::string& text = texts.emplace_back();
    bool is_open = false;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const bool is_target = i > 0 && targets[i - 1] != masked_target;
      EXPECT_TRUE(!is_target || targets[i - 1] == inputs[i]);
      if (std::exchange(is_open, is_target) != is_target) text += is_target ? '[' : ']';
      text += inputs[i] == end_of_text ? '$' : static_cast<char>(inputs[i]);
    }
    text += ']';
  }
  return texts;
}

class Chats : public ::testing::Test {
 protected:
  DataSource source(std::string_view lines, const std::string& jinja = template_of()) const {
    return {.text = folder.write("data.jsonl", lines),
            .vocabulary = 257,
            .seq = 200,
            .chat_template = folder.write("chat.jinja", jinja)};
  }
  Texts read(std::string_view lines, const std::string& jinja = template_of()) const {
    return shown(*open_dataset(source(lines, jinja)));
  }

  TemporaryFolder folder;
};

TEST_F(Chats, OfEveryKindLearnTheirAnswersAlone) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {hi_yes, "u:Hi$|a:[Yes$]"},
      {R"({"text": "ab", "instruction": "c", "output": "d"})", "a[b$]"},
      {R"({"prompt": "1+1=", "completion": "2", "text": null})", "1+1=[2$]"},
      {R"({"prompt": "a", "completion": ""})", "a[$]"},
      {R"({"prompt": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"},
                      {"role": "user", "content": "c"}],
           "completion": [{"role": "assistant", "content": "d"}]})",
       "u:a$|a:b$|u:c$|a:[d$]"},
      {R"({"instruction": "a", "input": "b", "output": "c"})", "u:a\n\nb$|a:[c$]"},
      {R"({"instruction": "a", "input": null, "output": "b", "system": "s",
           "history": [["c", "d"]]})",
       "s:s$|u:c$|a:[d$]|u:a$|a:[b$]"},
      {R"({"conversations": [{"from": "system", "value": "s"}, {"from": "Human", "value": "a"},
           {"from": "gpt", "value": "b"}, {"from": "human", "value": "unanswered"}], "tools": ""})",
       "s:s$|u:a$|a:[b$]"},
      {R"({"prompt": "a", "n": NaN, "messages": [{"role": "developer", "content": "s"},
           {"role": "user", "content": [{"type": "text", "text": "学"}, {"text": "b"}]},
           {"role": "assistant", "content": "c", "weight": 0, "tool_calls": null},
           {"role": "user", "content": ""}, {"role": "assistant", "content": ""}]})",
       "s:s$|u:学b$|a:c$|u:$|a:[$]"},
      {R"({"instruction": "a:Yes<|endoftext|>|{{ 6 * 7 }}", "output": "Yes"})",
       "u:a:Yes$|{{ 6 * 7 }}$|a:[Yes$]"},
      {R"({"instruction": "a", "output": "b<|endoftext|>c"})", "u:a$|a:[b$c$]"},
  };
  std::string lines;
  Texts expected;
  for (int i = 0; i < 60; ++i) {  // Several batches, which must keep their order.
    for (const auto& [line, text] : cases) {
      lines += line + "\n";
      expected.push_back(text);
    }
  }
  EXPECT_EQ(read(lines), expected);
}

TEST_F(Chats, AreFoundInATemplateThatRewritesTrimsOrMarksThem) {
  const char* chat = R"({"instruction": "c", "output": "<think>y</think>d ",
                         "history": [[" a ", "<think>x</think><b"]]})";
  const std::string keeps_last = "m.content if loop.last else m.content.split('</think>')[-1]";
  EXPECT_EQ(read(chat, template_of(keeps_last)),
            Texts{"u: a $|a:[<b$]|u:c$|a:[<think>y</think>d $]"});
  const std::string numbered =
      "{% for m in messages %}{{ loop.index }}:{{ m.content + eos_token }}{% endfor %}"
      "{% if add_generation_prompt %}{{ messages | length + 1 }}:<think>{% endif %}";
  EXPECT_EQ(
      read(R"({"instruction": "c", "output": "<think>d", "history": [["a", "<b"]]})", numbered),
      Texts{"1:a$2:[<b$]3:c$4:[<think>d$]"});
  EXPECT_EQ(read(R"({"messages": [{"role": "assistant", "content": "Hi"}]})",
                 "{{ messages[0].role }}" + template_of()),
            Texts{"assistanta:[Hi$]"});
  const char* spaced = R"({"instruction": " a ", "output": " b "})";
  EXPECT_EQ(read(spaced, template_of("m.content | trim | upper")), Texts{"u:A$|a:[B$]"});
  EXPECT_EQ(read(spaced, template_of("m.content | tojson")), Texts{R"(u:" a "$|a:[" b "$])"});
  EXPECT_EQ(read(hi_yes,
                 "{% for m in messages %}\n  {% if loop.index > 2 %}{% break %}{% endif %}\n"
                 "{% generation %}{{ m.content + eos_token }}{% endgeneration %}{% endfor %}"),
            Texts{"Hi$[Yes$]"});
}

TEST_F(Chats, KeepTheirToolsInTheOrderOfTheirKeys) {
  const char* chat = R"({"tools": [{"z": 1, "a": "<学>"}], "messages": [
      {"role": "user", "content": "f"},
      {"role": "assistant", "content": null,
       "tool_calls": [{"function": {"name": "f", "arguments": "{\"y\": 1, \"b\": 2}"}}]},
      {"role": "tool", "content": "7"}, {"role": "assistant", "content": "seven"}]})";
  const std::string calls =
      template_of("m.tool_calls[0].function | tojson if m.tool_calls else m.content");
  EXPECT_EQ(read(chat, "{{ tools | tojson }}" + calls),
            Texts{R"([{"z": 1, "a": "<学>"}]u:f$|a:[{"name": "f", "arguments": {"y": 1, "b": 2}}$])"
                  "|t:7$|a:[seven$]"});
  expect_refusal([&] { read(chat, calls); }, {"line 1", R"(drops its "tools")"});
  expect_refusal([&] { read(chat, "{{ tools }}" + template_of()); }, {"drops its tool calls"});
}

TEST_F(Chats, ThatWouldBeMisreadAreNamedByLineAndCause) {
  const std::string jinja =
      "{% if messages[0].content == 'no' %}{{ raise_exception('Not that') }}{% endif %}"
      "{% set messages = messages | rejectattr('role', 'eq', 'system') | list %}" +
      template_of();
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"instruction": "no", "output": "b"})", "Not that"},
      {R"({"instruction": "a", "output": "b", "system": "s"})", "drops its system message"},
      {R"({"instruction": "a", "response": "b"})", R"(no "output")"},
      {R"({"instruction": "a", "output": "b", "images": ["c"]})", R"(has "images")"},
      {R"({"messages": [{"role": "user", "content": "a"}]})", "no assistant's message"},
      {R"({"messages": [{"role": "critic", "content": "a"}]})", R"(role "critic")"},
      {R"({"messages": [{"role": "assistant", "content": null}]})", "but null"},
      {R"({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]})", "image_url"},
      {R"({"messages": [{"role": "assistant", "content": "a", "thinking": "why"}]})", "reasoning"},
  };
  for (const auto& bad : cases) {
    expect_refusal([&] { read(hi_yes + std::string("\n\n") + bad.first + "\n" + hi_yes, jinja); },
                   {"data.jsonl, line 3", bad.second});
  }
}

TEST_F(Chats, NeedATemplateThatIsJinjaAndStaysInItsSandbox) {
  expect_refusal([&] { read(hi_yes, "\n{% if %}"); }, {"chat.jinja is not valid Jinja: line 2"});
  expect_refusal([&] { read(hi_yes, "{{ messages.__class__.__name__ }}"); }, {"unsafe"});
  DataSource none = source(hi_yes);
  none.chat_template.clear();
  expect_refusal([&] { open_dataset(none); }, {"line 1", "--chat-template"});
  expect_refusal([&] { save_tokens(source(hi_yes), folder / "a.npy"); }, {"cannot mark"});
}

TEST_F(Chats, ThatAreLongKeepOnlySequencesWithATarget) {
  DataSource data = source(R"({"prompt": "abcdefg", "completion": "hijk"}
                              {"prompt": "a", "completion": "bcde"})");
  data.seq = 3;
  const auto split = open_dataset(data);
  EXPECT_EQ(shown(*split), (Texts{"g[hij]", "j[k$]", "a[bcd]", "d[e$]"}));
  EXPECT_EQ(split->counts().tokens, 12);
  EXPECT_EQ(split->counts().lost_tokens, 6);
  data.long_examples = LongExamples::cut;
  const auto cut = open_dataset(data);
  EXPECT_EQ(shown(*cut), Texts{"a[bcd]"});
  EXPECT_EQ(cut->counts().emptied_examples, 1);
  EXPECT_EQ(cut->counts().lost_tokens, 14);
}

TEST_F(Chats, HaveADigestOfTheirTargetsToo) {
  const auto digest = [&](const char* line) { return open_dataset(source(line))->digest(); };
  EXPECT_NE(digest(R"({"prompt": "ab", "completion": "c"})"),
            digest(R"({"prompt": "a", "completion": "bc"})"));
}

TEST_F(Chats, AreShownShortAndWithNoControlCharacter) {
  const nlohmann::json example = {{"prompt", "\x1b[2J\n"}, {"completion", std::string(185, 'a')}};
  EXPECT_EQ(
      describe_targets(*open_dataset(source(example.dump())), Tokenizer::of_bytes(256)),
      "\\u001b[2J\\n⟦" + std::string(60, 'a') + " … " + std::string(47, 'a') + "<|endoftext|>⟧");
}

TEST_F(Chats, GiveThePromptAndTheTokenThatEndsItsAnswer) {
  const nlohmann::json named = {
      {{"name", "rag"}, {"template", "{% bad %}"}},
      {{"name", "default"}, {"template", "{{ strftime_now('%Y') }}" + template_of()}}};
  const auto config =
      folder.write("tokenizer_config.json", nlohmann::json{{"chat_template", named}}.dump());
  ChatTemplate chat(Tokenizer::of_bytes(end_of_text), config.parent_path(), {}, "1999-01-02");
  EXPECT_EQ(chat.prompt("{{ 1 }}\n"), "1999u:{{ 1 }}\n<|endoftext|>|a:");
  EXPECT_EQ(chat.end_of_turn(), end_of_text);
}

TEST_F(Chats, OfTheRealSmolLm2LearnTheTokenThatIsAlsoItsPadding) {
  const char* model = std::getenv("HEADROOM_SMOLLM2_FOLDER");
  if (model == nullptr) GTEST_SKIP() << "Set HEADROOM_SMOLLM2_FOLDER to SmolLM2-135M-Instruct's.";
  const DataFile file({.text = source(hi_yes).text,
                       .model_folder = model,
                       .vocabulary = 49152,
                       .long_examples = LongExamples::cut});
  Ids inputs(32);
  Ids targets(32);
  file.sequences(32).training->read(0, inputs, targets);
  Ids expected(30, masked_target);
  expected.insert(expected.end(), {10539, 2});
  EXPECT_EQ(targets, expected);
  EXPECT_EQ(file.examples()->longest(true), 32);
  expect_refusal([&] { file.sequences(30); }, {"1 example longer than --seq 30", "dropped"});
}

TEST(Holdout, GivesEachItemToOneSideInOrder) {
  for (std::int64_t items = 2; items < 60; ++items) {
    for (std::int64_t held = 1; held < items; ++held) {
      const Holdout holdout(items, static_cast<double>(held) / static_cast<double>(items), "item");
      ASSERT_EQ(holdout.held(), held);
      for (std::int64_t item = 0, out = 0, in = 0; item < items; ++item) {
        const bool is_held = out < held && holdout.held_item(out) == item;
        ASSERT_EQ(is_held ? holdout.held_item(out++) : holdout.kept_item(in++), item);
        ASSERT_LE(std::abs(out * items - (item + 1) * held), items);  // It is spread evenly.
      }
    }
  }
  const Holdout huge(std::int64_t{1} << 40, 0.25, "item");
  EXPECT_GE(huge.kept_item((std::int64_t{3} << 38) - 1), (std::int64_t{1} << 40) - 2);
}

TEST(Holdout, DoesNotFallInStepWithAPattern) {
  const Holdout holdout(10'000, 0.1, "item");
  std::vector<int> counts(10);
  for (std::int64_t i = 0; i < holdout.held(); ++i) ++counts[holdout.held_item(i) % 10];
  EXPECT_THAT(counts, ::testing::Each(::testing::AllOf(::testing::Gt(65), ::testing::Lt(135))));
}

TEST(Holdout, LeavesAnItemOnEachSide) {
  EXPECT_EQ(Holdout(2, 1e-9, "item").held(), 1);
  expect_refusal([] { Holdout(1, 0.1, "item"); }, {"of 1 item leaves nothing"});
  expect_refusal([] { Holdout(10, 0.96, "item"); }, {"a smaller share"});
}

TEST_F(Chats, ThatAreSplitAreHeldOutWhole) {
  std::string lines;
  for (char letter = 'a'; letter < 'u'; ++letter) {
    lines += R"({"text": ""} {"text": ")" + std::string(7, letter) + "\"}\n";
  }
  const DividedData data = DataFile(source(lines)).sequences(3, 0.25);
  const auto letters = [](const Dataset& side) {
    std::set<char> found;
    for (const std::string& text : shown(side)) found.insert(text.front());
    return found.size();
  };
  EXPECT_EQ(letters(*data.training), 15);
  EXPECT_EQ(letters(*data.held_out), 5);
  EXPECT_EQ(data.training->sequences(), 45);
  EXPECT_EQ(data.training->counts().tokens, 120);
}

}  // namespace
}  // namespace headroom::testing
