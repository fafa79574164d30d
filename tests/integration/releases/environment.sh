#!/usr/bin/env bash
# environment.sh NAME: makes another environment under .dev/releases, and prints the folder of its python.
# NAME is a release of Transformers, `oldest` for the oldest Python and PyTorch that the probe supports, or
# `newest` for what pip installs today.
set -euo pipefail
here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
root=$(realpath "$here/../../..")
# shellcheck source=tools/environment.sh
source "$root/tools/environment.sh"
releases=$(locate_environment releases)

if [[ $1 == oldest ]]; then
  prefix=$(realpath -m "$releases/oldest")
  ensure_environment "$prefix" "$here/oldest.yml"
elif [[ $1 == newest ]]; then
  prefix=$releases/newest
  mkdir -p "$releases"
  (
    flock 9
    python=$(locate_environment env)/bin/python
    "$python" -m venv --without-pip "$prefix"
    "$python" -m pip --python "$prefix/bin/python" install --quiet --upgrade torch transformers accelerate numpy >&2
  ) 9>"$prefix.lock"
else
  # Each is a virtual environment on top of a PyTorch of its time.
  base=$(locate_environment env) prefix=$releases/$1
  mkdir -p "$releases"
  if [[ $1 == 4.* ]]; then
    base=$(realpath -m "$releases/base")
    ensure_environment "$base" "$here/base.yml"
  fi
  (
    flock 9
    [[ -f $prefix/.ready ]] && exit
    "$base/bin/python" -m venv --clear --system-site-packages --without-pip "$prefix"
    "$prefix/bin/python" -m pip install --quiet --no-compile "transformers==$1" >&2
    touch "$prefix/.ready"
  ) 9>"$prefix.lock"
fi
echo "$prefix/bin"
