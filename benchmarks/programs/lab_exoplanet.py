"""Find a transiting planet in a light curve by box least squares, and fit its orbit to radial velocities."""
import hashlib

import numpy as np
from scipy.optimize import least_squares

rng = np.random.default_rng(42)
PERIOD, EPOCH, DURATION, DEPTH = 3.7312, 1.3, 0.11, 9e-4


def detrend(flux, half_width=40):
    trend = np.array([np.median(flux[max(0, i - half_width) : i + half_width + 1]) for i in range(len(flux))])
    flat = flux / trend - 1
    scatter = 1.4826 * np.median(np.abs(flat - np.median(flat)))
    return flat, flat < 4 * scatter


def box_search(time, flux, periods, bins=200, widths=(3, 5, 8, 12)):
    power = np.zeros(len(periods))
    flux = flux - flux.mean()
    for k, period in enumerate(periods):
        index = (time % period / period * bins).astype(int)
        counts = np.bincount(index, minlength=bins)
        sums = np.bincount(index, weights=flux, minlength=bins)
        counts = np.cumsum(np.r_[0, counts, counts[: max(widths)]])
        sums = np.cumsum(np.r_[0, sums, sums[: max(widths)]])
        for width in widths:
            inside = (counts[width:] - counts[:-width]) / len(time)
            signal = sums[width:] - sums[:-width]
            valid = (inside > 0) & (signal < 0)
            power[k] = max(power[k], np.max(signal[valid] ** 2 / (inside[valid] * (1 - inside[valid]))))
    return power


def eccentric_anomaly(mean, e):
    E = mean + e * np.sin(mean)
    for _ in range(50):
        step = (E - e * np.sin(E) - mean) / (1 - e * np.cos(E))
        E -= step
        if np.max(np.abs(step)) < 1e-12:
            break
    return E


def velocity(parameters, time, period):
    amplitude, e, omega, periastron, offset = parameters
    E = eccentric_anomaly(2 * np.pi * np.mod((time - periastron) / period, 1), e)
    true = 2 * np.arctan2(np.sqrt(1 + e) * np.sin(E / 2), np.sqrt(1 - e) * np.cos(E / 2))
    return amplitude * (np.cos(true + omega) + e * np.cos(omega)) + offset


time = np.arange(0, 54, 1 / 72)
time = time[np.abs(time % 13.5 - 13) > 0.4]
flux = 1 + 2e-3 * np.sin(2 * np.pi * time / 11.3) + rng.normal(0, 5e-4, time.size)
flux[np.abs((time - EPOCH + PERIOD / 2) % PERIOD - PERIOD / 2) < DURATION / 2] -= DEPTH
flat, keep = detrend(flux)
periods = 1 / np.linspace(1 / 12, 1, 7000)
power = box_search(time[keep], flat[keep], periods)
period = periods[np.argmax(power)]

nights = np.sort(rng.uniform(0, 60, 70))
measured = velocity([24, 0.27, 1.1, 0.6, 3], nights, PERIOD) + rng.normal(0, 2.5, nights.size)
limits = [0, 0, -np.pi, -4, -50], [100, 0.9, 2 * np.pi, 4, 50]
fits = []
for _ in range(120):
    noisy = measured + rng.normal(0, 2.5, nights.size)
    fit = least_squares(lambda p, y: (velocity(p, nights, period) - y) / 2.5, [20, 0.1, 1, 0.5, 0], bounds=limits, args=(noisy,))
    fits.append(fit.x)
intervals = np.percentile(fits, [16, 50, 84], axis=0)
print(f"{period:.4f}", intervals[:, :2].round(3).tolist(), hashlib.sha256(intervals.tobytes() + power.tobytes()).hexdigest()[:16])
