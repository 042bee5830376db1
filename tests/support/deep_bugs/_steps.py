"""Shorthand for walking a Simulation by hand."""

from phasegate.models import Call


def call(sim, tool, /, **arguments):
    sim.reply(Call(tool, arguments))


def go(sim, phase):
    sim.reply(Call(f"go_to_{phase}"))
