"""Calibrate a snow and soil rainfall-runoff model to daily discharge, with pandas and differential evolution."""
import hashlib

import numpy as np
import pandas as pd
from scipy.optimize import differential_evolution

rng = np.random.default_rng(7)
days = pd.date_range("2001-01-01", "2008-12-31")
season = np.sin(2 * np.pi * (days.day_of_year.to_numpy() - 110) / 365.25)
weather = pd.DataFrame(
    {
        "rain": rng.gamma(0.7, 9, len(days)) * (rng.random(len(days)) < 0.4),
        "tmin": 1 + 10 * season + rng.normal(0, 3, len(days)),
        "day": days.day_of_year,
    },
    index=days,
)
weather["tmax"] = weather["tmin"] + rng.uniform(4, 14, len(days))


def hargreaves(row, latitude=np.radians(47.0)):
    angle = 2 * np.pi * row["day"] / 365
    declination = 0.409 * np.sin(angle - 1.39)
    sunset = np.arccos(-np.tan(latitude) * np.tan(declination))
    radiation = 15.39 * (1 + 0.033 * np.cos(angle))
    radiation *= sunset * np.sin(latitude) * np.sin(declination) + np.cos(latitude) * np.cos(declination) * np.sin(sunset)
    mean = (row["tmin"] + row["tmax"]) / 2
    return max(0.0, 0.0023 * radiation * (mean + 17.8) * np.sqrt(row["tmax"] - row["tmin"]))


def simulate(parameters, rain, temperature, demand):
    melt_rate, capacity, beta, percolation, k_fast, k_slow, lag = parameters
    snow, soil, upper, lower = 0.0, capacity / 2, 0.0, 20.0
    runoff = np.zeros(len(rain))
    for t in range(len(rain)):
        if temperature[t] < 0:
            snow += rain[t]
            water = 0.0
        else:
            melt = min(snow, melt_rate * temperature[t])
            snow -= melt
            water = rain[t] + melt
        recharge = water * min(1.0, soil / capacity) ** beta
        soil += water - recharge
        soil -= min(soil, demand[t] * min(1.0, soil / (0.7 * capacity)))
        upper += recharge
        seepage = min(upper, percolation)
        upper -= seepage
        lower += seepage
        fast, slow = k_fast * upper, k_slow * lower
        upper -= fast
        lower -= slow
        runoff[t] = fast + slow
    weights = np.maximum(lag / 2 - np.abs(np.arange(8) + 0.5 - lag / 2), 0)
    return np.convolve(runoff, weights / weights.sum())[: len(rain)]


def kling_gupta(simulated, observed):
    r = np.corrcoef(simulated, observed)[0, 1]
    spread, bias = simulated.std() / observed.std(), simulated.mean() / observed.mean()
    return 1 - np.sqrt((r - 1) ** 2 + (spread - 1) ** 2 + (bias - 1) ** 2)


weather["demand"] = weather.apply(hargreaves, axis=1)
forcing = weather["rain"].to_numpy(), weather[["tmin", "tmax"]].mean(axis=1).to_numpy(), weather["demand"].to_numpy()
observed = simulate([3.2, 220, 2.1, 1.4, 0.22, 0.03, 3.5], *forcing) * rng.lognormal(0, 0.1, len(days))
bounds = [(1, 6), (50, 500), (1, 5), (0.1, 4), (0.05, 0.5), (0.005, 0.1), (1.5, 7)]
fit = differential_evolution(
    lambda p: -kling_gupta(simulate(p, *forcing)[365:], observed[365:]), bounds, popsize=6, maxiter=5, rng=1, polish=False
)
weather["flow"] = simulate(fit.x, *forcing)
peaks = weather["flow"].groupby(weather.index.year).max()
low, high = np.percentile(weather["flow"], [5, 95])
print(f"KGE {-fit.fun:.4f} Q95 {low:.3f} Q5 {high:.3f}", peaks.round(2).tolist(), hashlib.sha256(fit.x.tobytes()).hexdigest()[:16])
