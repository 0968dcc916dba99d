name: tools
description: Installs Rust, Node, and a Python with pytest and the installers that the packages are tested with.

runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      with:
        python-version: "3.12"
    - uses: actions/setup-node@v6
      with:
        node-version: 24
    - shell: bash
      run: |
        rustup toolchain install 1.95 --profile minimal --no-self-update
        rustup default 1.95
        grep -E '^(pytest|setuptools)==' tests/requirements.txt |
          xargs python -m pip install --requirement tests/packages/installers.txt
