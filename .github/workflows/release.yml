# A tag such as v0.3.0 builds what users install, and attaches it to a GitHub release.
# A run started by hand builds and tries the same files, and releases nothing.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  # The `rust-version` of Cargo.toml, and the maturin of .ci/requirements.txt.
  RUSTUP_TOOLCHAIN: "1.95"
  MATURIN: 1.16.0

jobs:
  version:
    runs-on: ubuntu-latest
    timeout-minutes: 5
    outputs:
      version: ${{ steps.check.outputs.version }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: The tag and every manifest name one version
        id: check
        run: |
          version=$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml)
          same() { [ "$2" = "$version" ] || { echo "$1 has '$2', Cargo.toml $version"; exit 1; }; }
          quoted() { sed -n "s/^$1\"\([^\"]*\)\".*/\1/p" "$2"; }
          [ "$GITHUB_REF_TYPE" != tag ] || same "the tag" "${GITHUB_REF_NAME#v}"
          same node/package.json "$(quoted '  "version": ' node/package.json)"
          same plugin.cfg "$(quoted 'version=' addons/gmcp/plugin.cfg)"
          same publisher.gd "$(quoted 'const ADDON_VERSION := ' addons/gmcp/core/publisher.gd)"
          echo "version=$version" >>"$GITHUB_OUTPUT"

  tests:
    uses: ./.github/workflows/ci.yml

  program:
    needs: version
    strategy:
      fail-fast: false
      matrix:
        # Each runner is of its target's kind, so it has the C compiler that ring needs and can run
        # what it built.
        include:
          - { target: x86_64-unknown-linux-gnu, os: ubuntu-24.04 }
          - { target: aarch64-unknown-linux-gnu, os: ubuntu-24.04-arm }
          - { target: x86_64-apple-darwin, os: macos-15-intel }
          - { target: aarch64-apple-darwin, os: macos-15 }
          - { target: x86_64-pc-windows-msvc, os: windows-2025 }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    env:
      TARGET: ${{ matrix.target }}
      VERSION: ${{ needs.version.outputs.version }}
      # So that the program needs no Visual C++ runtime installed.
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
    steps:
      - name: Keep the line ends of the addon, which the program embeds
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: PyO3/maturin-action@e83996d129638aa358a18fbd1dfb82f0b0fb5d3b # v1.51.0
        with:
          maturin-version: v${{ env.MATURIN }}
          rust-toolchain: ${{ env.RUSTUP_TOOLCHAIN }}
          target: ${{ matrix.target }}
          # On Linux it builds in a container with glibc 2.28, the oldest that the result runs on.
          manylinux: "2_28"
          args: --release --out wheels
      - name: Install the wheel, and run a parallel suite with it
        run: |
          python -m pip install "$(echo wheels/*.whl)[pytest]"
          mkdir "$RUNNER_TEMP/suite"
          cd "$RUNNER_TEMP/suite"
          printf '[profiles.default]\ncommand = ["gmcp", "sample"]\nreset = "reset"\n' >gmcp.toml
          echo 'def test_step(game): assert game.call("move", dx=1)["x"] == 2' >test_step.py
          python -m pytest -n 2 --gmcp-pool 1
      - name: Pack the wheel's program on its own, and run the demo with it
        run: |
          name=gmcp-$VERSION-$TARGET
          mkdir dist "$name"
          cp wheels/*.whl dist
          python -m zipfile -e wheels/*.whl unpacked
          cp unpacked/*.data/scripts/gmcp* LICENSE README.md "$name"
          chmod +x "$name"/gmcp*
          test "$("$name/gmcp" --version)" = "gmcp $VERSION"
          "$name/gmcp" demo
          if [ "$RUNNER_OS" = Windows ]; then
            python -m zipfile -c "dist/$name.zip" "$name"
          else
            tar -czf "dist/$name.tar.gz" "$name"
          fi
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.target }}
          path: dist
          if-no-files-found: error

  packages:
    needs: version
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: actions/setup-node@v6
        with:
          node-version: 22
          package-manager-cache: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Make the sdist
        run: |
          python -m pip install "maturin==$MATURIN"
          maturin sdist --out dist
      - name: Build and install from the sdist
        run: python -m pip install dist/*.tar.gz
      - name: Make the Node package
        working-directory: node
        run: |
          npm install --no-audit --no-fund --ignore-scripts --no-package-lock
          npm pack --ignore-scripts=false --pack-destination ../dist
      - name: Install the Node package, and drive a game with it
        run: |
          mkdir "$RUNNER_TEMP/game"
          cd "$RUNNER_TEMP/game"
          echo '{}' >package.json
          npm install --no-audit --no-fund "$GITHUB_WORKSPACE"/dist/*.tgz
          gmcp run --detach --owner $$ -- gmcp sample
          node --input-type=module --eval '
            import assert from "node:assert/strict";
            import { withGame } from "gmcp";
            assert.equal((await withGame({}, (game) => game.call("move", { dx: 1 }))).x, 2);
          '
      - uses: actions/upload-artifact@v6
        with:
          name: packages
          path: dist
          if-no-files-found: error

  # The only job that may write. It checks nothing out, and runs nothing that was built.
  release:
    if: github.event_name == 'push'
    needs: [tests, program, packages]
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true
      - name: Write the checksums
        run: sha256sum gmcp-* >SHA256SUMS
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: >-
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY"
          --verify-tag --generate-notes gmcp-* SHA256SUMS
