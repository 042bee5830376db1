"""`ProviderModel`: providers' own APIs, through Pydantic AI's model classes.

model.py      the public class, which checks its arguments and imports nothing heavy
catalog.py    the providers that can be named, and where their keys and addresses come from
clients.py    builds a provider's Pydantic AI model
session.py    sends one event loop's requests
translate.py  turns our messages into Pydantic AI's, and its responses into our replies
errors.py     turns its errors into ours
"""
