"""One module for each contender, all doing the work of `workload`.

Each has `opened(places)`, an async context manager that yields `converse(run_id, request)`. That
plays a whole run, with the user's answer in a second call that loads the run from its store, and
returns the closing reply.

Each also has `chatting(places)`, which yields `say(name, text)`. That is one message of the named
conversation, as a web app would handle it: it loads the conversation, asks the model, saves, and
returns the reply.

A variant is a function of the places and of one of these two, which it opens with other options.
"""
