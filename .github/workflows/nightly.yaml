name: Nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - uses: Swatinem/rust-cache@v2
      - run: cargo build --release --locked --workspace --bin kubestage
      - uses: actions/upload-artifact@v4
        with:
          name: kubestage
          path: target/release/kubestage
          retention-days: 1

  library:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Compile the libraries as users may
        run: cargo xtask package versions lowest

  headlines:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: control-plane
          create-args: --override-channels --channel conda-forge kubernetes-server=1.34.3 etcd
      - name: Compare the headline scenarios with a real control plane
        run: cargo xtask backends headlines
        shell: bash -el {0}

  kubelet:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: kubelet
          create-args: >-
            --override-channels --channel conda-forge
            kubernetes-server=1.34.3 kubernetes-client=1.34.3 kubernetes-node=1.34.3 etcd bubblewrap
      # The real kubelet is kept in user namespaces, which Ubuntu restricts.
      - run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Compare with the real kubelet, on other cases each night
        run: cargo xtask kubelet --cases 500 --jobs 40 --seed "${GITHUB_RUN_NUMBER}000"
        shell: bash -el {0}

  kind:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        kubernetes: [v1.33.7, v1.34.3, v1.35.0]
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: kubestage
      - uses: helm/kind-action@v1
        with:
          version: v0.31.0
          install_only: true
      - name: Run the bundled suite
        env:
          IMAGE: kindest/node:${{ matrix.kubernetes }}
          SHARD: ${{ matrix.shard }}/4
        run: |
          chmod +x kubestage
          ./kubestage run --backend kind --image "$IMAGE" --shard "$SHARD" --jobs 4 --timeout 20m --strict --out reports
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: kind-${{ matrix.kubernetes }}-${{ matrix.shard }}
          path: |
            reports/junit.xml
            reports/report.html

  explore:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: kubestage
      - name: Explore the headline scenarios, from another seed each night
        env:
          SHARD: ${{ matrix.shard }}/4
        run: |
          chmod +x kubestage
          ./kubestage explore --tag headline --runs 4000 --seed "$GITHUB_RUN_NUMBER" --shard "$SHARD" --out findings
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: findings-${{ matrix.shard }}
          path: findings
