name: tests
'on':
- push
- pull_request
- workflow_dispatch
permissions:
  contents: read
concurrency:
  group: ${{ github.workflow_ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}
jobs:
  nox:
    name: ${{ matrix.sessions }}
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        sessions: [lint typecheck, tests, slow-tests]
    steps:
    - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
      with:
        fetch-depth: 0
        persist-credentials: false
    - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: '3.12'
    - name: Prepare the machine for the tests
      if: ${{ endsWith(matrix.sessions, 'tests') }}
      run: |
        sudo apt-get update -qq
        sudo apt-get install -y -qq --no-install-recommends qemu-user gdb
        # Ubuntu forbids the user namespaces that bubblewrap needs.
        sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
    # As root, since some tests mount a small disk, and none may skip in CI.
    - run: xargs sudo env "PATH=$PATH" CI=true python3 ci/bootstrap.py -s <<< "$SESSIONS"
      env:
        SESSIONS: ${{ matrix.sessions }}
