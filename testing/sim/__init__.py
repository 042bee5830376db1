"""Simulates one run on the real controller, with virtual time, crashes and failing tools."""
