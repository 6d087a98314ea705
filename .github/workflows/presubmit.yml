# Written by `truewheel ci export github presubmit`. Do not edit.
name: presubmit
'on':
- push
- pull_request
- workflow_dispatch
permissions:
  contents: read
defaults:
  run:
    shell: bash
jobs:
  cp310-x86_64-release:
    name: cp310-x86_64-release
    runs-on: ubuntu-latest
    steps:
    - uses: actions/checkout@v6
      with:
        fetch-depth: 0
        submodules: recursive
        persist-credentials: false
    - uses: actions/setup-python@v6
      with:
        python-version: '3.12'
    - uses: actions/cache@v5
      with:
        path: |-
          ~/.cache/truewheel/v1/conda-packages
          ~/.cache/truewheel/v1/downloads
        key: truewheel-0.2.0-gcc-x86_64-cp310:${{ hashFiles('**/truewheel.lock') }}
        restore-keys: 'truewheel-0.2.0-gcc-x86_64-cp310:'
    - uses: actions/cache@v5
      with:
        path: |-
          ~/.cache/truewheel/v1/compiler-cache
          ~/.cache/truewheel/v1/results
          ~/.cache/truewheel/v1/history
          ~/.cache/truewheel/v1/built
          ~/.cache/truewheel/v1/seals
        key: truewheel-cp310-x86_64-release:${{ github.sha }}
        restore-keys: 'truewheel-cp310-x86_64-release:'
    - run: python -m pip install .
    - run: truewheel ci run presubmit --only cp310-x86_64-release --reports wheelhouse/.reports/cp310-x86_64-release
    - if: ${{ !cancelled() }}
      run: cat wheelhouse/.reports/cp310-x86_64-release/summary.md >> "$GITHUB_STEP_SUMMARY"
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v7
      with:
        name: cell-cp310-x86_64-release
        path: wheelhouse
        include-hidden-files: true
        if-no-files-found: ignore
  cp314-x86_64-release:
    name: cp314-x86_64-release
    runs-on: ubuntu-latest
    steps:
    - uses: actions/checkout@v6
      with:
        fetch-depth: 0
        submodules: recursive
        persist-credentials: false
    - uses: actions/setup-python@v6
      with:
        python-version: '3.12'
    - uses: actions/cache@v5
      with:
        path: |-
          ~/.cache/truewheel/v1/conda-packages
          ~/.cache/truewheel/v1/downloads
        key: truewheel-0.2.0-gcc-x86_64-cp314:${{ hashFiles('**/truewheel.lock') }}
        restore-keys: 'truewheel-0.2.0-gcc-x86_64-cp314:'
    - uses: actions/cache@v5
      with:
        path: |-
          ~/.cache/truewheel/v1/compiler-cache
          ~/.cache/truewheel/v1/results
          ~/.cache/truewheel/v1/history
          ~/.cache/truewheel/v1/built
          ~/.cache/truewheel/v1/seals
        key: truewheel-cp314-x86_64-release:${{ github.sha }}
        restore-keys: 'truewheel-cp314-x86_64-release:'
    - run: python -m pip install .
    - run: truewheel ci run presubmit --only cp314-x86_64-release --reports wheelhouse/.reports/cp314-x86_64-release
    - if: ${{ !cancelled() }}
      run: cat wheelhouse/.reports/cp314-x86_64-release/summary.md >> "$GITHUB_STEP_SUMMARY"
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v7
      with:
        name: cell-cp314-x86_64-release
        path: wheelhouse
        include-hidden-files: true
        if-no-files-found: ignore
  cp314-x86_64-release--avx2:
    name: cp314-x86_64-release+avx2
    runs-on: ubuntu-latest
    steps:
    - uses: actions/checkout@v6
      with:
        fetch-depth: 0
        submodules: recursive
        persist-credentials: false
    - uses: actions/setup-python@v6
      with:
        python-version: '3.12'
    - uses: actions/cache@v5
      with:
        path: |-
          ~/.cache/truewheel/v1/conda-packages
          ~/.cache/truewheel/v1/downloads
        key: truewheel-0.2.0-gcc-x86_64-cp314:${{ hashFiles('**/truewheel.lock') }}
        restore-keys: 'truewheel-0.2.0-gcc-x86_64-cp314:'
    - uses: actions/cache@v5
      with:
        path: |-
          ~/.cache/truewheel/v1/compiler-cache
          ~/.cache/truewheel/v1/results
          ~/.cache/truewheel/v1/history
          ~/.cache/truewheel/v1/built
          ~/.cache/truewheel/v1/seals
        key: truewheel-cp314-x86_64-release+avx2:${{ github.sha }}
        restore-keys: 'truewheel-cp314-x86_64-release+avx2:'
    - run: python -m pip install .
    - run: truewheel ci run presubmit --only cp314-x86_64-release+avx2 --reports wheelhouse/.reports/cp314-x86_64-release+avx2
    - if: ${{ !cancelled() }}
      run: cat wheelhouse/.reports/cp314-x86_64-release+avx2/summary.md >> "$GITHUB_STEP_SUMMARY"
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v7
      with:
        name: cell-cp314-x86_64-release+avx2
        path: wheelhouse
        include-hidden-files: true
        if-no-files-found: ignore
  gather:
    needs:
    - cp310-x86_64-release
    - cp314-x86_64-release
    - cp314-x86_64-release--avx2
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions:
      contents: read
      id-token: write
      attestations: write
    steps:
    - uses: actions/download-artifact@v8
      with:
        pattern: cell-*
        merge-multiple: true
        path: wheelhouse
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v7
      with:
        name: wheelhouse
        path: wheelhouse
        include-hidden-files: true
        if-no-files-found: ignore
    - if: ${{ github.ref_type == 'tag' && !github.event.repository.private && !contains(needs.*.result, 'failure') }}
      uses: actions/attest-build-provenance@v3
      with:
        subject-path: wheelhouse/**/*.whl
# sha256: c5d77c475511439a596c6fda7d5f37622605a4215ad60805fb4b1758a4e70c5d
