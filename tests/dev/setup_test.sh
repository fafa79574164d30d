#!/usr/bin/env bash
# When ./dev creates, updates or leaves its environment. The tests have no network, so micromamba is a stand-in.
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/bin" "$scratch/checkout"
cp -r "$1"/{dev,tools,environment.yml} "$scratch/checkout"
cat >"$scratch/bin/micromamba" <<'END'
#!/bin/bash
echo "$*" >>"$CALLS"
while [[ $1 != --prefix ]]; do shift; done
mkdir -p "$2/conda-meta"
[[ -z $CUT_SHORT ]]
END
chmod +x "$scratch/bin/micromamba"
export PATH=$scratch/bin:$PATH CALLS=$scratch/calls CUT_SHORT='' XDG_CACHE_HOME=$scratch/cache

# expect CHECKOUT PATTERN: what micromamba is asked, by a command that stops right after the set-up.
expect() {
  : >"$CALLS"
  "$scratch/$1/dev" bench absent 2>"$scratch/output" || true
  [[ $(<"$CALLS") =~ $2 ]] && return
  echo "line ${BASH_LINENO[0]}: expected $2, got: $(cat "$CALLS" "$scratch/output")"
  exit 1
}

CUT_SHORT=1 expect checkout '^create .* pytorch='
grep -q 'the set-up failed' "$scratch/output"
expect checkout '^create '
expect checkout '^$'
grep -q "no benchmark 'absent'" "$scratch/output"

touch "$scratch/checkout/.dev/env/kept"
echo '  - jq # A comment.' >>"$scratch/checkout/environment.yml"
expect checkout '^install --freeze-installed .* jq$'
[[ -f $scratch/checkout/.dev/env/kept ]]

mv "$scratch/checkout" "$scratch/moved"
expect moved '^create '

rm -r "$scratch/moved/.dev"
mv "$scratch/moved" "$scratch/with space"
expect 'with space' "^create .*--prefix $XDG_CACHE_HOME/gradgate/"
expect 'with space' '^$'
