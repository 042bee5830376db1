"""What `phasegate serve` adds to the service, so that it can stand on a shop's public site.

application.py  builds the app from a `Site`, which holds the owner's settings (settings.py)
service.py      the service, with the limits, the daily cap and the tracked links
visitors.py     anonymous visitors: who they are, and how much they may send
totals.py       what is counted for the owner, and ledger.py how it is stored
costs.py        what the model's work costs
retention.py    deletes old conversations
cards.py        the parts of a card that the shop needs
"""
