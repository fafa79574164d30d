# shellcheck shell=bash
# ./dev test
: "${root:?}"

install_debian_packages() {
  local package missing=()
  while read -r package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done < <(find "$root/tests/integration" -name apt.txt -exec sed 's/#.*//' {} + | grep -oE '[^[:space:]]+' | sort -u)
  ((${#missing[@]} > 0)) || return 0
  if ((EUID == 0)) && command -v apt-get >/dev/null; then
    say "installing ${missing[*]}"
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${missing[@]}"
  else
    say "some tests need Debian's ${missing[*]}; install them, as with: sudo apt-get install ${missing[*]}"
  fi
}

# The frameworks go into a virtual environment on top of the main one, which stays as it is.
enter_integration_environment() {
  local venv file stamp
  venv=$(locate_environment integration)
  "$venv/bin/python" -m pip --version &>/dev/null || "${env:?}/bin/python" -m venv --clear --system-site-packages "$venv"
  export PATH=$venv/bin:$PATH
  for file in "$root"/tests/integration/*/requirements.txt; do
    [[ -f $file ]] || continue
    stamp=$venv/.ready-$(digest <"$file")
    [[ -f $stamp ]] && continue
    say "installing ${file#"$root"/}"
    python -m pip install --requirement "$file"
    touch "$stamp"
  done
}

run_tests() {
  local argument integration='' sanitize='' options=() folder=${build:?} left_out='^integration' status=0
  for argument in "$@"; do
    case $argument in
      --integration) integration=1 ;;
      --sanitize) sanitize=1 ;;
      --gpu) fail "--gpu comes first, and goes with no other option" ;;
      *) options+=("$argument") ;;
    esac
  done
  if [[ $sanitize ]]; then
    [[ -z $integration ]] || fail "choose one of --sanitize and --integration"
    folder=$root/build-sanitize
    left_out='^(integration|trainer|probe)'
    build gradgate-trainer # The gate's tests run it as a subject; they find this ordinary one on PATH.
    configure "$folder" -DGRADGATE_SANITIZE=ON -DGRADGATE_TRAINER=OFF
    export PATH=$folder/bin:$PATH UBSAN_OPTIONS=print_stacktrace=1
  else
    configure "$folder"
  fi
  compile "$folder" all tests
  if [[ $integration ]]; then
    install_debian_packages
    enter_integration_environment
  else
    options+=(--label-exclude "$left_out")
  fi

  local results=$folder/test-results.xml
  rm -f "$results"
  ctest --test-dir "$folder/tests" --parallel 2 --output-on-failure --no-tests=error --output-junit "$results" \
    --test-output-truncation middle "${options[@]}" || status=1
  [[ ! -f $results ]] || python "$root/tools/count_tests.py" "$results"
  return $status
}
