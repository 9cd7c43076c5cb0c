name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  CARGO_TERM_COLOR: always
  # The `rust-version` of Cargo.toml. Pinned, so that a new lint cannot fail an unchanged tree.
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - name: Keep the line endings of the test data
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal -c clippy -c rustfmt
      - uses: Swatinem/rust-cache@v2
      - run: cargo fmt --check
      - run: cargo clippy --locked --all-targets -- -D warnings
      - run: cargo test --locked --no-fail-fast
      - run: "cargo test --locked --no-fail-fast -- --ignored ::long::"

  games:
    strategy:
      fail-fast: false
      matrix:
        # Godot's archive for that system, and the program in it.
        include:
          - { os: ubuntu-latest, archive: linux.x86_64.zip, program: "Godot_*.x86_64" }
          - { os: windows-latest, archive: win64.exe.zip, program: "Godot_*_win64.exe" }
          - { os: macos-latest, archive: macos.universal.zip, program: Godot.app/*/MacOS/Godot }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    env:
      GODOT: 4.6.3-stable
      # The tests write Godot's files and read gmcp's output without naming an encoding.
      PYTHONUTF8: "1"
    steps:
      - name: Keep the line endings of the test data
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - uses: Swatinem/rust-cache@v2
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - name: Install a virtual display, and let a test mount a small disk
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y dbus-daemon xvfb xauth xdotool libgl1-mesa-dri libegl1 \
            libgles2 mesa-vulkan-drivers libxcursor1 libxinerama1 libxi6 libxrandr2 libxkbcommon0
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install Godot
        working-directory: ${{ runner.temp }}
        env:
          ARCHIVE: Godot_v${{ env.GODOT }}_${{ matrix.archive }}
          PROGRAM: ${{ matrix.program }}
        run: |
          curl -fsSLO "https://github.com/godotengine/godot/releases/download/$GODOT/$ARCHIVE"
          unzip -q "$ARCHIVE"
          godot=$RUNNER_TEMP/$(compgen -G "$PROGRAM")
          "$godot" --headless --version
          echo "GODOT_PATH=$godot" >>"$GITHUB_ENV"
      - name: Install gmcp from its wheel, and build the other front ends
        run: |
          python -m pip install -r .ci/requirements.txt
          cargo build --locked --examples
          maturin build --profile dev --out "$RUNNER_TEMP/wheels"
          python -m pip install --no-index --find-links "$RUNNER_TEMP/wheels" gmcp
          cd node
          npm install --no-audit --no-fund --ignore-scripts --no-package-lock
          npm run build
      - name: The plugin, Python games, the addon in Godot, the examples and the manual
        run: >-
          python -m pytest -n auto -ra python/tests
          --ignore python/tests/farm --ignore python/tests/test_bevy.py
      # The tests of exports need the templates, which are over a gigabyte.
      - name: The Rust tests that need Godot
        if: ${{ !cancelled() }}
        run: |
          [ "$RUNNER_OS" = Linux ] || set -- --skip on_a_display_ # it needs xvfb-run
          cargo test --locked --no-fail-fast -- --ignored godot:: --skip exports:: "$@"
