"""Random NumPy programs, their arguments, and all that can be seen of running them."""

import pickle
import warnings
from dataclasses import dataclass

import numpy as np

from tests.watched_memory import watched, written_pages

DTYPES = "d d d d f f l l i ? b B h H I L D F".split()
SIZES = [0, 1, 1, 2, 3, 3, 4, 5, 7, 8, 9, 16, 33, 70, 130, 600, 2100]
LAYOUTS = ["c"] * 8 + ["fortran", "fortran", "strided", "inside", "reversed", "repeated", "swapped"]
NUMBERS = [
    "2",
    "3",
    "1",
    "0",
    "-1",
    "300",
    "0.5",
    "2.0",
    "1.5",
    "-0.25",
    "1e-3",
    "1e30",
    "True",
    "1j",
    "k",
    "k",
    "x",
    "x",
]
NUMBERS += ["np.float32(1.5)", "np.int64(3)", "np.float64(x)", "np.uint8(2)"]
OPERATORS = "+ + + - - * * * / / // % ** & | ^ << >> < <= == != > >=".split()
UFUNCS = {
    count: sorted(
        name
        for name, value in vars(np).items()
        if type(value) is np.ufunc and (value.nin, value.nout, value.signature) == (count, 1, None)
    )
    for count in (1, 2)
}
KEYS = ["1:", ":-1", "::2", "::-1", "k:", ":k", "0", "-1", "k", "None", "..., None", ":, 1:", ":, 0", "..., ::2", ":"]
KEYS += ["1:-1, 1:-1", "k, :k", "None, :", "...", ":, None", "slice(1, None)", "[k, 0]", ":, [0, k]"]
AXES = ["", "", "axis=0", "axis=-1", "axis=-1, keepdims=True", "axis=1", "axis=(0, 1)", "keepdims=True", "axis=k"]
AXES += ["axis=(0, 2)", "axis=(2, 0), keepdims=True"]
REDUCTIONS = "sum sum sum mean mean var std prod min max any all argmin argmax cumsum".split()
LIBRARY = "diag triu squeeze gradient trapezoid sinc angle nan_to_num rot90 ascontiguousarray fft.ifft fft.rfft".split()
LIBRARY += "fft.fft2 fft.rfftn fft.irfft2 linalg.svdvals linalg.eigvalsh cov corrcoef".split()
# What picks elements: vectors of indexes, a column of them, and masks.
PICKS = ["np.arange(3) % 2 - k", "np.arange(k)", "np.array([0, 1, 1], 'i')[::-1]", "np.arange(2)[:, None]", "k", "-1"]
PICKS += ["{name}.ravel()[: len({name})] > 1", "{name}[..., 0] > 1", "{name}[0] > 1", "np.eye(3, dtype='B').T"]
FORMS = [
    *["({a} {op} {b})"] * 12,
    *["({a} {op} {number})", "({number} {op} {a})"] * 4,
    *["np.{unary}({a})", "np.{binary}({a}, {b})", "{a}[{key}]"] * 3,
    *["{a}.{reduction}({axis})", "np.{reduction}({a}, {axis})"] * 3,
    "np.{binary}({a}, {number})",
    "np.{unary}({number})",
    "(-{a})",
    "(~{a})",
    "abs({a})",
    "np.sqrt(abs({a}))",
    "np.exp({a} * 0.01)",
    "({a} ** 2)",
    "np.where({a} > 1, {a}, {b})",
    "np.where({a}, {number}, {b})",
    "np.clip({a}, {number}, {number2})",
    "{a}.clip({b}, None)",
    "{a}.astype('{dtype}')",
    "{a}.copy()",
    "np.array({a})",
    "np.asarray({a}, '{dtype}')",
    "{a}.T",
    "{a}.real",
    "{a}.imag",
    "{a}.reshape(-1, 1)",
    "{a}.ravel()",
    "np.transpose({a}, (1, 0))",
    "np.roll({a}, k, -1)",
    "np.roll({a}, k)",
    "np.fmax({a}, {b})",
    "np.fmin({a}, {number})",
    "np.clip({a}, {b}, {number})",
    "np.linspace(x, 5, k + 3, False)",
    "np.empty_like({a})[:0]",
    "{a}[None, :1].copy()",
    "({a} > 1).any({axis})",
    "np.roll({a}, (1, -2), (0, 1))",
    "np.concatenate([{a}, {b}])",
    "np.stack(({a}, {b}), axis=-1)",
    "np.vstack([{a}, {b}])",
    "np.hstack(({a}, {b}))",
    "np.zeros_like({a})",
    "np.ones_like({a}, dtype='{dtype}')",
    "np.full_like({a}, {number})",
    "np.zeros({a}.shape, {b}.dtype)",
    "np.ones({a}.shape)",
    "np.full({a}.shape, {number})",
    "np.arange(len({a}))",
    "np.linspace(x, 5, len({a}))",
    "np.array([x, k, {a}[0]])",
    "np.zeros(3)",
    "({a} @ {b})",
    "np.dot({a}, {b})",
    "np.outer({a}, {b})",
    "np.linalg.norm({a})",
    "np.linalg.norm({a}, axis=-1)",
    "np.var({a}, ddof=1)",
    "np.diff({a}, axis=0)",
    "np.count_nonzero({a}, axis=-1)",
    "{a}.sum(axis=-1, dtype='{dtype}')",
    "{a}.swapaxes(0, -1)",
    "np.expand_dims({a}, 1)",
    "np.argsort({a})",
    "np.eye(len({a}))",
    "np.round({a})",
    "{a}.sum().item()",
    "np.array([{a}, {b}])",
    "np.array([row * 2 for row in {a}])",
    "np.array([[x, 1], [k, {number}]], '{dtype}')",
    "np.searchsorted({a}, {b})",
    "({a} @ {b})",
    "({a}.T @ {b})",
    "{a}.dot({b})",
    "{a}[{b} > 1]",
    "{a}[np.arange(k)]",
    "{a}[{a} > 1]",
    "{a}[{a}.argmax(0) - 1]",
    "{a}[({b} > 1).astype('{dtype}')]",
    "np.maximum({a}, {b})",
    "({a} % 4)",
    "({a} // 8)",
    "np.sort({a}, axis=0)",
    "np.argsort({a}, kind='stable')",
    "np.where({a})[-1]",
    "np.flatnonzero({a})",
    "np.bincount(({a} > 1).astype(int), {b}, k)",
    "np.take({a}, k, axis=-1)",
    "np.repeat({a}, k)",
    "np.trace({a})",
    "{a}.diagonal(k)",
    "np.array({a}.tolist())",
    "np.count_nonzero({a})",
    "np.einsum('...i,...i', {a}, {b})",
    "np.einsum('ij->ji', {a})",
    "np.inner({a}, {b})",
    "np.vdot({a}, {b})",
    "np.convolve({a}, {b}, 'same')",
    "np.correlate({a}, {b})",
    "np.interp({a}, {b}, {b})",
    "np.linalg.solve({a}, {b})",
    "np.linalg.inv({a})",
    "np.linalg.det({a})",
    "np.linalg.norm({a}, 1, axis=0)",
    "np.linalg.norm({a}, np.inf)",
    "np.{binary}.accumulate({a})",
    "np.{binary}.outer({a}, {b})",
    "np.maximum.accumulate({a}, axis=-1)",
    "np.add.reduce({a})",
    "np.ptp({a}, axis=0)",
    "np.average({a}, axis=-1)",
    "np.mean([x, {number}])",
    "np.round({a}, k)",
    "np.diff({a}, 2)",
    "np.isclose({a}, {b})",
    "np.allclose({a}, {b}, atol=x)",
    "np.array_equal({a}, {b})",
    "np.clip(x, {number}, {number2})",
    "np.cross({a}[:3], {b}[:3])",
    "np.pad({a}, 1)",
    "np.pad({a}, (2, 1), 'reflect')",
    "np.pad({a}, ((0, 1), (2, 0)), 'wrap')",
    "np.pad({a}, 2, mode='edge')",
    "np.pad({a}, 1, constant_values=x)",
    "np.append({a}, {number})",
    "np.append({a}, {b}, axis=0)",
    "np.column_stack(({a}, {b}))",
    "np.flip({a}, -1)",
    "np.atleast_2d({a})",
    "np.polyval({b}[:3], {a})",
    "np.median({a}, {axis})",
    "np.average({a}, weights={b})",
    "np.nan{reduction}({a}, {axis})",
    "np.{library}({a})",
    "np.{library}({a})",
    "np.{reduction}({a}.flat[k])",
    "np.{binary}({a}, {b}, dtype='{dtype}')",
    "np.{unary}({number}, dtype='{dtype}')",
    "np.array({a}, '{dtype}', copy=None, order='C', ndmin=1)",
    "np.asarray({number})",
    "np.empty_like({a}, shape=(0, k + 1))",
    "np.partition({a}, (0, k))",
    "np.concatenate(([x], {a}))",
    "np.linspace({a}.flat[0], x, 4)",
    "np.zeros(2, np.result_type({a}, {number}))",
    *["{a}[{pick}]", "{a}[{pick}, {pick2}]"] * 2,
    "({a} % {number})",
    "{a}.reshape({b}.shape)",
    "{a}.reshape(k, -1)[-1]",
    "({a}.reshape(-1) * 2)",
    "{a}.squeeze(axis=0)",
    "np.expand_dims({a}, (0, -1))",
    "np.array({a}, copy=None, ndmin=3)",
    "np.array({number}, ndmin=1)",
    "np.concatenate([{a}[:3] * 2, {b}[:2]])",
    "np.dot({a}.T, {b})",
    "np.dot({a}[:k + 1].T, {a}[:k + 1])",
    "np.tile({a}, k + 1)",
    "np.tile({a}, (2, k))",
    "np.kron({a}[:3], {b}[:2])",
    "np.r_[{number}, {a}, {b}]",
    "np.diag({a}, k)",
    "np.concatenate([row * 2 for row in {a}[:20]], -1)",
    "np.partition({a}, [at for at in range(k)])",
    "(np.eye(3) + np.zeros((3, 1)))",
    "np.percentile({a}, {number})",
    "np.quantile({a}, [0.25, x], axis=0)",
    "np.unique({a})",
    "np.unique({a}, return_counts=True)[k]",
    "np.floor({a}.sum(), out=...).astype('{dtype}')",
    "(np.asarray({a}.flat[k]) {op} {number})",
    "np.asarray({a}.flat[k]).{reduction}()",
    "float(np.asarray({a}.flat[k]))",
    "{a}[k, ...][()]",
    "np.partition({a}, np.arange(k))",
    "np.gradient({a}, x, axis=0)",
    "np.linalg.svd({a})[k]",
    "np.linalg.slogdet({a})[1]",
    "np.fft.fft2({a}, out={b})",
    "({a}.flags.c_contiguous + 2 * {a}.flags.f_contiguous)",
    "{a}.copy('K')",
    "{a}.ravel('F')",
    "{a}.conj()",
    "{a}.item(k)",
    "{a}.flat[k]",
    "{a}.flat[-1].astype('{dtype}')",
    "({a}.flat[k] {op} {b}.flat[0])",
    "np.array([value * at[-1] for at, value in np.ndenumerate({a}[:5])])",
    "np.complex128({number})",
    "({a}.flat[0] * 1j)",
    "({a}.astype('l').view('M8[h]').flat[0] - np.datetime64(k, 'D')).astype(int)",
    "{a}.astype([('p', 'b'), ('q', '{dtype}')])[k]['q']",
]
FORMS += [
    f"{source}.{call}"
    for source, integers in (("generator", "integers"), ("legacy", "randint"))
    for call in (
        f"{integers}(k, 9, {{a}}.shape, '{{dtype}}')",
        f"{integers}({{a}})",
        "choice({a}.ravel(), k + 1, {number} > 1)",
        "choice(len({a}), k, p={a} / {a}.sum())",
        "permutation({a}.ravel())",
        "poisson({a})",
        "binomial({a}, {b} / 4)",
        "normal({a}, {b})",
        "uniform({number}, {a}, {b}.shape)",
        "multivariate_normal({a}[:2], [[2, x], [x, 3]])",
    )
]
# Each copy of a program has generators of its own, which must stay in step.
GENERATORS = "generator, legacy = np.random.default_rng(0), np.random.RandomState(0)"
STATEMENTS = [
    *["{new} = {value}"] * 8,
    *["{name} {op}= {value}", "{name}[{key}] {op}= {value}", "{name}[{key}] = {value}"],
    "{name}[1:] += {name}[:-1] * 0.5",
    "{name}[:-1] = {name}[1:]",
    "{name}[{key}] = {number}",
    *["{name}[{name} > 1] = {number}"] * 3,
    "{name}[np.log({value}) > 0] = {number}",
    "{name}[{name} > 1] = {name}[{name} > 1] * 2",
    "np.putmask({name}, {name} > 1, {number})",
    "np.copyto({name}, {value}, where={name} > 1)",
    "np.{binary}({name}, {number}, out={name}, where={name} > 1)",
    "np.{unary}({name}, out={name})",
    "{name}[...] = {name}",
    "{name}[..., 0] {op}= {name}[..., -1]",
    "np.{binary}({value}, {number}, out={name})",
    "{name}[{name} > 1] *= {number}",
    "{name}.fill({number})",
    "{name}.sort()",
    "{name}.flat[k] = {value}",
    "np.copyto({name}, {number}, where={name} > 1)",
    "np.copyto({name}, {value})",
    "np.add.at({name}, np.arange(len({name})) // 2, {value})",
    "np.subtract.at({name}, np.arange(4) % 2 - k, {number})",
    *["{name}[{pick}] = {value}", "{name}[{pick}, {pick2}] = {number}", "{name}[{pick}, {pick2}] {op}= {number}"],
    "{name}[{pick}] {op}= {number}",
    "np.add.at({name}, ({pick}, {pick2}), {number})",
    "np.subtract.at({name}, {pick}, ({value})[None])",
    "{name}.reshape(-1)[k:] {op}= {number}",
    "{name}.flat[k::3] = {value}",
    "{name}.flat[::2] = {number}",
    "generator.shuffle({name})",
    "for i in range(3): {name} = {name} {op} {value}",
    "for row in {name}: log.append(row * 2)",
]


@dataclass
class Case:
    source: str
    calls: list  # each makes fresh arguments


def _values(rng, shape, dtype, odd):
    numbers = np.random.default_rng(rng.getrandbits(32))
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        low, high = (info.min, info.max) if odd else (1, 20)
        return numbers.integers(low, high, shape, dtype, endpoint=True)
    if dtype.kind == "b":
        return np.array((numbers.random(shape) < 0.6) * numbers.integers(1, 2 + 9 * odd, shape), np.uint8).view(bool)
    values = np.array(numbers.uniform(0.1, 3, shape) * (numbers.choice([-1, 1], shape) if odd else 1))
    if odd and values.size:
        specials = [0.0, -0.0, np.nan, np.inf, -np.inf, 1e-40, 1e38, 1e-310 if dtype.char in "dD" else 0.0]
        if rng.random() < 0.3:
            values = np.array(np.copysign(values * (numbers.random(shape) < 0.3), values))  # zeros of both signs
        for _ in range(rng.randrange(4)):
            values.flat[rng.randrange(values.size)] = rng.choice(specials)
    made = values.astype(dtype)
    if dtype.kind == "c":
        made.imag = numbers.normal(size=shape)
    return made


def _own_dtype(rng, dtype):
    """An equal dtype that is another object."""
    copy = pickle.loads(pickle.dumps(dtype))
    return rng.choice([copy, np.dtype(dtype, metadata={"unit": "m"}), dtype.newbyteorder("<")])


def _laid_out(values, layout):
    if type(layout) is int:  # in order, so that a comparison selects the elements on one side of a page's boundary
        return watched(np.sort(values, axis=None).reshape(values.shape), layout)
    if not values.ndim or layout == "c":
        return values
    if layout == "fortran":
        return np.asfortranarray(values)
    if layout == "repeated":
        return np.broadcast_to(values[:1], values.shape)
    if layout == "swapped":
        return np.moveaxis(np.moveaxis(values, -1, 0).copy(), 0, -1)
    key = {"strided": slice(None, None, 2), "inside": slice(1, -1), "reversed": slice(None, None, -1)}[layout]
    grown = {"strided": 2 * values.shape[-1], "inside": values.shape[-1] + 2}.get(layout, values.shape[-1])
    view = np.zeros((*values.shape[:-1], grown), values.dtype)[..., key]
    view[...] = values
    return view


def _call(rng, kinds, tame, is_watched=False, own_dtypes=False):
    """A function that makes the arguments, which are of these dtypes and drop so many leading axes."""
    rank = kinds[0][1]
    sizes = [rng.choice(SIZES[3 * tame :]) for _ in range(rank)]
    sizes = sizes if rng.random() < 0.7 else sizes[:1] * rank
    if rank and rng.random() < 0.15:
        sizes[rng.randrange(rank)] = rng.choice([9000, 20_011, 300_000])
    while np.prod(sizes) > 400_000:
        sizes[sizes.index(sorted(sizes)[-2])] = 3 if sorted(sizes)[-2] > 3 else 1
    odd, shared = not tame and rng.random() < 0.4, rng.choice(LAYOUTS)
    arrays = []
    for dtype, own in kinds:
        shape = [1 if not tame and rng.random() < 0.07 else size for size in sizes[rank - own :]]
        values = _values(rng, shape, dtype, odd)
        values = values.view(_own_dtype(rng, dtype)) if own_dtypes and rng.random() < 0.6 else values
        layout = "c" if tame else rng.choice([shared, shared, *LAYOUTS[::3]])
        arrays.append((values, rng.randint(1, 1 + values.size // 5) if is_watched else layout))
    aliased = kinds[0] == kinds[1] and rank and rng.choice([None, None, slice(None), slice(None, None, -1)])
    k, x = rng.choice([1, 1, 2, 2, 0, -1][: 6 - 2 * tame]), rng.choice([0.75, 2.0, -1.5, 0.0, 1e200][: 5 - 2 * tame])

    def arguments():
        made = [_laid_out(values.copy(), layout) for values, layout in arrays]
        made[1] = made[0][aliased] if aliased else made[1]
        return *made, k, x, []

    return arguments


def _expression(rng, names, depth):
    if depth == 0 or rng.random() < 0.1:
        return rng.choice(names)
    return _filled(rng, rng.choice(FORMS), a=_expression(rng, names, depth - 1), b=_expression(rng, names, depth - 1))


def _filled(rng, form, **parts):
    name = parts.get("name") or parts["a"]
    return form.format(
        pick=rng.choice(PICKS).format(name=name),
        pick2=rng.choice(PICKS).format(name=name),
        op=rng.choice(OPERATORS),
        number=rng.choice(NUMBERS),
        number2=rng.choice(NUMBERS),
        unary=rng.choice(UFUNCS[1]),
        binary=rng.choice(UFUNCS[2]),
        key=rng.choice(KEYS),
        reduction=rng.choice(REDUCTIONS),
        library=rng.choice(LIBRARY),
        axis=rng.choice(AXES),
        dtype=rng.choice(DTYPES),
        **parts,
    )


def _source(lines, results):
    body = "".join(f"    {line}\n" for line in lines)
    return f"import numpy as np\n{GENERATORS}\ndef run(a, b, c, k, x, log):\n{body}    return {', '.join(results)},\n"


def _works(lines, names, arguments):
    """Whether plain NumPy runs it without a word, and makes nothing huge."""
    namespace = {}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            exec(_source(lines, names), namespace)
            return all(np.size(value) < 500_000 for value in namespace["run"](*arguments()))
    except Exception:
        return False


def generate(rng):
    rank, common = rng.choice([0, 1, 1, 1, 1, 2, 2, 2, 2, 3]), rng.choice(DTYPES)
    ranks = [rank, *(rng.choice([rank, rank, rank, rng.randint(0, rank)]) for _ in range(2))]
    kinds = [(np.dtype(rng.choice([common, common, rng.choice(DTYPES)])), own) for own in ranks]
    trial = next(call for call in iter(lambda: _call(rng, kinds, True), None) if call()[0].size < 1000)
    lines, names = [], ["a", "b", "c"]
    for _ in range(60):
        new, value = f"t{len(names)}", _expression(rng, names, rng.randint(1, 3))
        line = _filled(rng, rng.choice(STATEMENTS), new=new, name=rng.choice(names), value=value)
        grown = names + [new] * line.startswith(new)
        if len(lines) < 3 and _works([*lines, line], grown, trial):
            lines, names = [*lines, line], grown
    results = [name for name in names[3:-1] if rng.random() < 0.5] + names[-1:]
    calls = [trial, trial, *(_call(rng, kinds, tame) for tame in (True, False, False, False, False))]
    calls += [_call(rng, kinds, tame, is_watched=True) for tame in (True, False)]
    calls.append(_call(rng, kinds, True, own_dtypes=True))
    grows = any(
        word in "".join(lines)
        for word in (
            "outer",
            "None",
            "reshape",
            ".T",
            "eye",
            "dot",
            "row",
            "expand",
            "swap",
            "stack",
            "transpose",
            "inner",
            ")]",
            "- 1]",
            "convolve",
            "correlate",
            "linalg.solve",
            "linalg.inv",
            "det",
            "diag",
            "triu",
            "ndenumerate",
            "rot90",
            "kron",
            "svd",
            "eig",
            "cov",
            "corrcoef",
        )
    )
    return Case(_source(lines, results), [call for call in calls if not grows or call()[0].size < 1000])


def _seen(value, arguments):
    """An array's values, dtype object and strides, whose memory it is, and the same of its base."""
    if type(value) is not np.ndarray:
        return value
    dtype, arrays = value.dtype, arguments[:3]
    of_dtype = dict(dtype.metadata or {}), dtype.isbuiltin, dtype.byteorder, [dtype is each.dtype for each in arrays]
    relations = [(np.may_share_memory(value, each), value is each) for each in arrays]
    base = _seen(value.base, arguments) if type(value.base) is np.ndarray and value.size else type(value.base)
    flags = value.flags.writeable, value.flags.owndata
    return value, value.tobytes() if dtype.kind == "b" else None, of_dtype, value.strides, flags, relations, base


def observe(function, arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            results = [_seen(value, arguments) for value in function(*arguments)]
        except Exception as error:
            results = type(error), str(error)
    stored = [(written_pages(each), _seen(each, arguments)) for each in arguments[:3]]
    stored += [function.__globals__[name].random() for name in ("generator", "legacy") if name in function.__globals__]
    return results, arguments, stored, [(warning.category, str(warning.message), warning.lineno) for warning in caught]
