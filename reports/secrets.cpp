#include "reports/secrets.hpp"

#include <unistd.h>

#include <algorithm>

#include "common/files.hpp"
#include "common/text.hpp"
#include "reports/fields.hpp"

namespace gradgate {
namespace {

bool is_secret_name(const std::string& name) {
  constexpr std::array endings{"token",      "secret",      "secrets", "password", "passwd", "passphrase",
                               "credential", "credentials", "apikey",  "cookie",   "webhook"};
  constexpr std::array whole{"key", "pass", "pat", "auth", "authorization", "jwt", "dsn"};
  // GIT_CONFIG_KEY_0, SSH_AUTH_SOCK and HF_TOKEN_PATH say where a secret is, or what it is for.
  constexpr std::array harmless{"file", "path", "dir", "sock", "name", "type", "mode"};
  const auto parts = split(lower(name), '_');
  if (name.starts_with("GIT_CONFIG_KEY_") || std::ranges::count(harmless, parts.back()) > 0) return false;
  return std::ranges::any_of(parts, [&](const std::string& part) {
    return std::ranges::count(whole, part) > 0 ||
           std::ranges::any_of(endings, [&](const char* ending) { return part.ends_with(ending); });
  });
}

/// Whether a report could hold this text for reasons of its own: `1`, `true`, `postgres`, `world_size`, `0.000125`.
bool is_ordinary(const std::string& value) {
  const auto only = [&](std::string_view letters) { return value.find_first_not_of(letters) == std::string::npos; };
  if (value.size() < 7) return true;
  if (value.size() < 16 && only("abcdefghijklmnopqrstuvwxyz_")) return true;
  if (value.size() < 12 && only("0123456789.e-")) return true;
  std::error_code ignored;
  return value.starts_with('/') && fs::exists(value, ignored);
}

template <typename T>
void mask_all(T& value) {
  if constexpr (std::is_same_v<T, std::string>) {
    Secrets::own().mask(value);
  } else if constexpr (std::is_same_v<T, Json>) {
    if (value.is_string()) mask_all(value.template get_ref<std::string&>());
    if (value.is_structured()) std::ranges::for_each(value, mask_all<Json>);
  } else if constexpr (fields::Optional<T>) {
    if (value) mask_all(*value);
  } else if constexpr (fields::List<T>) {
    for (auto& item : value) mask_all(item);
  } else if constexpr (fields::Map<T>) {
    for (auto& entry : value) mask_all(entry.second);
  } else if constexpr (fields::Record<T>) {
    fields::each(value, [](const char*, auto& member, fields::Kind kind) {
      if (kind == fields::Kind::text) mask_all(member);
    });
  }
}

}  // namespace

Secrets::Secrets(const std::map<std::string, std::string>& variables) {
  for (const auto& [name, value] : variables) {
    if (is_secret_name(name)) add(name, std::string(trim(value)));
    add_url_passwords(value);
  }
  // One secret may contain another.
  std::ranges::stable_sort(replacements_, std::greater{}, [](const auto& entry) { return entry.first.size(); });
}

void Secrets::add(const std::string& name, const std::string& value) {
  if (value.empty()) return;
  if (is_ordinary(value)) {
    // As `env`, a shell, YAML, Python and JSON print a variable.
    for (const char* between : {"=", "='", "=\"", ": ", "': '", "\": \""}) {
      const std::string before = name + between;
      replacements_.emplace_back(before + value, before + "***");
    }
    return;
  }
  const std::string in_json = dump_json(value);
  replacements_.emplace_back(value, "***");
  if (in_json.size() != value.size() + 2) replacements_.emplace_back(in_json.substr(1, in_json.size() - 2), "***");
  if (const auto quoted = shell_quote(value); contains(value, "'")) {
    replacements_.emplace_back(quoted.substr(1, quoted.size() - 2), "***");
  }
  if (!contains(value, "\n")) return;
  for (const auto& line : split(value, '\n')) {  // A log's tail may begin in the middle of a private key.
    if (trim(line).size() >= 16) replacements_.emplace_back(trim(line), "***");
  }
}

void Secrets::add_url_passwords(const std::string& value) {
  for (auto scheme = value.find("://"); scheme != std::string::npos; scheme = value.find("://", scheme + 1)) {
    const auto start = scheme + 3;
    const std::string authority = value.substr(start, value.find_first_of("/ ", start) - start);
    const auto at = authority.rfind('@');
    if (at == std::string::npos) continue;
    const auto colon = authority.find(':');
    const auto first = colon < at ? colon + 1 : 0;  // A token may stand in place of the user.
    const std::string password = authority.substr(first, at - first);
    if (!is_ordinary(password)) {
      replacements_.emplace_back(password, "***");
    } else if (first > 0) {
      replacements_.emplace_back(authority.substr(0, at + 1), authority.substr(0, first) + "***@");
    }
  }
}

const Secrets& Secrets::own() {
  static const Secrets secrets = [] {
    std::map<std::string, std::string> variables;
    for (char** entry = environ; *entry != nullptr; ++entry) {
      const std::string_view text = *entry;
      const auto equals = text.find('=');
      if (equals != std::string_view::npos) variables.emplace(text.substr(0, equals), text.substr(equals + 1));
    }
    return Secrets(variables);
  }();
  return secrets;
}

void Secrets::mask(std::string& text) const {
  for (const auto& [secret, masked] : replacements_) {
    for (auto at = text.find(secret); at != std::string::npos; at = text.find(secret, at + masked.size())) {
      text.replace(at, secret.size(), masked);
    }
  }
}

std::string without_secrets(std::string text) {
  mask_all(text);
  return text;
}

CellReport without_secrets(CellReport cell) {
  mask_all(cell);
  return cell;
}

Report without_secrets(Report report) {
  mask_all(report);
  mask_all(report.cells);
  return report;
}

}  // namespace gradgate
