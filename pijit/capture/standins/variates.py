"""What the methods of NumPy's generators do once they have drawn. An exit after a draw goes on in one of these."""

from pijit.capture.standins import register
from pijit.platform.light_typing import Any


def after_permutation(order: Any, count: int) -> Any:
    """Finish a `RandomState`'s choice of numbers without replacement."""
    return order[:count]


def correlated(normals: Any, product: Any, factor: Any, mean: Any, rows: Any) -> Any:
    return mean + product(normals, factor)[rows]


def correlated_view(normals: Any, product: Any, factor: Any, mean: Any, rows: Any) -> Any:
    """The same for the releases in which `multivariate_normal` gives a view."""
    return (mean + product(normals, factor))[rows]


register(globals())
