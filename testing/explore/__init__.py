"""Searches for trails through a workflow, as a coverage-guided fuzzer does."""
