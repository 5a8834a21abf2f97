"""The nightly job: its plan, its journal, its workers and its verdict."""
