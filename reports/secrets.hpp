#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/report.hpp"

namespace gradgate {

/// The secrets among environment variables: the values of those named like one (`HF_TOKEN`, `WANDB_API_KEY`), and
/// passwords in URLs.
class Secrets {
 public:
  explicit Secrets(const std::map<std::string, std::string>& variables);

  /// Those of this process.
  static const Secrets& own();

  /// Replaces each by `***`. One that could be an ordinary word or number is replaced only right after its name.
  void mask(std::string& text) const;

 private:
  void add(const std::string& name, const std::string& value);
  void add_url_passwords(const std::string& value);

  std::vector<std::pair<std::string, std::string>> replacements_;  ///< The longest first.
};

std::string without_secrets(std::string text);
CellReport without_secrets(CellReport cell);
Report without_secrets(Report report);

}  // namespace gradgate
