# Runs `microrig suite` on four machines and merges their reports. Copy it to .github/workflows/microrig.yml, and set
# the repository variables MICRORIG_GIT (the URL of microrig's repository) and MICRORIG_REV (one of its commits).
name: microrig

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    steps:
      - id: cache
        uses: actions/cache@v6
        with:
          path: tool/bin/microrig
          key: microrig-ubuntu-24.04-${{ vars.MICRORIG_REV }}
      - if: steps.cache.outputs.cache-hit != 'true'
        env:
          URL: ${{ vars.MICRORIG_GIT }}
          REV: ${{ vars.MICRORIG_REV }}
        run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends cmake pkg-config libclang-dev
          rustup toolchain install 1.95.0 --profile minimal
          cargo +1.95.0 install --locked --root tool --git "$URL" --rev "$REV" microrig
      - uses: actions/upload-artifact@v7
        with:
          name: microrig
          path: tool/bin/microrig
          overwrite: true

  shard:
    needs: build
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          name: microrig
          path: ${{ runner.temp }}
      - run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends \
            gcc-arm-none-eabi libnewlib-arm-none-eabi gcc-riscv64-unknown-elf
          sudo install "$RUNNER_TEMP/microrig" /usr/local/bin
      # For a campaign: microrig fuzz model.tflite --cases 100000 --findings out/findings, and the same two flags.
      - run: microrig suite --shard ${{ matrix.shard }}/${{ strategy.job-total }} --json out/report.json
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: shard-${{ matrix.shard }}
          path: out
          overwrite: true

  # Make this the required check. It runs whatever became of the others, since a skipped job would count as passed.
  verdict:
    needs: shard
    if: always()
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/download-artifact@v8
      - run: |
          sudo install microrig/microrig /usr/local/bin
          microrig merge shard-*/report.json \
            --json report.json --junit junit.xml --html report.html --markdown "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: report
          path: |
            report.json
            junit.xml
            report.html
          overwrite: true
