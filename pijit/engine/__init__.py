"""The life of a gate.

`life.py` is the state machine: it answers each event with a new state and an order. `driver.py` and `exits.py` turn
what happens into events, and `gates.py`, `compiling.py` and `running.py` carry out the orders. The compiler is behind
`compiling.py`, which is imported only once something is hot.
"""
