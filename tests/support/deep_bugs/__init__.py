"""Five agents, each with two bugs that are switched on by name."""

from . import bank, clinic, insurance, it_access, travel

AGENTS = {
    "bank": bank,
    "clinic": clinic,
    "travel": travel,
    "insurance": insurance,
    "it_access": it_access,
}
BUGS = {bug: module for module in AGENTS.values() for bug in module.PATHS}
