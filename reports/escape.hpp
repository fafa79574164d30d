#pragma once

#include <cstddef>
#include <string>
#include <string_view>

/// Names, parameters and log text come from outside. These keep them text in each place where they are shown.
namespace gradgate {

/// Text that is safe for a terminal and a CI log. Control characters other than newline and tab, and bytes that are not
/// UTF-8, are made visible; so is what GitHub Actions would take for a command.
std::string printable(std::string_view text);

/// The same, with newlines and tabs made visible too.
std::string printable_line(std::string_view text);

/// For the content of an XML or HTML element, and for an attribute in double quotes.
std::string xml_text(std::string_view text);

/// One line of Markdown prose, also for a table. `markdown_block` gives a whole fenced block.
std::string markdown_text(std::string_view text);
std::string markdown_block(std::string_view text, std::string_view language = "text");

/// The message and the properties of a GitHub Actions workflow command.
std::string workflow_message(std::string_view text);
std::string workflow_property(std::string_view text);

/// The characters in UTF-8 text, and the first `width` of them, ending in "..." if there were more.
std::size_t text_width(std::string_view text);
std::string clipped(std::string_view text, std::size_t width);

}  // namespace gradgate
