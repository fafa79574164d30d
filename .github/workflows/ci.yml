name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      CCACHE_DIR: ${{ github.workspace }}/.dev/ccache
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache@v4
        with:
          path: .dev/ccache
          key: ccache-${{ github.sha }}
          restore-keys: ccache-
      - name: Lint and test
        run: .ci/run
      - name: Gate the project with its own scenarios
        run: >-
          ./dev run scenarios/quickstart.yaml scenarios/regressions/*.yaml scenarios/frameworks/transformers.yaml
          --out gradgate-out
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: gradgate-report
          path: |
            gradgate-out/report.*
            gradgate-out/junit.xml
            build/test-results.xml
