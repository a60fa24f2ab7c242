#include <algorithm>
#include <cmath>
#include <fstream>
#include <iterator>
#include <map>
#include <numeric>

#include "headroom/core/layer.hpp"
#include "headroom/text/data/built_in.hpp"
#include "headroom/text/data/save_tokens.hpp"
#include "headroom/text/data/token_file.hpp"
#include "headroom/text/tokenizer/tokenizer.hpp"
#include "support/files.hpp"
#include "text/data_support.hpp"

namespace headroom::testing {
namespace {

using Numbers = std::vector<std::int64_t>;

constexpr std::int32_t end_of_text = 399;

std::string bytes_of(const Numbers& numbers, int width, bool is_big_endian = false) {
  std::string bytes;
  for (const std::int64_t number : numbers) {
    for (int i = 0; i < width; ++i) {
      bytes += static_cast<char>(number >> (8 * (is_big_endian ? width - 1 - i : i)));
    }
  }
  return bytes;
}

std::string npy_header(const std::string& type, const std::string& shape, char version = 1) {
  std::string text = "{'descr': '" + type + "', 'fortran_order': False, 'shape': " + shape + ", }";
  text.resize(version == 1 ? 117 : 115, ' ');
  return "\x93NUMPY" + std::string{version, 0} +
         bytes_of({std::ssize(text) + 1}, version == 1 ? 2 : 4) + text + "\n";
}

std::string npy_of(const Numbers& ids) {
  return npy_header("<i4", "(" + std::to_string(ids.size()) + ",)") + bytes_of(ids, 4);
}

std::string llmc_header(Numbers fields) {
  fields.resize(256);
  return bytes_of(fields, 4);
}

class Data : public ::testing::Test {
 protected:
  DataSource text(const char* name, std::string_view content, std::int64_t seq = 3) const {
    return {.text = folder.write(name, content), .vocabulary = 400, .seq = seq};
  }
  DataSource tokens(const char* name, std::string_view content) const {
    return {.tokens = folder.write(name, content), .vocabulary = 400, .seq = 3};
  }
  static void expect_refused(const DataSource& source, const std::vector<std::string>& parts) {
    expect_refusal([&] { open_dataset(source); }, parts);
  }

  TemporaryFolder folder;
};

TEST_F(Data, SequencesShareOneTokenAndTheRestIsUnused) {
  const auto data = open_dataset(text("a.txt", "abcdefghi"));
  EXPECT_EQ(data->counts().tokens, 7);
  EXPECT_EQ(data->counts().lost_tokens, 2);
  EXPECT_EQ(data->sequences(), 2);
  EXPECT_EQ(row_of(*data, 0, 3), (Ids{'a', 'b', 'c', 'd'}));
  EXPECT_EQ(row_of(*data, 1, 3), (Ids{'d', 'e', 'f', 'g'}));
}

TEST_F(Data, OneVeryLongLineGivesTheTokenizersIds) {
  std::string line;
  while (line.size() < 300'000) line += "the weights 显存<|endoftext|>   1024 ";
  const Ids ids = Tokenizer::load(fixture("tokenizer")).encode(line);
  DataSource source = text("a.txt", line, std::ssize(ids) - 1);
  source.model_folder = fixture("tokenizer");
  EXPECT_EQ(row_of(*open_dataset(source), 0, source.seq), ids);
}

TEST_F(Data, PaddingIsNotEndOfText) {
  const auto data = open_dataset(text("a.jsonl", R"({"text": "ab"})", 4));
  EXPECT_EQ(row_of(*data, 0, 4), (Ids{'a', 'b', end_of_text, masked_target, masked_target}));
}

TEST_F(Data, SplittingMakesEveryTokenAfterTheFirstATargetOnce) {
  for (std::int64_t seq = 1; seq <= 6; ++seq) {
    std::string lines;
    Ids expected;
    for (std::size_t length = 1; length <= 20; ++length) {
      const std::string letters = std::string("abcdefghijklmnopqrst").substr(0, length);
      lines += R"({"text": ")" + letters + "\"}\n";
      expected.insert(expected.end(), letters.begin() + 1, letters.end());
      expected.push_back(end_of_text);
    }
    const auto data = open_dataset(text("a.jsonl", lines, seq));
    Ids targets;
    for (std::int64_t i = 0; i < data->sequences(); ++i) {
      const Ids row = row_of(*data, i, seq);
      EXPECT_EQ(row[0], targets.empty() || targets.back() == end_of_text ? 'a' : targets.back());
      EXPECT_GT(data->length(i), 0);
      targets.insert(targets.end(), row.begin() + 1, row.begin() + 1 + data->length(i));
    }
    EXPECT_EQ(targets, expected);
    EXPECT_EQ(data->counts().tokens, std::ssize(expected) + 20);
    EXPECT_EQ(data->counts().lost_tokens, 0);
    EXPECT_EQ(data->counts().long_examples, 20 - seq);
  }
}

TEST_F(Data, TrainingAndSavingKeepTheSameOfLongAndEmptyExamples) {
  struct Case {
    Order order;
    LongExamples way;
    std::vector<Ids> rows;
    Numbers saved;
    Numbers tokens_kept_and_lost;
  };
  constexpr std::int32_t end = end_of_text;
  const Ids start = {'a', 'b', 'c'};
  const Ids rest = {'c', 'd', end};
  const Ids empty = {end, masked_target, masked_target};
  const Ids fits = {'x', 'y', end};
  using enum LongExamples;
  DataSource source = text("a", R"([{"text": "abcd"}, {"text": ""}, {"text": "xy"}])", 2);
  for (const auto& [order, way, rows, saved, tokens] : std::vector<Case>{
           {Order::file,
            split,
            {start, rest, fits},
            {'a', 'b', 'c', 'd', end, 'x', 'y', end},
            {8, 0}},
           {Order::shuffled, cut, {start, fits}, {'a', 'b', 'c', 'x', 'y', end}, {6, 2}},
           {Order::file, cut, {start, empty, fits}, {'a', 'b', 'c', end, 'x', 'y', end}, {6, 2}},
           {Order::file, drop, {fits}, {'x', 'y', end}, {3, 5}}}) {
    source.order = order;
    source.long_examples = way;
    const auto data = open_dataset(source);
    ASSERT_EQ(data->sequences(), std::ssize(rows));
    for (std::int64_t i = 0; i < data->sequences(); ++i) EXPECT_EQ(row_of(*data, i, 2), rows[i]);
    EXPECT_EQ((Numbers{data->counts().tokens, data->counts().lost_tokens}), tokens);
    EXPECT_EQ(data->digest(),
              "4df4390b80cf9165bdef7e07eb8c22ea");  // As the saves of version 1 have it.
    EXPECT_EQ(save_tokens(source, folder / "a.npy").lost_tokens, tokens[1]);
    EXPECT_EQ(content_of(folder / "a.npy"), npy_of(saved));
  }
}

TEST_F(Data, ExamplesAndTheirIdsAsOneStreamHaveOtherDigests) {
  const DataSource source = text("a.jsonl", R"({"text": "abcd"})");
  save_tokens(source, folder / "a.npy");
  EXPECT_NE(open_dataset(tokens("b.npy", content_of(folder / "a.npy")))->digest(),
            open_dataset(source)->digest());
}

TEST_F(Data, TheBeginningOfTextTokenStandsOnce) {
  std::filesystem::copy(fixture("tokenizer"), folder / "model");
  folder.write("model/tokenizer_config.json", R"({"add_bos_token": true})");
  std::filesystem::remove(folder / "model" / "tokenizer.json");
  const Tokenizer tokenizer = Tokenizer::load(folder / "model");
  const std::int32_t mark = tokenizer.end_of_text();
  ASSERT_EQ(tokenizer.beginning_of_text(), mark);
  const std::int32_t a = tokenizer.encode("a").at(0);
  const auto open = [&](std::string_view content, std::int64_t seq) {
    DataSource source = text("a", content, seq);
    source.model_folder = folder / "model";
    return open_dataset(source);
  };
  EXPECT_EQ(row_of(*open("a", 1), 0, 1), (Ids{mark, a}));
  const auto data = open(R"({"text": "a"} {"text": ""} {"text": "<|endoftext|>a"})", 3);
  ASSERT_EQ(data->sequences(), 2);
  for (const int i : {0, 1}) EXPECT_EQ(row_of(*data, i, 3), (Ids{mark, a, mark, masked_target}));
  expect_refusal([&] { open(R"({"text": ""})", 3); }, {"nothing to train on"});
}

TEST_F(Data, WithNoTargetIsRefusedForTrainingAndSaving) {
  DataSource as_it_stands = text("a.jsonl", R"({"text": ""})");
  as_it_stands.order = Order::file;
  as_it_stands.long_examples = LongExamples::cut;
  DataSource dropped = text("b.jsonl", R"({"text": "abcd"} {"text": ""})");
  dropped.long_examples = LongExamples::drop;
  for (const auto& bad : std::vector<std::pair<DataSource, std::string>>{
           {text("c.json", R"([{"text": ""}, {"text": ""}])"), R"(2 examples, and every "text")"},
           {as_it_stands, R"(1 example, and every "text" is empty)"},
           {dropped, "1 example longer than --seq 3 dropped"},
           {text("d", "[]"), "0 examples"},
           {text("e", "e"), "has 1 token,"},
           {text("f", ""), "has 0 tokens"}}) {
    expect_refused(bad.first, {bad.second});
    expect_refusal([&] { save_tokens(bad.first, folder / "a.npy"); }, {bad.second});
    EXPECT_FALSE(std::filesystem::exists(folder / "a.npy"));
  }
}

TEST_F(Data, FormatOverridesTheContentAndTheName) {
  for (const char* name : {"a.jsonl", "a.csv", "a.txt"}) {
    DataSource source = text(name, R"({"text": "ab"})");
    EXPECT_EQ(row_of(*open_dataset(source), 0, 3), (Ids{'a', 'b', end_of_text, masked_target}));
    source.format = Format::text;
    EXPECT_EQ(row_of(*open_dataset(source), 0, 3), (Ids{'{', '"', 't', 'e'}));
  }
  DataSource source = text("a.txt", "Some prose");
  source.format = Format::json;
  expect_refused(source, {"line 1"});
  for (const char* name : {"a.jsonl", "a.JSON", "a.ndjson", "a.jsonlines"}) {
    expect_refused(text(name, "Some prose"), {name, "line 1", "--format text"});
    expect_refused(text(name, ""), {name, "--format text"});
  }
}

TEST_F(Data, ATableIsRefusedWithAWayToConvertIt) {
  expect_refused(text("a.csv", "text,label\na,1\n"), {"a.csv", "read_csv", "--format text"});
  expect_refused(text("a.TSV", "text\tlabel\na\t1\n"), {"read_table", "--format text"});
  expect_refused(text("a.parquet", {"PAR1\x15\0\0\xFF", 8}), {"read_parquet"});
}

TEST_F(Data, TheDigestFollowsTheIdsAndNotTheFile) {
  const DataSource source = text("a.txt", "abc\r\n");
  const std::string digest = open_dataset(source)->digest();
  save_tokens(source, folder / "a.npy");
  EXPECT_EQ(open_dataset(tokens("b.npy", content_of(folder / "a.npy")))->digest(), digest);
  EXPECT_EQ(open_dataset(tokens("a.bin", bytes_of({'a', 'b', 'c', '\n'}, 2)))->digest(), digest);
  EXPECT_NE(open_dataset(text("b.txt", "abd\n"))->digest(), digest);
}

TEST_F(Data, TooLittleIsRefusedWithBothNumbers) {
  expect_refused(text("a.txt", "abcde", 5), {"a.txt has 5 tokens", "--seq 5 needs 6"});
  expect_refused(text("a.txt", ""), {"0 tokens", "needs 4"});
  expect_refused(tokens("a.npy", npy_of({1, 2})), {"a.npy has 2 tokens", "needs 4"});
  expect_refused(tokens("a.bin", ""), {"0 tokens"});
  expect_refused(text("a.jsonl", "\n\n"), {"a.jsonl has 0 examples"});
  EXPECT_EQ(open_dataset(text("a.txt", "abcd"))->sequences(), 1);
}

TEST_F(Data, AnIdOutsideTheVocabularyIsRefusedWithBothNumbers) {
  Numbers ids(100'000, 399);
  ids.back() = 400;
  expect_refused(tokens("a.npy", npy_of(ids)), {"id 400 at position 99999", "vocabulary of 400"});
  expect_refused(tokens("a.npy", npy_header("|i1", "(1,)") + "\x9C"), {"id -100 "});
  expect_refused(tokens("a.npy", npy_header(">i8", "(1,)") + bytes_of({INT64_MIN}, 8, true)),
                 {"id -9223372036854775808 "});
  expect_refused(tokens("a.npy", npy_header("<i8", "(1,)") + bytes_of({(1LL << 32) + 3}, 8)),
                 {"id 4294967299 "});
  expect_refused(tokens("a.npy", npy_header("<u8", "(1,)") + bytes_of({-1}, 8)),
                 {"id 18446744073709551615 "});
  for (const char* name : {"a.txt", "a.jsonl"}) {
    DataSource source = text(name, R"({"text": "~"})");
    source.vocabulary = 126;
    expect_refused(source, {"id 126", "vocabulary of 126"});
  }
}

TEST_F(Data, SavingNeedsAFile) {
  expect_refusal([&] { save_tokens({}, folder / "a.npy"); }, {"--save-tokens", "--text"});
}

TEST_F(Data, NpyMayHoldAnyIntegerInAnyVersion) {
  for (const std::string type : {"|u1", "|i1", "<u2", ">u2", "<i2", ">i2", "<u4", ">u4", "<i4",
                                 ">i4", "<u8", ">u8", "<i8", ">i8"}) {
    const std::int32_t large = type == "|i1" ? 127 : type == "|u1" ? 255 : 399;
    const std::string ids = bytes_of({9, 9, 9, 0, large, 1, 2}, type[2] - '0', type[0] == '>');
    for (char version = 1; version <= 3; ++version) {
      const auto data = open_dataset(tokens("a.npy", npy_header(type, "(7,)", version) + ids));
      EXPECT_EQ(row_of(*data, 1, 3), (Ids{0, large, 1, 2})) << type;
    }
  }
}

TEST_F(Data, BinMayBeNanoGptsOrLlmCs) {
  const Numbers ids = {5, 399, 0, 7};
  for (const std::string& content :
       {bytes_of(ids, 2), llmc_header({20240520, 1, 4}) + bytes_of(ids, 2),
        llmc_header({20240801, 7, 4}) + bytes_of(ids, 4)}) {
    const auto data = open_dataset(tokens("train.bin", content));
    EXPECT_EQ(data->counts().tokens, 4);
    EXPECT_EQ(row_of(*data, 0, 3), (Ids{5, 399, 0, 7}));
  }
}

TEST_F(Data, AWrongTokenFileIsNamed) {
  const std::string four = bytes_of({1, 2, 3, 4}, 4);
  expect_refused(tokens("a.npy", npy_header("<f4", "(4,)") + four), {"a.npy", "<f4", "numpy.save"});
  expect_refused(tokens("a.npy", npy_header("|O", "(4,)") + four), {"|O"});
  expect_refused(tokens("a.npy", npy_header("<i4", "(2, 2)") + four), {"(2,2)", "ravel"});
  expect_refused(tokens("a.npy", npy_header("<i4", "()") + four), {"one-dimensional"});
  expect_refused(tokens("a.npy", npy_header("<i4", "(9,)") + four), {"9 tokens", "holds 4"});
  expect_refused(tokens("a.npy", npy_header("<i4", "(4,)", 4) + four), {"version 4"});
  expect_refused(tokens("a.npz", "PK\x03\x04"), {".npz"});
  expect_refused(tokens("a.bin", "version https://git-lfs."), {"Git LFS"});
  expect_refused(tokens("a.txt", "1 2 3 4\n"), {"--text"});
  expect_refused(tokens("a.bin", "\1\1\1"), {"odd number"});
  expect_refused(tokens("a.bin", bytes_of({1, 2, 3, 4, 5, 6, 7, 8, 9}, 4)), {"32-bit", "uint16"});
  expect_refused(tokens("a.bin", llmc_header({20240520, 1, 9}) + four), {"9 tokens", "holds 8"});
  expect_refused(tokens("a.bin", llmc_header({20240520, 2, 8}) + four), {"version 2"});
  expect_refused(tokens("a.bin", llmc_header({20240326, 3})), {"model"});
}

TEST_F(Data, AnNpyFileCutAnywhereIsRefused) {
  const std::string whole = npy_of({1, 2, 3, 4});
  for (std::size_t size = 0; size < whole.size(); ++size) {
    expect_refused(tokens("a.npy", whole.substr(0, size)), {"a.npy"});
  }
}

TEST_F(Data, ATokenFileIsReadPastEveryLimitOf32Bits) {
  constexpr std::int64_t first = std::int64_t{1} << 33;
  const std::string shape = "(" + std::to_string(first + 4) + ",)";
  for (const auto& [name, header] :
       {std::pair{"a.bin", std::string()}, {"a.npy", npy_header("<u2", shape)}}) {
    const std::filesystem::path path = folder.write(name, header);
    std::filesystem::resize_file(path, header.size() + 2 * first);  // A hole, which takes no room.
    std::ofstream(path, std::ios::binary | std::ios::app) << bytes_of({5, 399, 7, 400}, 2);
    const TokenFile file(path, 400);
    EXPECT_EQ(file.size(), first + 4);
    Ids ids(4);
    file.read(first - 1, ids);
    EXPECT_EQ(ids, (Ids{0, 5, 399, 7}));
    expect_refusal([&] { file.read(first, ids); }, {"id 400 at position 8589934595"});
  }
}

TEST_F(Data, ATextShorterThanASequenceCanBeSaved) {
  EXPECT_EQ(save_tokens(text("a.txt", "ab"), folder / "a.npy").tokens, 2);
  EXPECT_EQ(content_of(folder / "a.npy"), npy_of({'a', 'b'}));
}

TEST_F(Data, SavingDestroysNothing) {
  const std::string old = npy_of({1, 2, 3, 4});
  const DataSource input = tokens("old.npy", old);
  expect_refusal([&] { save_tokens(input, folder / "." / "old.npy"); }, {"its input"});
  expect_refusal([&] { save_tokens(input, folder.write("notes.npy", "notes")); }, {"not a .npy"});
  const DataSource bad = text("bad.txt", std::string(200'000, '.') + "\xFF");
  expect_refusal([&] { save_tokens(bad, input.tokens); }, {"offset 200000"});
  EXPECT_EQ(content_of(folder / "old.npy"), old);
  EXPECT_EQ(content_of(folder / "notes.npy"), "notes");
  EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(folder.path())), 3);
}

Numbers epoch_of(std::int64_t sequences, std::int64_t epoch, std::uint64_t seed = 0) {
  Numbers order;
  for (std::int64_t i = 0; i < sequences; ++i) {
    order.push_back(sequence_at(epoch * sequences + i, sequences, Order::shuffled, seed));
  }
  return order;
}

// How far counts are from equal, in standard deviations of chi-squared.
double unevenness(const Numbers& counts) {
  const auto cells = static_cast<double>(counts.size());
  const double mean = std::accumulate(counts.begin(), counts.end(), 0.0) / cells;
  double sum = 0;
  for (const std::int64_t count : counts)
    sum += std::pow(static_cast<double>(count) - mean, 2) / mean;
  return (sum - (cells - 1)) / std::sqrt(2 * (cells - 1));
}

TEST(Shuffle, EveryEpochTakesEverySequenceOnce) {
  for (const std::int64_t size : {1, 2, 3, 4, 5, 7, 16, 17, 255, 256, 257, 1000, 4099}) {
    Numbers all(size);
    std::iota(all.begin(), all.end(), 0);
    for (const std::int64_t epoch : {0, 1, 1'000'000'000}) {
      Numbers order = epoch_of(size, epoch, size);
      std::ranges::sort(order);
      EXPECT_EQ(order, all);
    }
  }
}

TEST(Shuffle, FollowsTheSeedAndTheEpochAndNeverChanges) {
  // A resumed run depends on these values.
  EXPECT_EQ(epoch_of(10, 0), (Numbers{7, 4, 8, 3, 5, 9, 6, 2, 1, 0}));
  EXPECT_NE(epoch_of(10, 1), epoch_of(10, 0));
  EXPECT_NE(epoch_of(10, 0, 1), epoch_of(10, 0));
  EXPECT_NE(epoch_of(10, 0, 1), epoch_of(10, 1));
}

TEST(Shuffle, EveryOrderOfAFewSequencesIsEquallyLikely) {
  std::int64_t orders = 1;
  for (const std::int64_t size : {2, 3, 4, 5}) {
    orders *= size;
    std::map<Numbers, std::int64_t> seen;
    for (std::int64_t epoch = 0; epoch < 3000; ++epoch) ++seen[epoch_of(size, epoch)];
    Numbers counts;
    for (const auto& [order, count] : seen) counts.push_back(count);
    EXPECT_EQ(std::ssize(counts), orders);
    EXPECT_LT(unevenness(counts), 5) << size;
  }
}

TEST(Shuffle, NeighboursGoAnywhereAtAnySize) {
  for (const std::int64_t size : Numbers{4096, 4097, 65'537, 1'000'003, (1LL << 40) + 1}) {
    Numbers pairs(64);  // By the eighth of the data that each of two neighbours comes from.
    Numbers steps(8);
    for (std::int64_t i = 0; i < 4000; i += 2) {
      const std::int64_t one = sequence_at(i, size, Order::shuffled, 7);
      const std::int64_t next = sequence_at(i + 1, size, Order::shuffled, 7);
      ++pairs[one * 8 / size * 8 + next * 8 / size];
      ++steps[(next - one + size) % size % 8];
    }
    EXPECT_LT(unevenness(pairs), 5) << size;
    EXPECT_LT(unevenness(steps), 5) << size;
  }
}

TEST(BuiltIn, FitsAnyVocabularyAndLength) {
  for (const std::int64_t vocabulary : {2, 67, 50257}) {
    for (const std::int64_t seq : {1, 2, 7, 1024}) {
      for (const auto make : {built_in_stream, built_in_examples}) {
        const auto data = make(vocabulary, seq);
        const std::int32_t lowest = make == built_in_stream ? 0 : masked_target;
        for (const std::int64_t i : Numbers{0, 1, 6, data->sequences() - 1}) {
          const Ids row = row_of(*data, i, seq);
          EXPECT_GE(row[1], 0);
          EXPECT_GE(std::ranges::min(row), lowest);
          EXPECT_LT(std::ranges::max(row), vocabulary);
          EXPECT_EQ(row, row_of(*make(vocabulary, seq), i, seq));
        }
      }
    }
  }
}

TEST(BuiltIn, TheFirstEightExamplesAreVeryUnequal) {
  const auto data = built_in_examples(256, 64);
  Numbers targets;
  for (int i = 0; i < 8; ++i) {
    targets.push_back(64 - std::ranges::count(row_of(*data, i, 64), masked_target));
  }
  EXPECT_EQ(targets, (Numbers{64, 3, 64, 48, 3, 4, 16, 3}));
}

}  // namespace
}  // namespace headroom::testing
