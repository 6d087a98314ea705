# Written by `truewheel ci export github release --release`. Do not edit.
name: release

'on':
  push:
    tags:
    - tapegrad-v[0-9]*
    - tapegrad-v[vV][0-9]*
permissions: {}

concurrency:
  group: ${{ github.workflow_ref }}
  cancel-in-progress: false

defaults:
  run:
    shell: bash

jobs:
  sdist:
    name: sdist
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
      run: truewheel ci export github release --release --check 292cf820e6d2593d1af8a04e
    - name: Refuse to publish without a version's tag
      run: truewheel ci check-tag release --tag "$TAG" >> "$GITHUB_OUTPUT"
      id: tag
      env:
        TAG: ${{ github.ref_type == 'tag' && github.ref_name || '' }}
    - name: Make the sdist
      run: truewheel release --matrix release --sdist-only --out parts/sdist --reports wheelhouse
    - name: Pack the sources for other runners
      run: truewheel ci stage release --sdist parts/sdist --out handover
    - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: part-sdist
        path: parts/sdist
        include-hidden-files: true
        if-no-files-found: error
    - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: handover
        path: handover
        include-hidden-files: true
        if-no-files-found: error
    - if: ${{ failure() }}
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: reports-sdist
        path: wheelhouse
        include-hidden-files: true
        if-no-files-found: ignore
        overwrite: true

  hermetic:
    name: ${{ matrix.cell }}
    needs:
    - sdist
    runs-on: ubuntu-latest
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        include:
        - {cell: cp310-x86_64-release}
        - {cell: cp311-x86_64-release}
        - {cell: cp312-x86_64-release}
        - {cell: cp313-x86_64-release}
        - {cell: cp314-x86_64-release}
        - {cell: cp314t-x86_64-release}
        - {cell: cp315-x86_64-release}
        - {cell: cp310-x86_64-release+avx2}
        - {cell: cp311-x86_64-release+avx2}
        - {cell: cp312-x86_64-release+avx2}
        - {cell: cp313-x86_64-release+avx2}
        - {cell: cp314-x86_64-release+avx2}
        - {cell: cp314t-x86_64-release+avx2}
        - {cell: cp315-x86_64-release+avx2}
        - {cell: cp310-aarch64-release+cross-compile}
        - {cell: cp311-aarch64-release+cross-compile}
        - {cell: cp312-aarch64-release+cross-compile}
        - {cell: cp313-aarch64-release+cross-compile}
        - {cell: cp314-aarch64-release+cross-compile}
        - {cell: cp314t-aarch64-release+cross-compile}
        - {cell: cp310-x86_64-musllinux}
        - {cell: cp311-x86_64-musllinux}
        - {cell: cp312-x86_64-musllinux}
        - {cell: cp313-x86_64-musllinux}
        - {cell: cp314-x86_64-musllinux}
        - {cell: cp314t-x86_64-musllinux}
        - {cell: cp315-x86_64-musllinux}
        - {cell: cp310-aarch64-musllinux+cross-compile}
        - {cell: cp311-aarch64-musllinux+cross-compile}
        - {cell: cp312-aarch64-musllinux+cross-compile}
        - {cell: cp313-aarch64-musllinux+cross-compile}
        - {cell: cp314-aarch64-musllinux+cross-compile}
        - {cell: cp314t-aarch64-musllinux+cross-compile}
        - {cell: cp315-aarch64-musllinux+cross-compile}
        - {cell: cp310-x86_64-windows}
        - {cell: cp311-x86_64-windows}
        - {cell: cp312-x86_64-windows}
        - {cell: cp313-x86_64-windows}
        - {cell: cp314-x86_64-windows}
        - {cell: cp314t-x86_64-windows}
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
    - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        name: part-sdist
        path: parts/sdist
    - name: Build and test
      run: truewheel release --matrix release --sdist parts/sdist --only "$CELL" --out "parts/$CELL" --reports wheelhouse
    - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: part-${{ matrix.cell }}
        path: parts/${{ matrix.cell }}
        include-hidden-files: true
        if-no-files-found: error
    - if: ${{ failure() }}
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: reports-${{ matrix.cell }}
        path: wheelhouse
        include-hidden-files: true
        if-no-files-found: ignore
        overwrite: true

  retest:
    name: ${{ matrix.cell }} on Windows
    needs:
    - hermetic
    runs-on: windows-latest
    permissions: {}
    strategy:
      fail-fast: false
      matrix:
        include:
        - {cell: cp310-x86_64-windows, python: '3.10'}
        - {cell: cp311-x86_64-windows, python: '3.11'}
        - {cell: cp312-x86_64-windows, python: '3.12'}
        - {cell: cp313-x86_64-windows, python: '3.13'}
        - {cell: cp314-x86_64-windows, python: '3.14'}
        - {cell: cp314t-x86_64-windows, python: '3.14t'}
    env:
      CELL: ${{ matrix.cell }}
      PART: ${{ matrix.cell }}
      PYTHON: ${{ matrix.python }}
    steps:
    - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: '3.12'
    - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        name: handover
        path: ${{ runner.temp }}/handover
    - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        name: part-${{ matrix.cell }}
        path: ${{ runner.temp }}/parts/${{ matrix.cell }}
    - name: Install uv, which installs the cell's Python
      run: python -m pip install uv
      working-directory: ${{ runner.temp }}
      shell: pwsh
    - name: Unpack the sdist
      run: python -m tarfile --filter tar -e handover/sources.tar sources
      working-directory: ${{ runner.temp }}
      shell: pwsh
    - name: Test the wheel
      run: python -m uv run --no-project --python "$env:PYTHON" handover/retest.py "$env:CELL" sources "parts/$env:PART"
      working-directory: ${{ runner.temp }}
      shell: pwsh

  gather:
    name: gather
    needs:
    - hermetic
    - retest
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
    - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        pattern: part-*
        path: parts
    - name: Gather the release
      run: truewheel release --matrix release --gather parts --out dist --reports wheelhouse
    - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: release
        path: dist
        include-hidden-files: true
        if-no-files-found: error
    - if: ${{ failure() }}
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: reports-gather
        path: wheelhouse
        include-hidden-files: true
        if-no-files-found: ignore
        overwrite: true

  publish:
    name: publish
    needs:
    - gather
    runs-on: ubuntu-latest
    environment: pypi
    permissions:
      contents: read
      id-token: write # for trusted publishing and attestations
      attestations: write # to store the attestations
    steps:
    - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
      with:
        submodules: true
        persist-credentials: false
    - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: '3.12'
    - name: Install truewheel
      run: python -m pip install .
    - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        name: release
        path: ${{ runner.temp }}/dist
    - name: Verify
      run: truewheel verify dist
      working-directory: ${{ runner.temp }}
    - if: ${{ !github.event.repository.private }}
      uses: actions/attest@1e69f48acb82d1966a394da916b4c1698aa569d6 # v4.2.2
      with:
        subject-path: |-
          ${{ runner.temp }}/dist/*.whl
          ${{ runner.temp }}/dist/*/*.whl
          ${{ runner.temp }}/dist/*.tar.gz
          ${{ runner.temp }}/dist/SHA256SUMS
    - name: Publish
      run: truewheel publish dist
      working-directory: ${{ runner.temp }}
# sha256: 73197bb07d46febbeb5e667980ece087b78cd916ddebe8694f1bf3b02a9f05b5
