"""Reading GitLab's pipelines."""

import pytest

PIPELINE = """
    include: [local: /ci/shared.yml, template: Security/SAST.gitlab-ci.yml]
    variables: {CIBW_BUILD: "$ABI-*", CIBW_SKIP: "*musl*", ABI: cp312}
    workflow:
      rules:
        - if: $CI_COMMIT_TAG =~ /^\\d+\\./
          variables: {CIBW_TEST_COMMAND: all}
        - when: always
    .kept: &kept
      artifacts: {paths: [wheelhouse]}
    linux:
      <<: *kept
      extends: [.wheels]
      tags: [docker, $SIZE]
      variables: {SIZE: large, CIBW_ARCHS: $ARCH}
      parallel:
        matrix:
          - {ARCH: [x86_64, ppc64le], ABI: [cp312, cp313]}
          - {ARCH: i686}
    windows:
      <<: *kept
      tags: [saas-windows-medium-amd64]
      only: [tags]
      script:
        - !reference [.wheels, before_script]
        - $env:CIBW_SKIP = "*-win32"
        - py -m cibuildwheel
    branch-only:
      <<: *kept
      extends: .wheels
      tags: [saas-macos-medium-m1]
      rules: [if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH]
    upload:
      environment: production
      rules: [if: $CI_COMMIT_TAG]
      script: twine upload wheelhouse/*
"""
SHARED = """
    .wheels:
      variables: {CIBW_BEFORE_ALL: "echo $$HOME"}
      before_script: [pip install cibuildwheel==3.4.1]
      script: [cibuildwheel --output-dir wheelhouse]
"""


def test_a_tags_pipeline_is_read_with_all_that_it_extends_and_includes(imported):
    made = imported(files={".gitlab-ci.yml": PIPELINE, "ci/shared.yml": SHARED})
    linux = {f"{abi}-manylinux_{arch}" for abi in ("cp312", "cp313") for arch in ("x86_64", "ppc64le")}
    assert made.wheels == {*linux, "cp312-manylinux_i686", "cp312-win_amd64"}
    assert made.cells["cp313-manylinux_ppc64le"].runs_on == ("docker", "large")
    assert made.matrix["cibuildwheel-version"] == "3.4.1"
    assert made.settings == {"glibc": "2.28", "older-tags": True, "before-all": "echo $HOME", "test-command": "all"}
    assert made.policy == {"matrix": "release", "environment": "production"}
    assert "it includes Security/SAST.gitlab-ci.yml, which is not in this checkout" in made.notes


def test_a_job_that_extends_what_is_elsewhere_is_reported(imported):
    made = imported(files={".gitlab-ci.yml": "wheels: {extends: .remote}"})
    assert "WHEELS .gitlab-ci.yml, job wheels: it extends .remote, which is not in this checkout" in made.notes


@pytest.mark.parametrize(
    ("address", "note"),
    [
        ("${CI_API_V4_URL}/projects/${CI_PROJECT_ID}/packages/pypi", "an upload to another index"),
        ("https://git.example/projects/1/packages/pypi", "an upload to another index"),
        ("$INDEX", "its upload was taken to go to PyPI"),
    ],
)
def test_an_upload_to_another_index_is_not_silently_taken_for_one_to_pypi(imported, address, note):
    pipeline = f"""
        wheels:
          rules: [if: $CI_COMMIT_TAG]
          script:
            - cibuildwheel --only cp312-musllinux_x86_64
            - twine upload --repository-url "{address}" wheelhouse/*
          release: {{tag_name: v1}}
    """
    made = imported(files={".gitlab-ci.yml": pipeline})
    assert note in made.notes
    assert "the step: its release" in made.notes
    assert "triggers" not in made.policy
