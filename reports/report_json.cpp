#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "common/error.hpp"
#include "reports/fields.hpp"
#include "reports/outputs.hpp"

namespace gradgate {
namespace {

void write_string(std::string& out, std::string_view text) {
  const auto plain = [](char letter) { return letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\'; };
  if (std::ranges::all_of(text, plain)) {
    out.append(1, '"').append(text).append(1, '"');
  } else {
    out += dump_json(std::string(text));
  }
}

/// The shortest digits that read back as the same number.
template <typename Number>
void write_number(std::string& out, Number value) {
  std::array<char, 32> digits{};
  out.append(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
}

/// Writes text with no tree in between: an interrupted run has two seconds for a million numbers.
template <typename T>
void encode(std::string& out, const T& value) {
  const auto separate = [&] { out += out.back() == '[' || out.back() == '{' ? "" : ","; };
  const auto member = [&](std::string_view name, const auto& item, fields::Kind = {}) {
    separate();
    write_string(out, name);
    out += ':';
    encode(out, item);
  };
  if constexpr (std::is_same_v<T, double>) {
    if (std::isfinite(value)) return write_number(out, value);
    out += dump_json(number_to_json(value));
  } else if constexpr (std::is_same_v<T, bool>) {
    out += value ? "true" : "false";
  } else if constexpr (std::is_integral_v<T>) {
    write_number(out, value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    write_string(out, value);
  } else if constexpr (NamedEnum<T>) {
    write_string(out, name_of(value));
  } else if constexpr (std::is_same_v<T, Json>) {
    out += dump_json(value);
  } else if constexpr (fields::Optional<T>) {
    if (value) return encode(out, *value);
    out += "null";
  } else if constexpr (fields::List<T>) {
    if (std::is_same_v<T, std::vector<Verdict>> && value.size() == 1) return encode(out, value.front());
    out += '[';
    for (const auto& item : value) {
      separate();
      encode(out, item);
    }
    out += ']';
  } else {
    out += '{';
    if constexpr (fields::Map<T>) {
      for (const auto& [name, item] : value) member(name, item);
    } else {
      fields::each(value, member);
    }
    out += '}';
  }
}

/// Runs `read`, and puts `place` in front of what it throws.
void at_place(std::string_view place, const std::function<void()>& read) {
  try {
    read();
  } catch (const std::exception& error) {
    std::string_view message = error.what();
    if (message.starts_with("[json.")) message.remove_prefix(message.find("] ") + 2);
    throw InputError(fmt::format("{}: {}", place, message));
  }
}

void require_type(bool right, const char* type, const Json& json) {
  if (!right) throw InputError(fmt::format("must be {}, but is {}", type, json.type_name()));
}

template <typename T>
void decode(const Json& json, T& value) {
  if constexpr (std::is_same_v<T, double>) {
    value = number_from_json(json);
  } else if constexpr (std::is_same_v<T, Pattern>) {
    value = parse_enum<T>(json.get<std::string>()).value_or(Pattern::unknown);  // A later release may have more.
  } else if constexpr (std::is_same_v<T, Clue> || std::is_same_v<T, Look::Kind>) {
    value = parse_enum<T>(json.get<std::string>()).value_or(T{});
  } else if constexpr (NamedEnum<T>) {
    const auto known = parse_enum<T>(json.get<std::string>());
    const char* kind = std::is_same_v<T, Verdict> ? "a verdict" : "one of its words";
    if (!known) throw InputError(fmt::format("{} is not {}", dump_json(json), kind));
    value = *known;
  } else if constexpr (std::is_same_v<T, Json>) {
    require_type(json.is_object(), "an object", json);
    value = json;
  } else if constexpr (fields::Optional<T>) {
    if (!json.is_null()) decode(json, value.emplace());
  } else if constexpr (fields::List<T>) {
    require_type(json.is_array() || (std::is_same_v<T, std::vector<Verdict>> && json.is_string()), "a list", json);
    value.clear();
    value.reserve(json.size());
    for (const auto& item : json) decode(item, value.emplace_back());
  } else if constexpr (fields::Map<T>) {
    require_type(json.is_object(), "an object", json);
    for (const auto& entry : json.items()) at_place(entry.key(), [&] { decode(entry.value(), value[entry.key()]); });
  } else if constexpr (fields::Record<T>) {
    require_type(json.is_object(), "an object", json);
    fields::each(value, [&](const char* name, auto& member, fields::Kind kind) {
      const auto found = json.find(name);
      if (found != json.end()) return at_place(name, [&] { decode(*found, member); });
      if (kind == fields::Kind::required) throw InputError(fmt::format("`{}` is missing", name));
    });
  } else {
    json.get_to(value);
  }
}

void check_version(const Json& json) {
  if (!json.is_object() || !json.contains("schema_version")) {
    throw InputError("it has no `schema_version`; name the report.json that `gradgate run` wrote, or its folder");
  }
  if (json["schema_version"] != report_schema_version) {
    throw InputError(fmt::format("its schema_version is {}, and gradgate {} reads {}; use the version that wrote it",
                                 dump_json(json["schema_version"]), GRADGATE_VERSION, report_schema_version));
  }
}

/// Turns each cell into its struct as soon as it is parsed: a tree of all of them takes several times the memory.
Report parse_report(const std::string& text) {
  constexpr int deepest = 32;  // Copying and writing a value recurse.
  Report report;
  bool in_cells = false;
  std::optional<std::string> bad_cell;  // Held back, since another version explains it better.
  const Json json = Json::parse(text, [&](int depth, Json::parse_event_t event, Json& parsed) {
    if (depth > deepest) throw InputError("it is nested more deeply than any report");
    if (depth == 1 && event == Json::parse_event_t::key) in_cells = parsed == "cells";
    if (!in_cells || depth != 2 || event != Json::parse_event_t::object_end) return true;
    try {
      if (!bad_cell) report.cells.push_back(cell_from_json(parsed));
    } catch (const InputError& error) {
      bad_cell = fmt::format("cell {}: {}", report.cells.size() + 1, error.what());
    }
    return false;
  });
  check_version(json);
  if (bad_cell) throw InputError(*bad_cell);
  if (!json.contains("cells") || json["cells"] != Json::array()) throw InputError("`cells` must be a list of objects");
  decode(json, report);
  return report;
}

}  // namespace

std::string cell_json(const CellReport& cell) {
  std::string text;
  encode(text, cell);
  return text;
}

Json to_json(const CellReport& cell) { return Json::parse(cell_json(cell)); }

CellReport cell_from_json(const Json& json) {
  CellReport cell;
  decode(json, cell);
  if (cell.id.empty()) throw InputError("`id` is missing");
  return cell;
}

std::string report_json(const Report& report) {
  std::string text = fmt::format("{{\n \"schema_version\": {}", report_schema_version);
  fields::each(report, [&](const char* name, const auto& value, fields::Kind) {
    text += fmt::format(",\n \"{}\": ", name);
    encode(text, value);
  });
  text += ",\n \"cells\": [";
  for (const auto& cell : report.cells) {
    text += &cell == report.cells.data() ? "\n  " : ",\n  ";
    encode(text, cell);
  }
  text += "\n ]\n}\n";
  return text;
}

Report read_report(const fs::path& path) {
  const fs::path file = fs::is_directory(path) ? path / "report.json" : path;
  const std::string text = read_file(file);
  Report report;
  at_place(file.string() + " is not a report that can be read", [&] { report = parse_report(text); });
  return report;
}

}  // namespace gradgate
