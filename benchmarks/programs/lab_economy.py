"""The Aiyagari economy: households' saving by the endogenous grid method, and the interest rate that clears the market."""
import hashlib

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr

BETA, ALPHA, DELTA, STATES, POINTS = 0.96, 0.36, 0.08, 7, 250
assets = 80 * np.linspace(0, 1, POINTS) ** 2.5


def tauchen(rho, sigma):
    grid = np.linspace(-3, 3, STATES) * sigma
    edges = np.concatenate([[-np.inf], (grid[1:] + grid[:-1]) / 2, [np.inf]])
    transition = np.diff(ndtr((edges - rho * grid[:, None]) / (sigma * np.sqrt(1 - rho**2))), axis=1)
    stationary = np.linalg.matrix_power(transition, 500)[0]
    return np.exp(grid) / (stationary @ np.exp(grid)), transition


def household(r, wage, income, transition, gamma):
    cash = (1 + r) * assets + wage * income[:, None]
    consumption, savings = 0.1 * cash, np.empty_like(cash)
    for _ in range(5000):
        today = (BETA * (1 + r) * transition @ consumption**-gamma) ** (-1 / gamma)
        for s in range(STATES):
            savings[s] = np.interp(cash[s], today[s] + assets, assets)
        updated = cash - savings
        if np.abs(updated - consumption).max() < 1e-8:
            break
        consumption = updated
    return savings


def distribution(savings, transition):
    lower = np.clip(np.searchsorted(assets, savings) - 1, 0, POINTS - 2)
    share = (assets[lower + 1] - savings) / (assets[lower + 1] - assets[lower])
    states = np.arange(STATES)[:, None]
    mass = np.full(savings.shape, 1 / savings.size)
    for _ in range(5000):
        moved = np.zeros_like(mass)
        np.add.at(moved, (states, lower), share * mass)
        np.add.at(moved, (states, lower + 1), (1 - share) * mass)
        moved = transition.T @ moved
        if np.max(np.abs(moved - mass)) < 1e-10:
            break
        mass = moved
    return mass


def market(r, income, transition, gamma):
    capital = (ALPHA / (r + DELTA)) ** (1 / (1 - ALPHA))
    mass = distribution(household(r, (1 - ALPHA) * capital**ALPHA, income, transition, gamma), transition)
    return np.sum(mass * assets) - capital, mass


def gini(mass):
    people = mass.sum(axis=0)
    lorenz = np.cumsum(people * assets) / np.dot(people, assets)
    return 1 - 2 * np.trapezoid(np.append(0, lorenz), np.append(0, np.cumsum(people)))


table = []
for gamma, rho, sigma in [(2, 0.6, 0.4), (3, 0.9, 0.4)]:
    income, transition = tauchen(rho, sigma)
    r = brentq(lambda r, *model: market(r, *model)[0], 0.0, 1 / BETA - 1.001, (income, transition, gamma), xtol=1e-7)
    table.append((r, gini(market(r, income, transition, gamma)[1])))
    print(f"gamma {gamma} rho {rho} sigma {sigma}: r {100 * r:.4f}% Gini {table[-1][1]:.4f}")
print(hashlib.sha256(np.array(table).tobytes()).hexdigest()[:16])
