"""The chaos run: payments through workers and a store that fail. See docs/workers.md."""
