#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace gradgate {

/// Keeps keys in the order they were written, which is the order a person reads them in.
using Json = nlohmann::ordered_json;

/// Bytes that are not UTF-8 become U+FFFD: a subject may print anything.
std::string dump_json(const Json& value, int indent = -1);

/// JSON has no NaN or infinity, so they are written as "nan", "inf" and "-inf".
Json number_to_json(double value);
double number_from_json(const Json& value);

}  // namespace gradgate
