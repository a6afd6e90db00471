"""Fits a model of an epidemic to noisy counts, and plots the fit. It needs SciPy and Matplotlib.

The simulation is a plain loop with stores into an array, and pijit gives SciPy its gradient.

    python examples/fit.py [fit.png]
"""

import sys

import numpy as np
from scipy.optimize import minimize

import pijit

DAYS, STEPS_A_DAY = 100, 20


def simulate(contact, recovery, first_share):
    """Return the share of people who are ill on each day."""
    healthy, ill, step = 1 - first_share, first_share, 1 / STEPS_A_DAY
    shares = np.empty(DAYS)
    for day in range(DAYS):
        shares[day] = ill
        for _ in range(STEPS_A_DAY):
            infections = contact * healthy * ill * step
            healthy, ill = healthy - infections, ill + infections - recovery * ill * step
    return shares


def misfit(logarithms, observed):
    return np.mean((np.log(simulate(*np.exp(logarithms))) - np.log(observed)) ** 2)


def fit(observed):
    start = np.log([0.2, 0.15, 0.01])
    return np.exp(minimize(pijit.value_and_grad(misfit), start, args=(observed,), jac=True, method="L-BFGS-B").x)


def observe():
    return simulate(0.3, 0.1, 0.002) * np.random.default_rng(0).lognormal(0, 0.1, DAYS)


def plot(observed, rates, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(100 * observed, ".", label="Observed")
    axes.plot(100 * simulate(*rates), label="Fitted")
    axes.set(xlabel="Day", ylabel="Ill, % of people", title=f"Contact {rates[0]:.3f}, recovery {rates[1]:.3f} a day")
    axes.legend()
    figure.savefig(path)


if __name__ == "__main__":
    path, observed = sys.argv[1] if len(sys.argv) > 1 else "fit.png", observe()
    rates = fit(observed)
    print("contact {:.3f}, recovery {:.3f}, first share {:.4f}".format(*rates))
    plot(observed, rates, path)
    print(f"The plot is in {path}")
