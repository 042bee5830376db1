"""phasegate beside a hand-written loop and its peers. docs/performance.md gives the method."""
