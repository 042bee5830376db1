"""Counterexamples that the check once found in the engine."""

from planted_bugs import Shop, charge, flow, ordering

from phasegate.models import Call
from phasegate.phases import Exit, Phase
from phasegate.testing import Simulation


def test_a_last_word_cannot_turn_a_run_back_once_it_has_paid():
    back = Exit("order", offer="Change the order.")
    pay = Phase("pay", "Charge.", tools=[charge], exits=[Exit("done", lambda s: s.paid), back])
    with Simulation(flow(ordering(Exit("pay")), pay)) as sim:
        sim.start("Hello")
        sim.reply(Call("set_amount"))
        sim.send("Wait, make it two")
        sim.reply(Call("charge"))
        assert not sim.request.tools
        sim.reply(Call("go_to_order"))
        assert (sim.run.status, sim.run.state) == ("completed", Shop(amount=1, paid=True))


def test_a_blank_message_of_an_exit_is_not_sent_to_the_model():
    with Simulation(flow(ordering(Exit("done", message=" ")))) as sim:
        sim.start("Hello")
        sim.reply(Call("set_amount"))
        sim.follow_up("Again")
        assert all(message.content.strip() for message in sim.request.messages)
