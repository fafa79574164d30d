#pragma once

#include <string>
#include <string_view>

/// Text files as Windows programs save them.
namespace gradgate {

/// Whether a file that starts with `head` is in UTF-16, with or without a byte order mark.
bool is_utf16(std::string_view head);

/// A file's bytes in UTF-8, without its byte order mark.
std::string as_utf8(std::string bytes);

}  // namespace gradgate
