"""Compiled regions as values, which another process can install.

`catalogue.py` names the files. A file holds a parcel (`parcels.py`): machine code, and *rows* that say how to find or
make each object that the code mentions (`rows.py`). `writing.py` makes the rows, and only a process that has compiled
needs it. An object of the program's is found by a path (`paths.py`), and must have the same `facts.py` as before.
"""
