#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "model/report.hpp"

namespace gradgate {

/// The secrets among environment variables: the values of those named like one (`HF_TOKEN`, `WANDB_API_KEY`), and
/// passwords in URLs.
class Secrets {
 public:
  /// One way in which a secret can appear in a text.
  struct Form {
    std::string before;  ///< What must come before a value that could be an ordinary word or number.
    std::string text;
    std::string label;  ///< The variable's name, and after a `#` which part or spelling of its value this is.
  };

  explicit Secrets(const std::map<std::string, std::string>& variables);

  /// Those of this process, and those that have been added. Add them before other threads start.
  static Secrets& own();

  void add(const std::string& name, const std::string& value);

  /// Replaces each by `***`.
  void mask(std::string& text) const;

  /// Replaces each by `***NAME***`, which `unmasked` can undo.
  void label(std::string& text) const;

 private:
  std::vector<Form> forms_;  ///< The longest first, since one secret may contain another.
};

/// Undoes `Secrets::label`, given the value of each variable that it asks for. Throws InputError.
std::string unmasked(const std::string& text, const std::function<std::string(const std::string&)>& value_of);

std::string without_secrets(std::string text);
CellReport without_secrets(CellReport cell);
Report without_secrets(Report report);

}  // namespace gradgate
