"""The nightly job: what to run, where and in which order. `night` says what the runs amount to."""
