#include "logs/pattern.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "common/error.hpp"
#include "common/text.hpp"
#include "logs/log_limits.hpp"
#include "logs/readers.hpp"
#include "model/vocabulary.hpp"

namespace gradgate::logs {

LinePattern compile_pattern(const std::string& text) {
  const auto refuse = [&](std::string_view problem) {
    return InputError(fmt::format("the log pattern `{}` {}", excerpt(text), problem));
  };
  if (text.size() > limit::pattern_bytes)
    throw refuse(fmt::format("is over the limit of {} bytes", limit::pattern_bytes));
  LinePattern pattern;
  std::string perl;
  for (std::string_view rest = text; !rest.empty();) {
    const std::size_t opener = rest.starts_with("(?P<") ? 4 : rest.starts_with("(?<") ? 3 : 0;
    std::size_t taken = rest[0] == '\\' ? 2 : 1;
    if (opener > 0 && rest.size() > opener && rest[opener] != '=' && rest[opener] != '!') {
      pattern.groups.emplace_back(rest.substr(opener, rest.find('>') - opener));
      perl += "(?<";
      taken = opener;
    } else {
      perl += rest.substr(0, taken);
    }
    rest.remove_prefix(std::min(taken, rest.size()));
  }
  try {
    pattern.expression.assign(perl);
  } catch (const std::runtime_error& error) {
    throw refuse(fmt::format("is not a regular expression: {}", error.what()));
  }
  if (std::ranges::all_of(pattern.groups, [](const std::string& name) { return name == "step"; })) {
    throw refuse(R"(names no metric; write named groups, as in `step (?P<step>\d+) loss (?P<loss>\S+)`)");
  }
  return pattern;
}

Log read_matching_lines(TextSource& source, const LogOptions& options) {
  const LinePattern pattern = compile_pattern(options.pattern);
  Collector collector(options, source.name(), source.lenient());
  collector.log.format = "console";
  collector.least_decimals = 1;
  std::string scratch;
  std::vector<Field> fields;
  boost::cmatch match;
  std::size_t long_lines = 0;
  while (const auto raw = source.next_line()) {
    const auto line = without_escapes(*raw, scratch);
    long_lines += line.size() > limit::matched_line_bytes ? 1 : 0;
    if (line.empty() || line.size() > limit::matched_line_bytes) continue;
    try {
      if (!boost::regex_search(line.data(), line.data() + line.size(), match, pattern.expression)) continue;
    } catch (const std::exception&) {
      source.fail("the log pattern backtracks too much on this line; remove nested repeats such as `(a+)+`");
    }
    fields.clear();
    bool cut = false;
    for (const auto& name : pattern.groups) {
      const auto& group = match[name.c_str()];
      if (!group.matched) continue;
      Column& column = collector.column(name);
      auto text = trim({group.first, group.second});
      if (text.ends_with(',') || text.ends_with(';')) text.remove_suffix(1);
      auto number = parse_number(text);
      if (!number) number = column.whole() ? parse_grouped_number(text) : parse_comma_number(text);
      const bool ends_file = !source.line_ended() && group.second == line.data() + line.size();
      if (number) fields.push_back({&column, *number});
      cut = cut || (ends_file && (!number || collector.ends_cut_off(fields.back(), source)));
      if (!number && !cut && column.matters() && !means_absent(text)) {
        source.fail(fmt::format("the pattern's group `{}` matched `{}`, which is not a number", name, excerpt(text)));
      }
    }
    if (cut) collector.cut_off(fmt::format("line {}", source.line()));
    if (!cut) collector.add_row(fields, source);
  }
  if (long_lines > 0) {
    collector.log.notes.push_back(fmt::format("the pattern was not tried on {} of more than {} bytes",
                                              counted(long_lines, "line"), limit::matched_line_bytes));
  }
  Log log = collector.finish();
  if (log.series.empty())
    log.warnings.push_back(fmt::format("the pattern `{}` found no metric", excerpt(options.pattern)));
  return log;
}

}  // namespace gradgate::logs
