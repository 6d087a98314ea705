# Written by `truewheel ci export github release --release`. Do not edit.
name: release
'on':
  push:
    tags:
    - tapegrad-v[0-9]*
permissions:
  contents: read
jobs:
  build:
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
    - run: python -m pip install .
    - run: truewheel release --matrix release --out dist --reports wheelhouse
    - uses: actions/upload-artifact@v7
      with:
        name: release
        path: dist
        include-hidden-files: true
    - if: ${{ failure() }}
      uses: actions/upload-artifact@v7
      with:
        name: reports
        path: wheelhouse
  publish:
    needs: build
    runs-on: ubuntu-latest
    environment: pypi
    permissions:
      contents: read
      id-token: write
      attestations: write
    steps:
    - uses: actions/checkout@v6
      with:
        fetch-depth: 0
        submodules: recursive
        persist-credentials: false
    - uses: actions/setup-python@v6
      with:
        python-version: '3.12'
    - run: python -m pip install .
    - uses: actions/download-artifact@v8
      with:
        name: release
        path: dist
    - run: truewheel verify dist
    - if: ${{ !github.event.repository.private }}
      uses: actions/attest-build-provenance@v3
      with:
        subject-checksums: dist/SHA256SUMS
    - run: truewheel publish dist
# sha256: 4e013f0fe725f75989a7e64381b4b6dd7aaf2f40abc31f03c70cf15572563da5
