"""Searches for the ways through a workflow, as a coverage-guided fuzzer does."""
