"""The work that an intent announces: requests to models, and calls of tools and verifiers."""
