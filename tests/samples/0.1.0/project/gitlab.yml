# Written by `truewheel ci export gitlab presubmit`. Do not edit.
stages:
- build
- gather
variables:
  TRUEWHEEL_CACHE: $CI_PROJECT_DIR/.truewheel
  GIT_DEPTH: '0'
  GIT_SUBMODULE_STRATEGY: recursive
cp312-x86_64-release:
  stage: build
  image: python:3.12
  services:
  - docker:dind
  variables:
    DOCKER_HOST: tcp://docker:2375
    DOCKER_TLS_CERTDIR: ''
  script:
  - python -m pip install truewheel==0.1.0
  - truewheel ci run presubmit --only cp312-x86_64-release --reports wheelhouse/.reports/cp312-x86_64-release
  artifacts:
    when: always
    paths:
    - wheelhouse
    reports:
      junit: wheelhouse/.reports/cp312-x86_64-release/junit.xml
  cache:
  - key: truewheel-0.1.0-gcc-x86_64-cp312
    paths:
    - .truewheel/v1/conda-packages
    - .truewheel/v1/downloads
    when: always
  - key: truewheel-cp312-x86_64-release
    paths:
    - .truewheel/v1/compiler-cache
    - .truewheel/v1/results
    - .truewheel/v1/history
    - .truewheel/v1/built
    - .truewheel/v1/seals
    when: always
cp313-x86_64-release:
  stage: build
  image: python:3.12
  services:
  - docker:dind
  variables:
    DOCKER_HOST: tcp://docker:2375
    DOCKER_TLS_CERTDIR: ''
  script:
  - python -m pip install truewheel==0.1.0
  - truewheel ci run presubmit --only cp313-x86_64-release --reports wheelhouse/.reports/cp313-x86_64-release
  artifacts:
    when: always
    paths:
    - wheelhouse
    reports:
      junit: wheelhouse/.reports/cp313-x86_64-release/junit.xml
  cache:
  - key: truewheel-0.1.0-gcc-x86_64-cp313
    paths:
    - .truewheel/v1/conda-packages
    - .truewheel/v1/downloads
    when: always
  - key: truewheel-cp313-x86_64-release
    paths:
    - .truewheel/v1/compiler-cache
    - .truewheel/v1/results
    - .truewheel/v1/history
    - .truewheel/v1/built
    - .truewheel/v1/seals
    when: always
cp312-x86_64-release+avx2:
  stage: build
  image: python:3.12
  services:
  - docker:dind
  variables:
    DOCKER_HOST: tcp://docker:2375
    DOCKER_TLS_CERTDIR: ''
  script:
  - python -m pip install truewheel==0.1.0
  - truewheel ci run presubmit --only cp312-x86_64-release+avx2 --reports wheelhouse/.reports/cp312-x86_64-release+avx2
  artifacts:
    when: always
    paths:
    - wheelhouse
    reports:
      junit: wheelhouse/.reports/cp312-x86_64-release+avx2/junit.xml
  cache:
  - key: truewheel-0.1.0-gcc-x86_64-cp312
    paths:
    - .truewheel/v1/conda-packages
    - .truewheel/v1/downloads
    when: always
  - key: truewheel-cp312-x86_64-release+avx2
    paths:
    - .truewheel/v1/compiler-cache
    - .truewheel/v1/results
    - .truewheel/v1/history
    - .truewheel/v1/built
    - .truewheel/v1/seals
    when: always
cp312-macos (not hermetic):
  stage: build
  tags:
  - saas-macos-medium-m1
  allow_failure: true
  variables:
    SOURCE:
      value: .
      expand: false
    CIBW_BUILD:
      value: cp312-macosx_*
      expand: false
  script:
  - python -m pip install "cibuildwheel>=4.4,<5"
  - python -m cibuildwheel --output-dir wheelhouse "$SOURCE"
  artifacts:
    when: always
    paths:
    - wheelhouse
gather:
  stage: gather
  image: python:3.12
  when: always
  variables:
    GIT_STRATEGY: none
  script:
  - find wheelhouse -name '*.whl'
  artifacts:
    paths:
    - wheelhouse
