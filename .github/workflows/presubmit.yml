# Written by `truewheel ci export github presubmit`. Do not edit.
name: presubmit

'on':
  push: {}
  pull_request: {}
  workflow_dispatch: {}
permissions: {}

concurrency:
  group: ${{ github.workflow_ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

jobs:
  check:
    name: check
    runs-on: ubuntu-latest
    permissions:
      contents: read
    steps:
    - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
      with:
        fetch-depth: 0
        submodules: recursive
        lfs: true
        persist-credentials: false
    - name: Fetch the large files of submodules
      run: git submodule foreach --recursive 'git lfs install --local && git lfs pull'
    - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: '3.12'
    - name: Install truewheel
      run: python -m pip install .
    - name: Refuse a stale pipeline
      run: truewheel ci export github presubmit --check a8ea53e6e2bb57eb949e5e22

  hermetic:
    name: ${{ matrix.cell }}
    needs:
    - check
    runs-on: ubuntu-latest
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        include:
        - {cell: cp310-x86_64-release}
        - {cell: cp314-x86_64-release}
        - {cell: cp314-x86_64-release+avx2}
    env:
      CELL: ${{ matrix.cell }}
    steps:
    - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
      with:
        fetch-depth: 0
        submodules: recursive
        lfs: true
        persist-credentials: false
    - name: Fetch the large files of submodules
      run: git submodule foreach --recursive 'git lfs install --local && git lfs pull'
    - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: '3.12'
    - name: Install truewheel
      run: python -m pip install .
    - name: Name the caches
      id: cache
      run: truewheel ci cache-key presubmit --only "$CELL" >> "$GITHUB_OUTPUT"
    - if: ${{ github.ref_type != 'tag' }}
      uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: |-
          ~/.cache/truewheel/v1/conda-packages
          ~/.cache/truewheel/v1/downloads
          ~/.cache/truewheel/v1/crates
          ~/.cache/truewheel/v1/repositories
        key: truewheel-downloads-${{ steps.cache.outputs.downloads }}
    - if: ${{ github.ref_type != 'tag' }}
      uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: |-
          ~/.cache/truewheel/v1/compiler-cache
          ~/.cache/truewheel/v1/results
          ~/.cache/truewheel/v1/history
          ~/.cache/truewheel/v1/built
          ~/.cache/truewheel/v1/recipes
          ~/.cache/truewheel/v1/seals
        key: truewheel-${{ matrix.cell }}:${{ steps.cache.outputs.downloads }}:${{ github.sha }}
        restore-keys: 'truewheel-${{ matrix.cell }}:'
    - name: Build and test
      run: truewheel ci run presubmit --only "$CELL" --reports "wheelhouse/.reports/$CELL"
    - name: Show the summary
      if: ${{ !cancelled() }}
      run: cat "wheelhouse/.reports/$CELL/summary.md" >> "$GITHUB_STEP_SUMMARY"
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: cell-${{ matrix.cell }}
        path: wheelhouse
        include-hidden-files: true
        if-no-files-found: ignore
        overwrite: true

  gather:
    name: gather
    needs:
    - check
    - hermetic
    if: ${{ !cancelled() && needs.check.result == 'success' }}
    runs-on: ubuntu-latest
    permissions: {}
    steps:
    - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        pattern: cell-*
        merge-multiple: true
        path: ${{ runner.temp }}/wheelhouse
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: wheelhouse
        path: ${{ runner.temp }}/wheelhouse
        include-hidden-files: true
        if-no-files-found: ignore
        overwrite: true

  attest:
    name: attest
    needs:
    - hermetic
    - gather
    if: ${{ github.ref_type == 'tag' && !github.event.repository.private }}
    runs-on: ubuntu-latest
    permissions:
      id-token: write # for trusted publishing and attestations
      attestations: write # to store the attestations
    steps:
    - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        name: wheelhouse
        path: ${{ runner.temp }}/wheelhouse
    - uses: actions/attest@1e69f48acb82d1966a394da916b4c1698aa569d6 # v4.2.2
      with:
        subject-path: ${{ runner.temp }}/wheelhouse/**/*.whl
# sha256: 65ecb3bf91b40948d66f84869d018f8b1cfe69f370046ebaedbe58eec6c43f6f
