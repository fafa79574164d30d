#include "dataset.hpp"

#include <algorithm>
#include <numeric>

#include "common/error.hpp"
#include "common/files.hpp"
#include "common/text.hpp"

namespace gradgate::builtin {
namespace {

using Text = std::vector<int64_t>;

constexpr int64_t first_word = 2;
constexpr int64_t byte_vocabulary = first_word + 256;

/// Most tokens follow from the one before, so there is something to learn.
Text invented_text(const Options& options, int64_t id) {
  Random random(Purpose::text, {options.seed, id});
  const int64_t words = options.vocabulary - first_word;
  Text text(2 + random.below(options.sequence_length - 1));
  int64_t word = random.below(words);
  for (int64_t& token : text) {
    token = first_word + word;
    word = random.uniform() < 0.75 ? (3 * word + 1) % words : random.below(words);
  }
  return text;
}

std::vector<Text> invented_texts(const Options& options) {
  // By default ten steps cross a short last batch and enter a second epoch.
  const int64_t rows =
      options.dataset_size > 0 ? options.dataset_size : 5 * options.global_batch + (options.global_batch + 2) / 3;
  std::vector<Text> texts;
  for (int64_t id = -options.eval_size; id < rows; ++id) texts.push_back(invented_text(options, id));
  return texts;
}

/// A token is a byte, and a line that is too long continues in the next row.
std::vector<Text> file_texts(const Options& options) {
  std::vector<Text> texts;
  const auto length = static_cast<std::size_t>(options.sequence_length);
  for (const std::string& untrimmed : split(read_file(options.text_file, std::size_t{64} << 20), '\n')) {
    const std::string_view line = trim(untrimmed);
    for (std::size_t start = 0; start + 2 <= line.size(); start += length) {
      Text& text = texts.emplace_back();
      for (const char byte : line.substr(start, length)) text.push_back(first_word + static_cast<unsigned char>(byte));
    }
  }
  if (std::ssize(texts) <= options.eval_size) {
    throw InputError(options.text_file + " gives " + counted(texts.size(), "row") + ", and evaluation takes " +
                     std::to_string(options.eval_size) + ": use a longer text, or lower `eval_size`");
  }
  if (options.dataset_size > 0) texts.resize(std::min(std::ssize(texts), options.eval_size + options.dataset_size));
  return texts;
}

Row labeled_row(const Options& options, int64_t id, const Text& text) {
  Random random(Purpose::labels, {options.seed, id});
  Row row{.id = id, .inputs = text, .labels = Text(text.size(), no_label)};
  if (options.model == "causal") {
    std::copy(text.begin() + 1, text.end(), row.labels.begin());
  } else {
    const int64_t always_masked = random.below(std::ssize(text));
    for (int64_t i = 0; i < std::ssize(text); ++i) {
      if (i == always_masked || random.uniform() < 0.15) row.labels[i] = std::exchange(row.inputs[i], mask_token);
    }
  }
  if (options.loss == "weighted") row.weight = 0.25 * static_cast<double>(1 + random.below(8));
  return row;
}

}  // namespace

Dataset::Dataset(const Options& options)
    : vocabulary_(options.text_file.empty() ? options.vocabulary : byte_vocabulary),
      global_batch_(options.global_batch),
      unlabeled_step_(options.unlabeled_step) {
  int64_t id = 0;
  for (const Text& text : options.text_file.empty() ? invented_texts(options) : file_texts(options)) {
    (id < options.eval_size ? evaluation_ : training_).push_back(labeled_row(options, id, text));
    ++id;
  }
}

std::vector<int64_t> Dataset::shuffled(int64_t seed, int64_t epoch) const {
  std::vector<int64_t> order(training_.size());
  std::iota(order.begin(), order.end(), 0);
  Random random(Purpose::order, {seed, epoch});
  for (int64_t i = size() - 1; i > 0; --i) std::swap(order[i], order[random.below(i + 1)]);
  return order;
}

std::vector<Row> Dataset::batch(const std::vector<int64_t>& order, int64_t position, int64_t step) const {
  std::vector<Row> rows;
  for (int64_t i = position; i < std::min(position + global_batch_, size()); ++i) rows.push_back(training_[order[i]]);
  if (step == unlabeled_step_) {
    // However the batch is split, its first micro-batch then has no label.
    for (std::size_t i = 0; i < rows.size() / 2; ++i) std::ranges::fill(rows[i].labels, no_label);
  }
  return rows;
}

}  // namespace gradgate::builtin
