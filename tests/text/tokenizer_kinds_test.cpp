// The kinds of tokenizer, against what tests/peer/make_tokenizer_kinds.py recorded of each.

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <random>

#include "headroom/text/tokenizer/tokenizer.hpp"
#include "headroom/text/tokenizer/utf8.hpp"
#include "support/files.hpp"
#include "text/data_support.hpp"

namespace headroom::testing {
namespace {

using Json = nlohmann::json;
using Ends = std::vector<std::size_t>;

const Json& recorded() {
  static const Json record = Json::parse(content_of(fixture("tokenizer_kinds.json")));
  return record;
}

std::vector<std::string> texts() {
  return recorded()["texts"];
}

// Loads one kind, with merge patches to its tokenizer.json and its tokenizer_config.json.
Tokenizer load_kind(const std::string& name, const std::string& patch = "{}",
                    const std::string& config_patch = "{}") {
  const Json& kind = recorded()["kinds"].at(name);
  Json pipeline = kind["pipeline"];
  pipeline["model"].update(recorded()["vocabularies"][kind["vocabulary"].get<std::string>()]);
  pipeline.merge_patch(Json::parse(patch));
  Json config = kind["config"];
  config.merge_patch(Json::parse(config_patch));
  const TemporaryFolder folder;
  folder.write("tokenizer.json", pipeline.dump());
  folder.write("tokenizer_config.json", config.dump());
  folder.write("config.json", R"({"model_type": "llama", "eos_token_id": [7, 2]})");
  return Tokenizer::load(folder.path());
}

Tokenizer load_pattern(const std::string& pattern) {
  const Json split = {
      {"type", "Split"}, {"behavior", "Isolated"}, {"pattern", {{"Regex", pattern}}}};
  return load_kind("llama2", Json{{"pre_tokenizer", split}}.dump());
}

void for_each_kind(const std::function<void(const Tokenizer&, const Json&)>& check) {
  ASSERT_GE(recorded()["kinds"].size(), 12);
  for (const auto& [name, kind] : recorded()["kinds"].items()) {
    SCOPED_TRACE(name);
    check(load_kind(name), kind);
  }
}

Ends ends_of(const Tokenizer& tokenizer, std::string_view text) {
  Ids ids;
  Ends ends;
  for (const auto [id, end] : tokenizer.encode_with_ends(text)) {
    ids.push_back(id);
    ends.push_back(end);
  }
  EXPECT_EQ(ids, tokenizer.encode(text));
  return ends;
}

std::string repeated(std::string_view text, int times) {
  std::string result;
  for (int i = 0; i < times; ++i) result += text;
  return result;
}

TEST(TokenizerKinds, GiveTheIdsAndEndsAndTextOfTheTokenizersLibrary) {
  for_each_kind([](const Tokenizer& tokenizer, const Json& kind) {
    for (std::size_t i = 0; const std::string& text : texts()) {
      SCOPED_TRACE(text);
      const Json& result = kind["results"][i++];
      EXPECT_EQ(tokenizer.encode(text), result["ids"].get<Ids>());
      EXPECT_EQ(tokenizer.decode(result["ids"].get<Ids>()), result.value("decoded", text));
      if (result.contains("ends")) {
        EXPECT_EQ(ends_of(tokenizer, text), result["ends"].get<Ends>());
      }
    }
  });
}

TEST(TokenizerKinds, HaveTheSpecialTokensOfTransformers) {
  for_each_kind([](const Tokenizer& tokenizer, const Json& kind) {
    const auto beginning = tokenizer.beginning_of_text();
    EXPECT_EQ(beginning ? Ids{*beginning} : Ids{}, kind["beginning"].get<Ids>());
    EXPECT_EQ(tokenizer.end_of_text(), kind["end_of_text"].get<int>());
    EXPECT_EQ(Json(tokenizer.special_tokens()), kind["special_tokens"]);
    EXPECT_EQ(tokenizer.id_of_special("</s>"), 2);
    EXPECT_EQ(tokenizer.id_of_special("a"), std::nullopt);
  });
}

TEST(TokenizerKinds, WithNoEosTokenTheModelsConfigNamesTheEnd) {
  const Tokenizer tokenizer = load_kind("llama3", "{}", R"({"eos_token": null})");
  EXPECT_EQ(tokenizer.end_of_text(), 7);
  EXPECT_EQ(tokenizer.id_of_special("<|endoftext|>"), std::nullopt);
}

TEST(TokenizerKinds, WherePiecesEndMakesNoDifference) {
  std::string whole;
  for (const std::string& text : texts()) whole += text;
  std::mt19937 random(1);
  for_each_kind([&](const Tokenizer& tokenizer, const Json&) {
    for (const unsigned most_characters : {1, 3, 10, 100}) {
      std::size_t end = 0;
      const auto next_piece = [&] {
        const std::size_t start = end;
        for (auto n = 1 + random() % most_characters; n > 0 && end < whole.size(); --n) {
          end += character_at(whole, end).size();
        }
        return std::string_view(whole).substr(start, end - start);
      };
      Ids ids;
      tokenizer.encode(next_piece, [&](std::int32_t id) { ids.push_back(id); });
      EXPECT_EQ(ids, tokenizer.encode(whole)) << most_characters;
    }
  });
}

TEST(TokenizerKinds, EncodeAsTheyReadEvenIfTheyNeverSplit) {
  for_each_kind([](const Tokenizer& tokenizer, const Json&) {
    for (const std::string_view piece : {"the weights and the step ", "显存不足，先看账本。"}) {
      const std::vector<PlacedToken> tokens = tokenizer.encode_with_ends(repeated(piece, 100));
      std::size_t bytes_read = 0;
      std::size_t encoded = 0;
      std::size_t most_held = 0;
      const auto next_piece = [&] {
        most_held = std::max(most_held, bytes_read - (encoded == 0 ? 0 : tokens[encoded - 1].end));
        bytes_read += piece.size();
        return bytes_read <= 100 * piece.size() ? piece : "";
      };
      tokenizer.encode(next_piece, [&](std::int32_t) { ++encoded; });
      EXPECT_LE(most_held, 3 * piece.size());
    }
  });
}

// In quadratic time, any of these would outlast the test's time limit.
TEST(TokenizerKinds, TakeAMillionCharactersWithNoBreakInSmallPieces) {
  for (const auto& [name, piece] : std::vector<std::pair<std::string, std::string>>{
           {"llama3", "  "}, {"mistral", "aa"}, {"qwen", "\u0307\u0323"}, {"mistral_nemo", "AA"}}) {
    const Tokenizer tokenizer = load_kind(name);
    int pieces = 0;
    Ids ids;
    tokenizer.encode([&] { return std::string_view(pieces++ < 500'000 ? piece.c_str() : ""); },
                     [&](std::int32_t id) { ids.push_back(id); });
    EXPECT_EQ(tokenizer.decode(ids).size(), 500'000 * piece.size()) << name;
  }
}

TEST(TokenizerKinds, IgnoreMergesGivesAWordOfTheVocabularyOneId) {
  EXPECT_EQ(load_kind("llama3").encode(" headroom"), Ids{3});
  const char* merged = R"({"model": {"ignore_merges": false}})";
  EXPECT_GT(load_kind("llama3", merged).encode(" headroom").size(), 1);
}

TEST(TokenizerKinds, AControlCodeWithNoTokenIsDroppedAndLaterEndsHold) {
  const Tokenizer tokenizer = load_kind("smollm2", R"({"model": {"vocab": {"Ć": null}}})");
  EXPECT_EQ(tokenizer.encode("\x06#\x06#"), tokenizer.encode("##"));
  EXPECT_EQ(ends_of(tokenizer, "\x06#\x06#").back(), 4);
}

TEST(TokenizerKinds, RefuseACharacterThatTheyWouldDrop) {
  const char* patch = R"({"model": {"byte_fallback": false, "unk_token": null}})";
  expect_refusal([&] { load_kind("llama2", patch).encode("学"); }, {"U+5B66", "--tokens"});
}

TEST(TokenizerKinds, ATokenEndsAfterTheMarksThatNfcJoinedToIt) {
  const Tokenizer tokenizer = load_kind("qwen");
  EXPECT_EQ(tokenizer.encode("e\u03011"), tokenizer.encode("\u00E91"));
  const Ends ends = ends_of(tokenizer, "e\u03011");
  EXPECT_EQ(ends.front(), 3);
  EXPECT_EQ(ends.back(), 4);
}

TEST(TokenizerKinds, ATokenEndsBeforeTheSpaceThatItSwallows) {
  const char* config = R"({"added_tokens_decoder": {"2": {"content": "</s>", "rstrip": true}}})";
  EXPECT_EQ(ends_of(load_kind("llama3", "{}", config), "</s> \n1"), (Ends{4, 7}));
}

TEST(TokenizerKinds, ADecoderHoldsBackAnIncompleteCharacter) {
  Tokenizer::Decoder decoder(Tokenizer::of_bytes(256));
  std::vector<std::string> steps;
  for (const int id : {0xE5, 0xAD, 0xA6, 0xE5, 0xAD, 97, 0xFF, 0xED, 0xA0, 999, 0xF0, 0x9F}) {
    steps.push_back(decoder.next(id));
  }
  EXPECT_THAT(steps, ::testing::ElementsAre("", "", "学", "", "", "\uFFFDa", "\uFFFD", "",
                                            "\uFFFD\uFFFD", "", "", ""));
  EXPECT_EQ(decoder.finish(), "\uFFFD");
}

TEST(TokenizerKinds, ADecoderDropsOnlyTheSpaceThatStartsTheText) {
  const Tokenizer tokenizer = load_kind("mistral");
  const Ids word = tokenizer.encode("the");
  Tokenizer::Decoder decoder(tokenizer);
  for (const char* expected : {"the", " the"}) {
    std::string text;
    for (const std::int32_t id : word) text += decoder.next(id);
    EXPECT_EQ(text, expected);
  }
}

TEST(TokenizerKinds, AnUnknownDecoderIsRefusedOnlyForDecoding) {
  for (const char* name : {"CTC", "Strip"}) {
    const Json patch = {{"decoder", {{"type", name}}}};
    const Tokenizer tokenizer = load_kind("llama3", patch.dump());
    expect_refusal([&] { tokenizer.decode(Ids{5}); }, {"decoder", name});
  }
}

TEST(TokenizerKinds, RefuseByNameWhatTheyDoNotImplement) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {R"({"normalizer": {"type": "Sequence", "normalizers": [{"type": "Strip"}]}})", "Strip"},
      {R"({"normalizer": {"type": "NFC", "fold": true}})", "fold"},
      {R"({"normalizer": {"type": "Prepend", "prepend": ""}})", "prepend"},
      {R"({"pre_tokenizer": {"prepend_scheme": "last"}})", "prepend_scheme"},
      {R"({"pre_tokenizer": {"replacement": "ab"}})", "replacement"},
      {R"({"pre_tokenizer": {"type": "Sequence", "pretokenizers":
           [{"type": "Split", "behavior": "Removed"}]}})",
       "Removed"},
      {R"({"pre_tokenizer": {"type": "Sequence", "pretokenizers":
           [{"type": "Split", "invert": true}]}})",
       "invert"},
      {R"({"pre_tokenizer": {"type": "Sequence", "pretokenizers":
           [{"type": "ByteLevel"}, {"type": "Digits"}]}})",
       "after ByteLevel"},
      {R"({"model": {"continuing_subword_prefix": "##"}})", "continuing_subword_prefix"},
  };
  for (const auto& each : cases) {
    expect_refusal([&] { load_kind("mistral", each.first); }, {each.second, "--tokens"});
  }
}

TEST(TokenizerKinds, RefuseStagesThatWouldBlowUpTheText) {
  const Json doubling = {{"type", "Replace"}, {"pattern", {{"String", "a"}}}, {"content", "aa"}};
  const auto load = [&](std::size_t stages) {
    load_kind("llama2", Json{{"normalizer", {{"normalizers", Json(stages, doubling)}}}}.dump());
  };
  expect_refusal([&] { load(11); }, {"1024 times"});
  expect_refusal([&] { load(17); }, {"more than 16 normalizers"});
}

TEST(TokenizerKinds, RefuseAPatternThatTheTwoEnginesCouldReadDifferently) {
  const std::map<std::string, std::string> cases = {
      {R"(\p{N}{1,3}+)", "{1,3}+"},
      {"a{,3}", "{,3}"},
      {"a{3}?", "{3}?"},
      {"^a", "^"},
      {R"(\h)", R"(\h)"},
      {R"(\w+)", R"(\w)"},
      {"[a-z&&b]", "&&"},
      {"[[:alpha:]]", "["},
      {"(?i:ss)", "(?i:ss)"},
      {"(?m:a)", "(?m:a)"},
      {"(?<=a)b", "(?<=a)"},
      {R"(\p{Han})", "Han"},
      {"a*", "an empty match"},
      {"(a|aa)+b", ")+"},
      {"(a", "missing closing"},
  };
  for (const auto& each : cases) {
    expect_refusal([&] { load_pattern(each.first); }, {"a pattern", each.second, "--tokens"});
  }
}

TEST(TokenizerKinds, GiveUpOnAPatternThatBacktracksWithoutEnd) {
  const Tokenizer tokenizer = load_pattern(repeated("[ab]*a", 12) + "[cd]");
  expect_refusal([&] { tokenizer.encode(std::string(200, 'a')); }, {"backtracks"});
}

}  // namespace
}  // namespace headroom::testing
