"""Short ways to put a store into a state: those of the shipped contract suite."""

from phasegate.store.contract.steps import BIG, eventually, held, ids, listing, write

__all__ = ["BIG", "eventually", "held", "ids", "listing", "write"]
