name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        # The oldest Ubuntu, since a binary needs the C library of its builder or a newer one.
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    env:
      # Saves installing an assembler on Windows.
      AWS_LC_SYS_PREBUILT_NASM: "1"
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: pipx install maturin==1.12.6
      - run: scripts/release
      - name: Check that the tag is the binary's version
        run: test "$(target/dist/llm-do --version)" = "llm-do ${GITHUB_REF_NAME#v}"
      - run: scripts/wheel
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: scripts/npm
      - run: mkdir assets && cp target/dist/*.tar.gz target/wheels/*.whl target/npm/llm-do-*-*-*.tgz assets
      - name: Keep one copy of the npm package that is the same for all platforms
        if: matrix.runner == 'ubuntu-22.04'
        run: cp target/npm/llm-do-[0-9]*.tgz assets
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: assets
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum -- *.tar.gz *.whl *.tgz >SHA256SUMS
      - name: Make a draft, for a person to look over and publish
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "See CHANGELOG.md." -- *.tar.gz *.whl *.tgz SHA256SUMS
