#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/files.hpp"
#include "common/json.hpp"

/// Where, and on what, a gate runs.
namespace gradgate {

struct Checkout {
  fs::path root;
  std::string commit;
  std::string changes;  ///< What `git diff HEAD` prints.
};

/// The git checkout that holds this folder.
std::optional<Checkout> checkout_of(const fs::path& folder);

/// A report's `environment`, but for the versions.
Json describe_environment(const std::optional<Checkout>& checkout);

/// One sentence for each difference in hardware or versions, such as "torch is 2.13.0 here, and was 2.5.1".
std::vector<std::string> environment_differences(const Json& then, const Json& now);

}  // namespace gradgate
