# Apart from environment.yml, so that a first `./dev run` does not wait for these.
name: gradgate-lint
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-tools=22.1.0
  - clang-22=22.1.0 # The compiler's own headers, which clang-tidy needs.
  - ruff=0.16
  - mypy=2.3
  - actionlint=1.7
  - shellcheck=0.11
