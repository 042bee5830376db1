"""One module for each contender, all doing the work of `workload`.

Each has `opened(places)`, an async context manager that yields `converse(run_id, request)`. That
plays a whole run, with the user's answer in a second call that loads the run from its store, and
returns the closing reply.
"""
