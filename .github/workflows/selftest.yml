# SPDX-License-Identifier: GPL-2.0-only
# Runs `kvmsched selftest` from the package, on the runner's own kernel. See docs/internals.md.
name: selftest

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    # Naming the shell sets pipefail, without which tee would hide a failure.
    shell: bash

jobs:
  selftest:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Build the package
        run: make deb

      - name: Install the package
        run: sudo apt-get install --yes ./build/kvmsched_*.deb

      - name: Describe the host
        run: |
          uname -a
          lscpu
          kvmsched status

      # The runner has no other users, and is thrown away after the job.
      - name: Run the selftest
        run: |
          { sudo kvmsched selftest --json --allow-core-sched | tee selftest.json; } 2>&1 |
            tee selftest.log

      - name: Show the result
        if: ${{ !cancelled() && hashFiles('selftest.json') != '' }}
        run: jq . selftest.json

      - name: Keep the result
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: selftest
          path: |
            selftest.json
            selftest.log
