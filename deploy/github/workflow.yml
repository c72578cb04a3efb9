# Copy to .github/workflows/, and add the secrets HIPFARM_URL and HIPFARM_TOKEN.
# Pushes to main record the baseline. Pull requests are gated against it.
name: GPU tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  hipfarm:
    runs-on: self-hosted # needs hipfarm and your compiler, and no GPU
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build # your own build, which leaves a hipfarm.toml in build/
        run: cmake -B build && cmake --build build
      - uses: ./deploy/github
        with:
          url: ${{ secrets.HIPFARM_URL }}
          token: ${{ secrets.HIPFARM_TOKEN }}
          suite: build
          devices: arch=gfx942
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: junit
          path: junit.xml
          if-no-files-found: ignore
