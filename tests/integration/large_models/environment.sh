#!/usr/bin/env bash
# environment.sh NAME: makes a virtual environment from NAME.txt under .dev/large_models, once, and prints the folder of
# its python. These frameworks ask for versions that exclude each other, so each has its own.
set -euo pipefail
here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
root=$(realpath "$here/../../..")
# shellcheck source=tools/environment.sh
source "$root/tools/environment.sh"
[[ -f $here/${1:-}.txt ]] || fail "name one of: axolotl, megatron, torchtitan, trl"
python=$(locate_environment env)/bin/python
prefix=$(locate_environment large_models)/$1
stamp=$prefix/.ready-$(digest <"$here/$1.txt")

mkdir -p "$(dirname "$prefix")"
(
  flock 9
  [[ -f $stamp ]] && exit
  "$python" -m venv --clear --system-site-packages --without-pip "$prefix"
  torch=$("$python" -c 'from importlib.metadata import version; print(version("torch"))')
  install=("$prefix/bin/python" -m pip install --quiet)
  "${install[@]}" --requirement "$here/$1.txt" "torch==$torch" >&2
  [[ $1 != axolotl ]] || "${install[@]}" --no-deps axolotl==0.21.0 >&2
  touch "$stamp"
) 9>"$prefix.lock"
echo "$prefix/bin"
