# shellcheck shell=bash
# Configures and builds with the environment's compiler. Part of ./dev.
: "${root:?}"

# configure FOLDER [CMAKE OPTIONS…], unless that is done and the checkout has not moved since.
configure() {
  local folder=$1
  [[ -f $folder/build.ninja ]] && grep -qxF "CMAKE_HOME_DIRECTORY:INTERNAL=$root" "$folder/CMakeCache.txt" && return
  say "configuring ${folder#"$root"/}"
  cmake --fresh -S "$root" -B "$folder" -G Ninja --log-level=WARNING -DCMAKE_PREFIX_PATH="${env:?}" \
    -DCMAKE_CXX_COMPILER="$env/bin/x86_64-conda-linux-gnu-g++" -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
    -DCMAKE_CXX_FLAGS=-fpch-preprocess -DCMAKE_BUILD_RPATH="$env/lib" "${@:2}" >&2
}

# compile FOLDER [TARGET…]. Checkouts that share an environment share a machine, and take turns.
compile() {
  CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1 \
    CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime \
    flock "$env/.build-lock" ninja -C "$1" -j "$(nproc)" "${@:2}" </dev/null
}

build() {
  configure "${build:?}"
  compile "$build" "$@" >&2
}

# Silent when there is nothing to do. A failure is status 2, since 1 would say that the gate ran and failed.
build_programs() {
  configure "$build" || fail "the build could not be configured"
  compile "$build" | sed -u '/Re-checking globbed directories/d; /^ninja: \(Entering\|no work\)/d' >&2 ||
    fail "the build failed"
}
