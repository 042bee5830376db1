"""The service in AG-UI, the protocol of chat front ends. It is built on the views of /runs.

route.py       POST /ag-ui: acts on a request, and streams what follows
inputs.py      reads a request: its last user message, with files, and its decisions
threads.py     finds the run that a thread has come to, and passes a message to it
transcript.py  keeps the client's list of messages in step with the conversation
events.py      turns a run's news into steps, progress and a last event
"""
