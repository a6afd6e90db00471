"""Functions without loops, each call of which is short. `NAME_args()` makes the arguments of `NAME`."""


class Point:
    def __init__(self, x, y):
        self.x = x
        self.y = y


def mix(p, q, t):
    return Point(p.x + (q.x - p.x) * t, p.y + (q.y - p.y) * t)


def ease(x1, y1, x2, y2, t):
    """A point of an animation's timing curve, a cubic Bezier. It has two callees: `mix` and `Point.__init__`."""
    start, pull, push, end = Point(0.0, 0.0), Point(x1, y1), Point(x2, y2), Point(1.0, 1.0)
    a, b, c = mix(start, pull, t), mix(pull, push, t), mix(push, end, t)
    point = mix(mix(a, b, t), mix(b, c, t), t)
    return point.x, point.y


def ease_args():
    return 0.25, 0.1, 0.25, 1.0, 0.3


def _lerp(a, b, t):
    return a + (b - a) * t


def _clamp(x, low=0.0, high=1.0):
    return min(max(x, low), high)


def blend(red, green, blue, towards, t):
    """A colour moved towards grey. Its callees only compute."""
    return _clamp(_lerp(red, towards, t)), _clamp(_lerp(green, towards, t)), _clamp(_lerp(blue, towards, t))


def blend_args():
    return 0.2, 0.9, 1.4, 0.5, 0.3


def _square(x):
    return x * x


def _add(a, b):
    return a + b


def norm(a, b):
    """Its calls cost less than their guards would, so it is to be left as it is."""
    return _add(_square(a), _square(b))


def norm_args():
    return 3.0, 4.0
