name: Weekly

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        suite: [integration, sanitize]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      # As root, since the integration tests install Debian packages and make network namespaces.
      - run: sudo env "PATH=$PATH" ./dev test --${{ matrix.suite }}

  # A unity build hides a missing include, and lets one file use what another keeps to itself.
  without-unity:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - run: ./dev exec cmake -B build -DGRADGATE_UNITY=OFF
      - run: ./dev build all tests benchmarks
