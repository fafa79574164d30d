# shellcheck shell=bash
# Creates and updates the conda-forge environments under .dev. Part of ./dev.
: "${root:?}"

say() { echo "dev: $*" >&2; }

fail() {
  say "$@"
  exit 2
}

digest() { sha256sum | cut -c1-16; }

# The packages that an environment file lists, one a line.
packages_of() {
  sed -n '/^dependencies:/,/^[a-z]/{s/#.*//; s/^ *- *//p}' "$1" | tr -d '\r"' | sed 's/ *$//'
}

install_with_rattler() {
  local version=0.30.0
  local folder=$root/.dev/rattler-$version
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null ||
    fail "install micromamba (or mamba, conda, or Python 3.10 or later with pip), then run this again"
  if [[ ! -d $folder ]]; then
    say "no micromamba, mamba or conda on PATH; fetching py-rattler to stand in for them"
    local pip=(python3 -m pip)
    if ! "${pip[@]}" --version &>/dev/null; then
      python3 -m venv --clear "$root/.dev/pip" &>/dev/null ||
        fail "install micromamba, or pip for python3 (on Debian and Ubuntu: python3-pip), then run this again"
      pip=("$root/.dev/pip/bin/python" -m pip)
    fi
    rm -rf "$folder.partial"
    PIP_USER=0 PIP_REQUIRE_VIRTUALENV=0 PIP_ROOT_USER_ACTION=ignore \
      "${pip[@]}" install --quiet --only-binary :all: --target "$folder.partial" "py-rattler==$version" || return
    mv "$folder.partial" "$folder"
  fi
  PYTHONPATH=$folder python3 "$root/tools/install_packages.py" "$@"
}

# install_packages PREFIX PACKAGE…: adds them, and changes what is there only if it must.
install_packages() {
  local prefix=$1 tool
  shift
  for tool in micromamba mamba conda; do
    command -v "$tool" >/dev/null || continue
    local options=(--yes --prefix "$prefix" --override-channels --channel conda-forge "$@")
    if [[ -d $prefix/conda-meta ]]; then
      "$tool" install --freeze-installed "${options[@]}" || "$tool" install "${options[@]}"
    else
      "$tool" create "${options[@]}"
    fi
    return
  done
  install_with_rattler "$prefix" "$@"
}

# Compilers and scripts from conda break in a path with a space, so such a checkout links to a folder in the cache.
locate_environment() {
  local link=$root/.dev/$1 plain='^[-[:alnum:]_./+@~]*$'
  if [[ ! $root =~ $plain && ! -L $link ]]; then
    local home
    home=${XDG_CACHE_HOME:-$HOME/.cache}/gradgate/$(digest <<<"$root")
    [[ $home =~ $plain ]] || fail "conda's tools need a path without spaces; set XDG_CACHE_HOME to one"
    mkdir -p "$root/.dev" "$home" && ln -sT "$home/$1" "$link" || return
  fi
  realpath -m "$link"
}

# ensure_environment PREFIX FILE. Checkouts may share one environment, so it keeps a stamp for each file that it has met.
ensure_environment() {
  local prefix=$1 file=$2 stamp packages
  stamp=$prefix/.ready-$(cat - "$file" <<<"$prefix" | digest)
  [[ -f $stamp ]] && return
  [[ $(uname -sm) == "Linux x86_64" ]] || fail "this set-up is for Linux on x86-64; see docs/development.md for plain CMake"
  mkdir -p "$(dirname "$prefix")"
  (
    flock -n 9 || { say "waiting for another set-up of $prefix" && flock 9; }
    [[ -f $stamp ]] && exit
    # An environment holds its own path, so one that was moved is as useless as one that was cut short.
    if [[ -f $prefix.unfinished || (-f $prefix/.made-at && $(<"$prefix/.made-at") != "$prefix") ]]; then
      say "starting over: the last set-up was interrupted, or the checkout has moved"
      rm -rf "$prefix"
    fi
    [[ -e $prefix ]] || touch "$prefix.unfinished"
    say "installing ${file#"$root"/} into $prefix; this happens once"
    mapfile -t packages < <(packages_of "$file")
    install_packages "$prefix" "${packages[@]}" >&2 </dev/null ||
      fail "the set-up failed, as shown above. It needs conda-forge; run this again to retry"
    echo "$prefix" >"$prefix/.made-at"
    rm -f "$prefix.unfinished"
    touch "$stamp"
  ) 9>"$prefix.lock"
}

enter_environment() {
  env=$(locate_environment env)
  ensure_environment "$env" "$root/environment.yml"
  build=$root/build
  export PATH=$build/bin:$env/bin:$root/.dev/lint/bin:$PATH CONDA_PREFIX=$env
}
