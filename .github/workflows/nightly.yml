# The nightly job, on self-hosted runners that have the label `tenstorrent`. See docs/nightly.md.
#
# The repository variable DEVRUN_HOME names a folder for the history and the logs, by default ~/devrun-nightly.
# With more than one host it must be a folder that all of them mount.
name: nightly

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:
    inputs:
      new_baseline:
        description: Allow a night with no baseline, as on a new type of card
        type: boolean
        default: false

permissions:
  contents: read

concurrency:
  group: nightly

jobs:
  shard:
    runs-on: [self-hosted, linux, tenstorrent]
    timeout-minutes: 360
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    steps:
      - name: Choose the folders
        id: folders
        env:
          DEVRUN_HOME: ${{ vars.DEVRUN_HOME }}
          SHARD: ${{ matrix.shard }}
        # Outside the checkout, which is cleaned. Without the old `latest`, last night cannot pass for tonight.
        run: |
          home=${DEVRUN_HOME:-$HOME/devrun-nightly}
          rm -f "$home/shard-$SHARD/latest"
          printf 'history=%s\nlogs=%s\n' "$home/history" "$home/shard-$SHARD" >>"$GITHUB_OUTPUT"
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Run the suite
        env:
          HISTORY: ${{ steps.folders.outputs.history }}
          LOGS: ${{ steps.folders.outputs.logs }}
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
          # After the first night, a missing baseline means that the history was lost.
          BASELINE: ${{ (github.run_number == 1 || inputs.new_baseline) && '--no-require-baseline' || '--require-baseline' }}
        # exec, so that a cancellation reaches devrun and it still writes its reports.
        run: >-
          exec bin/devrun suite probes/nightly.toml
          --shard "$SHARD" --night "$GITHUB_RUN_ID" --history "$HISTORY" --log-dir "$LOGS" "$BASELINE"
      - uses: actions/upload-artifact@v4
        if: always() && steps.folders.outcome == 'success'
        with:
          name: shard-${{ matrix.shard }}
          path: ${{ steps.folders.outputs.logs }}/latest/
          overwrite: true
          retention-days: 14

  report:
    needs: shard
    if: always()
    runs-on: [self-hosted, linux, tenstorrent]
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: night
      - name: Merge the shards
        run: bin/devrun report night/shard-* --out night
      - name: Show the summary
        if: always()
        run: cat night/summary.md >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report
          path: |
            night/report.html
            night/summary.md
            night/junit.xml
          overwrite: true
