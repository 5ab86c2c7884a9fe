name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    container:
      image: python:3.11-bookworm
      # The tests look for processes that were left behind, so something has to reap the dead ones.
      options: --init
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - name: Install nvcc
        run: |
          pip install --quiet --target /opt/cuda 'cuda-toolkit[nvcc,cudart,cccl]==13.0.*'
          echo /opt/cuda/nvidia/cu13/bin >> "$GITHUB_PATH"
      - run: .ci/run

  release:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: check
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - run: pipx run build
      - name: Attach the wheel, if its version is the tag's
        run: gh release create "$GITHUB_REF_NAME" --draft dist/*-"${GITHUB_REF_NAME#v}"-*.whl dist/*.tar.gz
        env:
          GH_TOKEN: ${{ github.token }}
