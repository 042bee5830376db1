"""Child runs: a call of `workflow.as_tool()` is a run of its own, with its own journal and lease.

A child works only when its parent says so, one leg at a time:

1. The gate lets the call through (`Spawned`). The child's id is the parent's and the call's key.
2. When there is room, the parent grants a leg, with a share of its budget (`Granted`).
3. Its driver creates the child or posts to its inbox, records that (`Delivered`), and lets go.
4. Any driver takes the child up. When it rests, it posts a `ChildRested` to the parent.
5. A child that waits gets another leg when a person has answered, through the parent, or when its
   timer is due. One that has spent its share gets one when there is more.
6. When a child has ended and all earlier calls are settled, its result is taken as a tool's is.

Steps 3 and 4 are repeated after a crash. Their commands have fixed ids, so each counts once. A
parent that leaves its phase, ends or is cancelled cancels the children that it still has.

    define    tool.py
    fold      children.py
    decide    legs.py, routing.py
    perform   ../runtime/family.py
"""
