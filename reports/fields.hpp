#pragma once

#include <tuple>
#include <type_traits>

#include "model/report.hpp"

/// Each part of a report as a list of named members. Writing, reading and masking all walk this one list.
namespace gradgate::fields {

enum class Kind : std::uint8_t {
  text,      ///< May hold what a user or a subject wrote.
  word,      ///< One of the gate's own words, which masking must leave alone.
  required,  ///< Such a word, without which a file is refused.
};

template <typename Owner, typename Member>
struct Field {
  const char* name;
  Member Owner::* member;
  Kind kind = Kind::text;
};

template <typename Owner, typename Member>
Field(const char*, Member Owner::*, Kind = Kind::text) -> Field<Owner, Member>;

template <typename T>
inline constexpr auto of = nullptr;

template <>
inline constexpr auto of<TensorReport> = std::tuple{
    Field{"name", &TensorReport::name},
    Field{"max_relative_error", &TensorReport::max_relative_error},
    Field{"threshold_used", &TensorReport::threshold_used},
};

template <>
inline constexpr auto of<MetricReport> = std::tuple{
    Field{"status", &MetricReport::status, Kind::word},
    Field{"max_relative_error", &MetricReport::max_relative_error},
    Field{"threshold", &MetricReport::threshold},
    Field{"threshold_source", &MetricReport::threshold_source, Kind::word},
    Field{"threshold_term", &MetricReport::threshold_term, Kind::word},
    Field{"threshold_used", &MetricReport::threshold_used},
    Field{"steps_compared", &MetricReport::steps_compared},
    Field{"first_bad_step", &MetricReport::first_bad_step},
    Field{"worst_tensor", &MetricReport::worst_tensor},
    Field{"steps", &MetricReport::steps},
    Field{"reference", &MetricReport::reference},
    Field{"candidate", &MetricReport::candidate},
    Field{"errors", &MetricReport::errors},
    Field{"thresholds", &MetricReport::thresholds},
    Field{"threshold_terms", &MetricReport::threshold_terms, Kind::word},
    Field{"tensors_compared", &MetricReport::tensors_compared},
    Field{"tensors", &MetricReport::tensors},
};

template <>
inline constexpr auto of<Divergence> = std::tuple{
    Field{"step", &Divergence::step},
    Field{"metric", &Divergence::metric, Kind::word},
    Field{"tensor", &Divergence::tensor},
    Field{"ratio", &Divergence::ratio},
};

template <>
inline constexpr auto of<CollectiveReport> = std::tuple{
    Field{"number", &CollectiveReport::number}, Field{"kind", &CollectiveReport::kind},
    Field{"shape", &CollectiveReport::shape},   Field{"dtype", &CollectiveReport::dtype},
    Field{"device", &CollectiveReport::device}, Field{"source", &CollectiveReport::source},
};

template <>
inline constexpr auto of<RankReport> = std::tuple{
    Field{"rank", &RankReport::rank},           Field{"ending", &RankReport::ending},
    Field{"last_step", &RankReport::last_step}, Field{"last_collective", &RankReport::last_collective},
    Field{"stack", &RankReport::stack},         Field{"log", &RankReport::log},
    Field{"log_tail", &RankReport::log_tail},   Field{"bytes", &RankReport::bytes},
};

template <>
inline constexpr auto of<Confirmation> = std::tuple{
    Field{"first_verdict", &Confirmation::first_verdict},
    Field{"first_divergence", &Confirmation::first_divergence},
    Field{"first_threshold_used", &Confirmation::first_threshold_used},
    Field{"second_verdict", &Confirmation::second_verdict},
    Field{"second_threshold_used", &Confirmation::second_threshold_used},
};

template <>
inline constexpr auto of<Diagnosis> = std::tuple{
    Field{"pattern", &Diagnosis::pattern}, Field{"clues", &Diagnosis::clues},
    Field{"step", &Diagnosis::step},       Field{"metric", &Diagnosis::metric, Kind::word},
    Field{"ratio", &Diagnosis::ratio},     Field{"ratio_names", &Diagnosis::ratio_names, Kind::word},
    Field{"tensors", &Diagnosis::tensors}, Field{"tensors_in_all", &Diagnosis::tensors_in_all},
    Field{"rank", &Diagnosis::rank},       Field{"at_resume", &Diagnosis::at_resume},
    Field{"subject", &Diagnosis::subject}, Field{"figures", &Diagnosis::figures},
    Field{"words", &Diagnosis::words},     Field{"ruled_out", &Diagnosis::ruled_out},
};

template <>
inline constexpr auto of<LookReport> = std::tuple{
    Field{"kind", &LookReport::kind},
    Field{"pins", &LookReport::pins},
    Field{"verdict", &LookReport::verdict},
    Field{"decisive", &LookReport::decisive},
};

template <>
inline constexpr auto of<DeviceCall> = std::tuple{
    Field{"name", &DeviceCall::name},
    Field{"source", &DeviceCall::source},
};

template <>
inline constexpr auto of<Coverage> = std::tuple{
    Field{"gradient_error", &Coverage::gradient_error},
    Field{"scale_error", &Coverage::scale_error},
    Field{"left_out", &Coverage::left_out},
    Field{"followed", &Coverage::followed, Kind::word},
    Field{"placement", &Coverage::placement, Kind::word},
    Field{"replaced", &Coverage::replaced},
};

template <>
inline constexpr auto of<MicroBatchWeight> = std::tuple{
    Field{"rank", &MicroBatchWeight::rank},
    Field{"pass", &MicroBatchWeight::pass},
    Field{"weight", &MicroBatchWeight::weight},
    Field{"share", &MicroBatchWeight::share},
};

template <>
inline constexpr auto of<Weighing> = std::tuple{
    Field{"form", &Weighing::form},
    Field{"unit", &Weighing::unit},
    Field{"one_term", &Weighing::one_term},
    Field{"micro_batches", &Weighing::micro_batches},
};

template <>
inline constexpr auto of<ModuleReport> = std::tuple{
    Field{"name", &ModuleReport::name},       Field{"class", &ModuleReport::class_name},
    Field{"source", &ModuleReport::source},   Field{"depth", &ModuleReport::depth},
    Field{"forward", &ModuleReport::forward}, Field{"backward", &ModuleReport::backward},
};

template <>
inline constexpr auto of<Location> = std::tuple{
    Field{"seen", &Location::seen},         Field{"module", &Location::module},   Field{"part", &Location::part},
    Field{"argument", &Location::argument}, Field{"line", &Location::line},       Field{"error", &Location::error},
    Field{"allowed", &Location::allowed},   Field{"modules", &Location::modules},
};

template <>
inline constexpr auto of<CodeLine> =
    std::tuple{Field{"file", &CodeLine::file}, Field{"line", &CodeLine::line}, Field{"text", &CodeLine::text}};

template <>
inline constexpr auto of<Source> = std::tuple{
    Field{"seen", &Source::seen},           Field{"certain", &Source::certain},
    Field{"file", &Source::file},           Field{"line", &Source::line},
    Field{"text", &Source::text},           Field{"first_line", &Source::first_line},
    Field{"around", &Source::around},       Field{"library", &Source::library},
    Field{"reference", &Source::reference}, Field{"operation", &Source::operation},
    Field{"rank", &Source::rank},
};

template <>
inline constexpr auto of<CauseReport> = std::tuple{
    Field{"step", &CauseReport::step},         Field{"error", &CauseReport::error},
    Field{"weighing", &CauseReport::weighing}, Field{"location", &CauseReport::location},
    Field{"coupling", &CauseReport::coupling}, Field{"gather", &CauseReport::gather},
    Field{"source", &CauseReport::source},
};

template <>
inline constexpr auto of<CellReport> = std::tuple{
    Field{"id", &CellReport::id},
    Field{"scenario", &CellReport::scenario},
    Field{"params", &CellReport::params},
    Field{"reference_params", &CellReport::reference_params},
    Field{"verdict", &CellReport::verdict, Kind::required},
    Field{"expected", &CellReport::expected},
    Field{"expected_why", &CellReport::expected_why},
    Field{"as_expected", &CellReport::as_expected},
    Field{"split", &CellReport::split},
    Field{"seconds", &CellReport::seconds},
    Field{"first_divergence", &CellReport::first_divergence},
    Field{"pattern", &CellReport::pattern, Kind::word},
    Field{"explanation", &CellReport::explanation},
    Field{"diagnosis", &CellReport::diagnosis},
    Field{"looks", &CellReport::looks},
    Field{"cause", &CellReport::cause},
    Field{"coverage", &CellReport::coverage},
    Field{"warnings", &CellReport::warnings},
    Field{"notes", &CellReport::notes},
    Field{"confirmation", &CellReport::confirmation},
    Field{"baseline", &CellReport::baseline, Kind::word},
    Field{"command", &CellReport::command},
    Field{"reference_command", &CellReport::reference_command},
    Field{"reference_name", &CellReport::reference_name},
    Field{"candidate_name", &CellReport::candidate_name},
    Field{"repro", &CellReport::repro},
    Field{"metrics", &CellReport::metrics},
    Field{"ranks", &CellReport::ranks},
};

template <>
inline constexpr auto of<Finding> = std::tuple{
    Field{"scenario", &Finding::scenario},
    Field{"verdict", &Finding::verdict},
    Field{"expected", &Finding::expected},
    Field{"pattern", &Finding::pattern, Kind::word},
    Field{"explanation", &Finding::explanation},
    Field{"condition", &Finding::condition},
    Field{"cells", &Finding::cells},
    Field{"diagnosis", &Finding::diagnosis},
};

template <>
inline constexpr auto of<ScenarioReport> = std::tuple{
    Field{"name", &ScenarioReport::name}, Field{"path", &ScenarioReport::path},   Field{"text", &ScenarioReport::text},
    Field{"axes", &ScenarioReport::axes}, Field{"cells", &ScenarioReport::cells},
};

template <>
inline constexpr auto of<GridShard> = std::tuple{Field{"index", &GridShard::index}, Field{"count", &GridShard::count}};

/// Without `cells`, which are written and read one at a time.
template <>
inline constexpr auto of<Report> = std::tuple{
    Field{"verdict", &Report::verdict, Kind::required},
    Field{"complete", &Report::complete},
    Field{"seconds", &Report::seconds},
    Field{"environment", &Report::environment},
    Field{"strict", &Report::strict},
    Field{"set", &Report::set},
    Field{"thresholds", &Report::thresholds},
    Field{"keys", &Report::keys},
    Field{"plan", &Report::plan, Kind::word},
    Field{"shard", &Report::shard},
    Field{"warnings", &Report::warnings},
    Field{"findings", &Report::findings},
    Field{"scenarios", &Report::scenarios},
};

template <typename T>
concept Record = !std::is_null_pointer_v<std::remove_const_t<decltype(of<T>)>>;
template <typename T>
concept Optional = std::is_same_v<T, std::optional<typename T::value_type>>;
template <typename T>
concept List = std::is_same_v<T, std::vector<typename T::value_type>>;
template <typename T>
concept Map = std::is_same_v<T, std::map<std::string, typename T::mapped_type>>;

/// Calls `visit(name, member, kind)` for each member of `record`.
template <typename T, typename Visit>
void each(T& record, const Visit& visit) {
  std::apply([&](const auto&... field) { (visit(field.name, record.*field.member, field.kind), ...); },
             of<std::remove_const_t<T>>);
}

}  // namespace gradgate::fields
