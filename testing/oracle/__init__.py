"""The oracle: it watches a simulated run, and says when a guarantee is broken."""
