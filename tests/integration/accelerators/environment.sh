#!/usr/bin/env bash
# Makes an environment with torch-xla under .dev/accelerators, once, and prints its folder.
set -euo pipefail
here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
root=$(realpath "$here/../../..")
# shellcheck source=tools/environment.sh
source "$root/tools/environment.sh"
prefix=$(realpath -m "$(locate_environment accelerators)/xla")
ensure_environment "$prefix" "$here/xla.yml"
(
  flock 9
  [[ -f $prefix/.has-xla ]] && exit
  "$prefix/bin/python" -m pip install --quiet torch-xla==2.9.0 >&2
  touch "$prefix/.has-xla"
) 9>"$prefix.lock"
echo "$prefix"
