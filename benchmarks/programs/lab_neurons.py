"""A network of Izhikevich neurons with spike-timing-dependent plasticity, and the statistics of its spikes."""
import hashlib

import numpy as np


class Network:
    def __init__(self, excitatory=320, inhibitory=80, seed=3):
        self.rng = np.random.default_rng(seed)
        self.size = excitatory + inhibitory
        self.is_excitatory = np.arange(self.size) < excitatory
        r = self.rng.random(self.size)
        self.a = np.where(self.is_excitatory, 0.02, 0.02 + 0.08 * r)
        self.b = np.where(self.is_excitatory, 0.2, 0.25 - 0.05 * r)
        self.c = np.where(self.is_excitatory, -65 + 15 * r**2, -65)
        self.d = np.where(self.is_excitatory, 8 - 6 * r**2, 2)
        self.noise = np.where(self.is_excitatory, 5.0, 2.0)
        connected = self.rng.random((self.size, self.size)) < 0.25
        np.fill_diagonal(connected, False)
        self.weights = connected * self.rng.random(connected.shape) * np.where(self.is_excitatory, 3.0, -8.0)
        self.plastic = connected & self.is_excitatory
        self.v = np.full(self.size, -65.0)
        self.u = self.b * self.v
        self.trace = np.zeros(self.size)

    def learn(self, fired):
        for i in fired:
            incoming, outgoing = self.plastic[i], self.plastic[:, i]
            self.weights[i, incoming] = np.minimum(self.weights[i, incoming] + 0.010 * self.trace[incoming], 4.0)
            self.weights[outgoing, i] = np.maximum(self.weights[outgoing, i] - 0.012 * self.trace[outgoing], 0.0)
        self.trace *= np.exp(-1 / 20)
        self.trace[fired] += 1

    def step(self):
        fired = np.flatnonzero(self.v >= 30)
        self.v[fired] = self.c[fired]
        self.u[fired] += self.d[fired]
        current = self.noise * self.rng.standard_normal(self.size) + self.weights[:, fired].sum(axis=1)
        for _ in range(2):
            self.v += 0.5 * (0.04 * self.v**2 + 5 * self.v + 140 - self.u + current)
        self.v = np.minimum(self.v, 30)
        self.u += self.a * (self.b * self.v - self.u)
        self.learn(fired)
        return fired


def run(network, milliseconds):
    times, neurons = [], []
    for t in range(milliseconds):
        fired = network.step()
        times.extend([t] * len(fired))
        neurons.extend(fired)
    return np.array(times), np.array(neurons)


DURATION = 22_000
network = Network()
times, neurons = run(network, DURATION)
intervals = [np.diff(times[neurons == i]) for i in range(network.size)]
variation = np.array([isi.std() / isi.mean() for isi in intervals if len(isi) > 2])
activity, _ = np.histogram(times, bins=np.arange(0, DURATION + 1, 2))
spectrum = np.abs(np.fft.rfft(activity - activity.mean())) ** 2
rhythm = np.fft.rfftfreq(len(activity), 0.002)[spectrum.argmax()]
rate = len(times) / network.size / DURATION * 1000
print(f"{rate:.3f} Hz, CV {variation.mean():.3f}, rhythm {rhythm:.2f} Hz", hashlib.sha256(network.weights.tobytes()).hexdigest()[:16])
