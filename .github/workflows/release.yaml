name: Release

# A tag publishes a release. Started by hand, the workflow only builds and checks the files.
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        # A program needs the glibc that it was linked with, at most. `dist` checks that RHEL 9's is enough.
        runner: [ubuntu-22.04, ubuntu-22.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal --component llvm-tools && rustup default 1.95
      - name: Check that the tag names the workspace's version
        if: github.ref_type == 'tag'
        run: grep --fixed-strings --line-regexp "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: cargo xtask dist --image
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/dist/v*/*

  publish:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: built
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        # Both builds have the JSON Schema, and one folder keeps one copy of it.
        run: |
          mkdir files
          find built -type f -exec cp {} files \;
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes files/*
