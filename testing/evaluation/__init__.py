"""Evaluations: run a file of cases on a real model, and report how many pass."""
