"""Decides what is hot, how long it is observed, what pays and what is kept.

All of it is pure functions of the values in `facts.py`. The time is one of their arguments.
"""
