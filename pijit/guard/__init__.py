"""What compiled code assumes about the world outside its arguments, and how that is checked.

An assumption (`assumptions.py`) is an origin (`origins.py`) with a test (`tests.py`). Each origin and each test has
three forms, side by side:

    Python     `read`, `passes`   says whether the assumption holds; the other two are quick ways to know that it does
    bytecode   `emit`             writes instructions that miss, through the protocol `Code`
    native     `watch`            names words of memory that must not change, through the protocol `Rows`

A quick form never passes when the Python form fails. It may miss after a harmless change; the Python form is then
asked, and the quick form is refreshed. The protocols are in `forms.py`, and the back ends implement them.
"""
