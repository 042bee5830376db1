"""The commands of `phasegate`, which `cli.py` lists."""
