#include <fmt/format.h>

#include "common/error.hpp"
#include "reports/fields.hpp"
#include "reports/outputs.hpp"

namespace gradgate {
namespace {

template <typename T>
Json encode(const T& value) {
  if constexpr (std::is_same_v<T, double>) {
    return number_to_json(value);
  } else if constexpr (std::is_same_v<T, Verdict>) {
    return std::string(name_of(value));
  } else if constexpr (fields::Optional<T>) {
    return value ? encode(*value) : Json();
  } else if constexpr (fields::List<T>) {
    Json::array_t list;
    list.reserve(value.size());
    for (const auto& item : value) list.push_back(encode(item));
    if (std::is_same_v<T, std::vector<Verdict>> && list.size() == 1) return list.front();
    return Json(std::move(list));  // NOLINT(modernize-return-braced-init-list): braces would nest it
  } else if constexpr (fields::Map<T>) {
    Json::object_t object;
    object.reserve(value.size());  // Growing copies every value, since the keys are const.
    for (const auto& [name, item] : value) object.emplace(name, encode(item));
    return Json(std::move(object));  // NOLINT(modernize-return-braced-init-list)
  } else if constexpr (fields::Record<T>) {
    Json::object_t object;
    object.reserve(std::tuple_size_v<decltype(fields::of<T>)>);
    fields::each(value, [&](const char* name, const auto& item, fields::Kind) { object.emplace(name, encode(item)); });
    return Json(std::move(object));  // NOLINT(modernize-return-braced-init-list)
  } else {
    return value;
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
  } else if constexpr (std::is_same_v<T, Verdict>) {
    const auto verdict = parse_verdict(json.get<std::string>());
    if (!verdict) throw InputError(fmt::format("{} is not a verdict", dump_json(json)));
    value = *verdict;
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

Json to_json(const CellReport& cell) { return encode(cell); }

CellReport cell_from_json(const Json& json) {
  CellReport cell;
  decode(json, cell);
  if (cell.id.empty()) throw InputError("`id` is missing");
  return cell;
}

std::string report_json(const Report& report) {
  Json head = {{"schema_version", report_schema_version}};
  head.update(encode(report));
  std::string text = dump_json(head, 1);
  text.resize(text.size() - std::string_view("\n}").size());
  text += ",\n \"cells\": [";
  for (const auto& cell : report.cells) {
    text += &cell == report.cells.data() ? "\n  " : ",\n  ";
    text += dump_json(encode(cell));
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
