#include <algorithm>
#include <cmath>

#include "judge/checks/checks.hpp"
#include "judge/evidence/epoch.hpp"
#include "judge/evidence/tally.hpp"
#include "judge/roundoff/calibration.hpp"

namespace gradgate {
namespace {

std::int64_t repeats_in(const Epoch::Counts& counts) {
  std::int64_t repeats = 0;
  for (const auto& [key, count] : counts) repeats += count - 1;
  return repeats;
}

std::int64_t only_in(const Epoch::Counts& counts, const Epoch::Counts& other) {
  return std::ranges::count_if(counts, [&](const auto& entry) { return !other.contains(entry.first); });
}

Diagnosis data_fault(std::vector<Clue> clues, std::map<std::string, double> figures) {
  const std::string subject(name_of(clues.front()));
  return {.pattern = Pattern::data, .clues = std::move(clues), .subject = subject, .figures = std::move(figures)};
}

/// How the candidate's epoch differs from the reference's, beyond its order and a sampler's padding.
class EpochFaults {
 public:
  EpochFaults(const Evidence& evidence, Epoch::Fact fact)
      : due(evidence.reference().trace, fact),
        own(evidence.candidate->trace, fact),
        is_evaluation_(fact == &Facts::evaluation_census) {
    if (!is_known()) return;
    keys_ = due.counts(&Census::keys);
    if (evidence.calibration == nullptr || fact == &Facts::table) return;
    const auto& again = is_evaluation_ ? evidence.calibration->evaluation_census : evidence.calibration->census;
    const Census& first = *due.shares.front();
    const auto is_new = [&](std::int64_t key) { return !keys_.contains(key); };
    follows_chance_ = again && (again->dataset != first.dataset || (first.dataset.empty() && due.is_read_whole() &&
                                                                    std::ranges::any_of(again->keys, is_new)));
  }

  [[nodiscard]] bool is_known() const { return !due.shares.empty() && !own.shares.empty(); }

  [[nodiscard]] std::optional<Diagnosis> first() const {
    if (auto fault = other_labels()) return fault;
    if (auto fault = is_evaluation_ ? std::nullopt : read_twice()) return fault;
    if (auto fault = other_members()) return fault;
    if (auto fault = other_length()) return fault;
    return is_evaluation_ ? std::nullopt : other_weighting();
  }

  /// Whether a rank has samples of its own invention, which no two layouts can have in common.
  [[nodiscard]] bool is_made_up() const {
    if (own.indexes_like(due)) return false;
    if (follows_chance_) return true;
    const auto labels = due.counts(&Census::labels);
    const bool labels_agree = labels.size() > 1 && own.counts(&Census::labels) == labels;
    return due.is_read_whole() && std::ranges::any_of(own.shares, [&](const Census* share) {
             return std::ranges::none_of(share->keys, [&](std::int64_t key) { return keys_.contains(key); }) &&
                    (!labels_agree || share->seed != due.shares.front()->seed);
           });
  }

  /// The rows of a table may be those of a replay buffer, so a few that differ say nothing.
  [[nodiscard]] std::optional<Diagnosis> in_a_table() const {
    auto fault = is_known() ? other_labels() : std::nullopt;
    const bool is_telling =
        fault && fault->figures["wrong"] >=
                     std::max<double>(tuned::least_drawn_again, tuned::least_shared_rows * fault->figures["common"]);
    return is_telling ? fault : std::nullopt;
  }

  Epoch due;
  Epoch own;

 private:
  /// Where the reference drops its last batch, each run loses other samples by chance.
  [[nodiscard]] std::int64_t may_miss() const {
    return own.most_dropped() + due.most_padded() + (due.drops_last ? std::max(due.batch, own.batch) : 0);
  }
  [[nodiscard]] std::int64_t may_add() const { return due.most_dropped() + (due.drops_last ? due.batch : 0); }

  [[nodiscard]] bool draws_with_replacement() const {
    const Census& first = *due.shares.front();
    return first.dataset.empty() ? !due.is_finished && repeats_in(keys_) > 0
                                 : repeats_in(due.counts(&Census::indices)) > due.most_padded();
  }

  [[nodiscard]] std::optional<Diagnosis> other_labels() const {
    std::map<std::int64_t, std::set<std::int64_t>> labels;
    for (const Census* share : due.shares) {
      for (std::size_t i = 0; i < std::min(share->keys.size(), share->labels.size()); ++i)
        labels[share->keys[i]].insert(share->labels[i]);
    }
    double common = 0;
    double wrong = 0;
    for (const Census* share : own.shares) {
      for (std::size_t i = 0; i < std::min(share->keys.size(), share->labels.size()); ++i) {
        const auto known = labels.find(share->keys[i]);
        if (known == labels.end()) continue;
        ++common;
        wrong += known->second.contains(share->labels[i]) ? 0 : 1;
      }
    }
    // Equal inputs may have several labels, of which only a whole reading knows all.
    if (wrong == 0 || follows_chance_ || (!due.is_read_whole() && std::ssize(labels) < due.read) ||
        (wrong <= static_cast<double>(may_add()) && std::ssize(labels) < due.read))
      return std::nullopt;
    return data_fault({Clue::other_labels}, {{"wrong", wrong}, {"common", common}});
  }

  [[nodiscard]] std::optional<Diagnosis> read_twice() const {
    if (draws_with_replacement()) return std::nullopt;
    const bool by_index = own.indexes_like(due);
    const Census& first = *due.shares.front();
    // Ranks that each draw a few samples of many may meet by chance.
    if (due.is_finished && due.drawn + may_miss() < first.size) return std::nullopt;
    const auto list = by_index ? &Census::indices : &Census::keys;
    // An endless stream comes round again, so each share is read only as far as the reference was.
    const bool is_open = !due.is_finished || !own.is_finished;
    const auto counts = own.counts(list, is_open ? static_cast<std::size_t>(due.read) / own.shares.size() : SIZE_MAX);
    const std::int64_t twice = repeats_in(counts);
    const std::int64_t due_twice = repeats_in(due.counts(list));
    if (!by_index && due_twice > 0 && !(due.is_read_whole() && own.is_read_whole())) return std::nullopt;
    const auto all = static_cast<double>(twice + std::ssize(counts));
    if (twice <= due_twice + own.most_padded() + (due_twice > 0 ? may_add() : 0) ||
        (is_open && static_cast<double>(twice) < tuned::stream_overlap * all))
      return std::nullopt;
    const auto& keys = own.shares.front()->*list;
    const bool within_a_rank = std::set(keys.begin(), keys.end()).size() + own.most_padded() + due_twice < keys.size();
    std::vector clues{Clue::epoch_reads_twice};
    if (!within_a_rank && own.shares.size() > 1) clues.push_back(Clue::shards_overlap);
    if (within_a_rank && own.shares.front()->workers > 1 && first.dataset.empty())
      clues.push_back(Clue::workers_overlap);
    return data_fault(std::move(clues), {{"twice", twice}, {"all", all}});
  }

  [[nodiscard]] std::optional<Diagnosis> other_members() const {
    const bool by_index = own.indexes_like(due);
    const bool covers = due.drawn + may_miss() >= due.shares.front()->size;
    if (draws_with_replacement() || !covers || is_made_up()) return std::nullopt;
    if (!by_index && !(due.is_read_whole() && own.is_read_whole())) return other_inputs();
    const auto list = by_index ? &Census::indices : &Census::keys;
    const auto ours = due.counts(list);
    const auto theirs = own.counts(list);
    const auto missed = only_in(ours, theirs);
    const auto added = only_in(theirs, ours);
    const std::map<std::string, double> figures{{"missed", missed}, {"added", added}, {"all", ours.size()}};
    if (missed > may_miss() && added > may_add()) return data_fault({Clue::other_inputs}, figures);
    if (missed > may_miss())
      return data_fault({Clue::epoch_misses, by_index ? Clue::look_at_sampler : Clue::look_at_shards}, figures);
    if (added > may_add() && !is_evaluation_) return data_fault({Clue::epoch_adds}, figures);
    return std::nullopt;
  }

  /// A part of the candidate's samples is enough, if all of the reference's are known.
  [[nodiscard]] std::optional<Diagnosis> other_inputs() const {
    const auto added = only_in(own.counts(&Census::keys), keys_);
    if (!due.is_read_whole() || added <= may_add() || is_evaluation_) return std::nullopt;
    return data_fault({Clue::epoch_adds}, {{"added", added}});
  }

  [[nodiscard]] std::optional<Diagnosis> other_length() const {
    if (!due.is_finished || !own.is_finished) return std::nullopt;
    const std::int64_t more = own.drawn - due.drawn;
    if (due.drops_last && !own.drops_last && more > 0 && own.batch > 0 && own.drawn % own.batch != 0 && !is_evaluation_)
      return data_fault({Clue::keeps_last_batch}, {});
    // Ranks that draw with replacement, or invent their samples, may each make an epoch of the whole length.
    const bool may_be_longer =
        is_evaluation_ || draws_with_replacement() || is_made_up() || due.drawn + may_miss() < due.shares.front()->size;
    const bool each_whole = may_be_longer && own.drawn == due.drawn * std::ssize(own.shares);
    if (-more <= may_miss() && (more <= may_add() + own.most_padded() || each_whole || is_evaluation_))
      return std::nullopt;
    return data_fault({Clue::epoch_length, own.indexes_like(due) ? Clue::look_at_sampler : Clue::look_at_shards},
                      {{"own", own.drawn}, {"due", due.drawn}});
  }

  /// A sampler that weighs its samples must do so in every layout.
  [[nodiscard]] std::optional<Diagnosis> other_weighting() const {
    if (!draws_with_replacement() || !own.indexes_like(due)) return std::nullopt;
    const auto counts = due.counts(&Census::indices);
    const auto twice = repeats_in(counts);
    const auto all = static_cast<double>(twice + std::ssize(counts));
    if (repeats_in(own.counts(&Census::indices)) <= own.most_padded() &&
        twice >= own.most_padded() + (2 * tuned::least_drawn_again) &&
        static_cast<double>(twice) > tuned::with_replacement * all)
      return data_fault({Clue::no_replacement}, {{"twice", twice}, {"all", all}});
    const auto ours = due.counts(&Census::labels);
    auto theirs = own.counts(&Census::labels);
    if (ours.size() > tuned::most_classes || !due.is_read_whole() || !own.is_read_whole()) return std::nullopt;
    const double sigma = std::sqrt((1 / static_cast<double>(due.read)) + (1 / static_cast<double>(own.read))) / 2;
    for (const auto& [label, count] : ours) {
      const double share = static_cast<double>(count) / static_cast<double>(due.read);
      const double other = static_cast<double>(theirs[label]) / static_cast<double>(own.read);
      if (std::abs(other - share) > std::max(tuned::other_label_share, tuned::label_sigmas * sigma))
        return data_fault({Clue::other_label_shares}, {{"own", 100 * other}, {"due", 100 * share}});
    }
    return std::nullopt;
  }

  bool is_evaluation_;
  bool follows_chance_ = false;  ///< A second run of the reference has other samples.
  Epoch::Counts keys_;
};

std::optional<Diagnosis> other_collation(const Trace& candidate) {
  for (const RankTrace& rank : candidate.ranks) {
    const auto& other = rank.facts.other_collation;
    if (!other) continue;
    Diagnosis fault = data_fault({Clue::other_collation}, {});
    fault.rank = rank.rank;
    fault.words = {{"part", other->what}, {"place", other->place}};
    return fault;
  }
  return std::nullopt;
}

/// What the loop takes from a tensor by its batch's position belongs to a row as a label does.
std::optional<Diagnosis> other_lookups(const CheckInput& in) {
  std::map<std::int64_t, std::int64_t> due;
  Diagnosis fault = data_fault({Clue::other_lookups}, {{"wrong", 0}, {"common", 0}});
  for (const auto& [run, side] : in.evidence.sides()) {
    for (const RankTrace& rank : run->trace.ranks) {
      const auto& found = rank.facts.lookups;
      for (std::size_t i = 0; found && i < std::min(found->indices.size(), found->values.size()); ++i) {
        const auto [index, value] = std::pair(found->indices[i], found->values[i]);
        if (side == Side::reference && due.try_emplace(index, value).first->second != value) return std::nullopt;
        if (side == Side::reference || !due.contains(index)) continue;
        fault.words["place"] = found->place;
        ++fault.figures["common"];
        fault.figures["wrong"] += due.at(index) == value ? 0 : 1;
      }
    }
  }
  return fault.figures["wrong"] > 0 ? std::optional(fault) : std::nullopt;
}

}  // namespace

/// Over an epoch, both runs must read the same samples with the same labels, equally often.
Observations check_data(const CheckInput& in, const Observations& /*earlier*/) {
  if (in.criteria.is_off(metric::data) || in.criteria.is_off(metric::samples) || !in.criteria.split) return {};
  Observations found;
  std::size_t compared = 0;
  const auto prove = [&](Diagnosis fault, bool is_training) {
    fault.step = is_training ? 1 : in.candidate.last_step();
    fault.metric = metric::data;
    fault.words["epoch"] = is_training ? "an epoch" : "an evaluation";
    found.proofs.push_back(std::move(fault));
  };
  for (auto fault : {other_collation(in.candidate), EpochFaults(in.evidence, &Facts::table).in_a_table()}) {
    if (fault) prove(*std::move(fault), true);
  }
  for (const Epoch::Fact fact : {&Facts::census, &Facts::evaluation_census}) {
    const EpochFaults epochs(in.evidence, fact);
    const bool is_training = fact == &Facts::census;
    if (!epochs.is_known()) {
      if (is_training && in.evidence.pinned(Pin::samples))
        found.leave_out(Topic::no_census, !in.candidate.starts.empty());
      continue;
    }
    compared += static_cast<std::size_t>(epochs.due.drawn);
    auto fault = epochs.first();
    const bool by_index = epochs.own.indexes_like(epochs.due);
    if (!fault && is_training && by_index) fault = other_lookups(in);
    if (fault) {
      prove(*std::move(fault), is_training);
      break;
    }
    if (epochs.is_made_up()) {
      found.leave_out(Topic::data_made_up, is_training);
    } else if (!epochs.own.is_read_whole() || !epochs.due.is_read_whole()) {
      const Epoch& less = epochs.own.read < epochs.due.read ? epochs.own : epochs.due;
      found.leave_out(Topic::partly_read, is_training, less.read, less.is_finished ? less.drawn : 0,
                      by_index && less.shares.front()->stride == 1);
    }
  }
  if (compared == 0) return found;
  const bool is_wrong = !found.proofs.empty();
  MetricReport& report = found.metrics[metric::data] =
      count_report(is_wrong ? found.proofs.front().step : 1, compared, is_wrong ? compared : 0);
  report.tensors_compared = 0;
  return found;
}

}  // namespace gradgate
