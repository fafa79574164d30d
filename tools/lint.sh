# shellcheck shell=bash
# ./dev lint
: "${root:?}"

# with_files PATTERN COMMAND…: runs it on the checkout's files whose paths match.
with_files() {
  find . \( -name .git -o -name .dev -o -path './build*' -o -path ./dist -o -name gradgate-out \) -prune -o \
    -type f -regextype egrep -regex "\./($1)" -print0 | xargs -0r "${@:2}"
}

# Each target is one translation unit, so the libraries' headers are parsed once for each, not once for each file.
tidy() {
  local folder=$root/build-lint log target patterns=()
  # Configuring warns, for each target, that it goes without its precompiled header.
  if ! log=$({ configure "$folder" -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON -DCMAKE_CXX_FLAGS= \
    -DCMAKE_CXX_COMPILER_LAUNCHER= && ninja -C "$folder" build.ninja; } 2>&1); then
    echo "$log" >&2
    return 1
  fi
  for target in "$@"; do
    grep -qF "CMakeFiles/$target.dir/" "$folder/compile_commands.json" ||
      fail "there is no target '$target'; choose from: $(grep -oP 'CMakeFiles/\K[^/]+(?=\.dir/Unity)' \
        "$folder/compile_commands.json" | sort -u | xargs)"
    patterns+=("CMakeFiles/$target\.dir/")
  done
  run-clang-tidy -quiet -j "$(nproc)" -p "$folder" -config-file "$root/.clang-tidy" \
    -clang-tidy-binary "$(command -v clang-tidy)" -extra-arg="--sysroot=${env:?}/x86_64-conda-linux-gnu/sysroot" \
    -extra-arg="-isystem$env/include" "${patterns[@]}" 2>&1 |
    sed -uE '/^([0-9]+ warnings? generated\.)?$/d; s|^(\[[^ ]* *[0-9/]*\]\[[0-9.]+s\]) .*CMakeFiles/([^/]+)\.dir/.*|\1 \2|'
}

run_linters() {
  local linters failed=()
  linters=$(locate_environment lint)
  ensure_environment "$linters" "$root/tools/lint-environment.yml"
  export PATH=$linters/bin:$PATH
  cd "$root" || return

  check() {
    local start=$SECONDS
    say "$1"
    "${@:2}" || failed+=("$1")
    ((SECONDS - start < 10)) || say "$1 took $((SECONDS - start)) s"
  }
  check clang-format with_files '.*\.(cpp|hpp)' clang-format --dry-run --Werror
  check "ruff check" ruff check --quiet
  check "ruff format" ruff format --quiet --diff
  check shellcheck with_files 'dev|\.ci/run|.*\.(sh|sbatch)' shellcheck --external-sources
  check actionlint with_files '\.github/workflows/.*\.ya?ml|ci/.*workflow[^/]*\.ya?ml' actionlint
  check mypy mypy --python-executable "$env/bin/python"
  check clang-tidy tidy "$@"
  if ((${#failed[@]} > 0)); then
    say "findings from: $(IFS=, && echo "${failed[*]}")"
    return 1
  fi
  say "no findings"
}
