name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  checks:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, windows-2025, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12" # Slicer's
          cache: pip
      - run: python scripts/check.py

  slicer:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, download: linux }
          - { os: windows-2025, download: win }
          - { os: macos-15, download: macosx }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Set up a screen with OpenGL
        uses: pyvista/setup-headless-display-action@v4
        with:
          qt: true
      - name: Download Slicer
        run: >
          curl --fail --location --retry 3 --output "$RUNNER_TEMP/download"
          "https://download.slicer.org/download?os=${{ matrix.download }}&version=5.12&stability=release"

      - name: Install it on Linux
        if: runner.os == 'Linux'
        run: |
          sudo apt-get install -y libglu1-mesa libpulse-mainloop-glib0 libnss3 libasound2t64 qt5dxcb-plugin
          mkdir "$RUNNER_TEMP/Slicer"
          tar -xzf "$RUNNER_TEMP/download" -C "$RUNNER_TEMP/Slicer" --strip-components=1
          echo "SLICER=$RUNNER_TEMP/Slicer/Slicer" >> "$GITHUB_ENV"
      - name: Install it on Windows
        if: runner.os == 'Windows'
        shell: pwsh
        run: |
          Move-Item "$env:RUNNER_TEMP\download" "$env:RUNNER_TEMP\setup.exe"
          Start-Process "$env:RUNNER_TEMP\setup.exe" -ArgumentList "/S", "/D=$env:RUNNER_TEMP\Slicer" -Wait
          "SLICER=$env:RUNNER_TEMP/Slicer/Slicer.exe" >> $env:GITHUB_ENV
      - name: Install it on macOS, with a Python to train in
        if: runner.os == 'macOS'
        run: |
          softwareupdate --install-rosetta --agree-to-license
          mv "$RUNNER_TEMP/download" "$RUNNER_TEMP/slicer.dmg"
          PAGER="cat" hdiutil attach "$RUNNER_TEMP/slicer.dmg" -nobrowse -mountpoint "$RUNNER_TEMP/image" <<< Y
          ditto "$RUNNER_TEMP/image/Slicer.app" "$RUNNER_TEMP/Slicer.app"
          python -m pip install ".[train]"
          echo "SLICER=$RUNNER_TEMP/Slicer.app/Contents/MacOS/Slicer" >> "$GITHUB_ENV"
          echo "CBCT2CT_TRAINING_PYTHON=$(command -v python)" >> "$GITHUB_ENV"

      - name: Run the self-tests on the extension's archive
        run: |
          python scripts/package_extension.py build/CBCT2CT.zip
          python -m zipfile --extract build/CBCT2CT.zip build/archive
          "$SLICER" --testing --no-splash --python-script "$PWD/Testing/in_slicer.py" \
            --additional-module-path "$PWD/build/archive/CBCT2CT/lib/Slicer-5.12/qt-scripted-modules"
          test "$(tail -n 1 build/self-tests.txt)" = Passed
      - name: Show what they said
        if: always()
        run: cat build/self-tests.txt
