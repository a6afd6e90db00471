"""Rules for NumPy's functions and of the methods of arrays. Importing this package registers them."""

from pijit.capture.numpy.functions import (
    algebra,
    arranging,
    compound,
    constructors,
    elements,
    inlined,
    searching,
    statistics,
)

__all__ = [
    "algebra",
    "arranging",
    "compound",
    "constructors",
    "elements",
    "inlined",
    "searching",
    "statistics",
]
