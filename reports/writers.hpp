#pragma once

#include <string>

#include "common/files.hpp"
#include "model/report.hpp"
#include "reports/terminal.hpp"

/// One function a format. Each takes a report whose secrets are already masked.
namespace gradgate {

/// `folder` holds the report's files; it is empty if none were written.
std::string console_text(const Report& report, const fs::path& folder, const Terminal& terminal);
std::string junit_xml(const Report& report);
std::string summary_markdown(const Report& report);
std::string github_annotations(const Report& report);

}  // namespace gradgate
