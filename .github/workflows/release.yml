name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, python: .venv/bin/python, app: dist/RegStudio/regstudio-cli }
          - { os: macos-latest, python: .venv/bin/python, app: dist/RegStudio.app/Contents/MacOS/regstudio-cli }
          - { os: windows-latest, python: .venv/Scripts/python.exe, app: dist/RegStudio/regstudio-cli.exe }
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - if: runner.os == 'macOS'
        run: brew install libomp
      - if: runner.os == 'Windows'
        run: choco install nsis --no-progress
      # With CI set, a test fails without ../shared/data, which may not be redistributed to this runner.
      - run: env -u CI python scripts/run_tests.py
      - run: python installers/build.py
      - run: ${{ matrix.python }} installers/check.py ${{ matrix.app }}
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.os }}
          path: |
            dist/*.deb
            dist/*.tar.gz
            dist/*.dmg
            dist/*-setup.exe
          if-no-files-found: error

  publish:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" ./* --draft --repo "$GITHUB_REPOSITORY" --title "RegStudio $GITHUB_REF_NAME"
        env:
          GH_TOKEN: ${{ github.token }}
