"""Wright-Fisher evolution with recombination, mutation and selection, and the usual summaries of diversity."""
import hashlib

import numpy as np

POPULATION, SITES, GENERATIONS = 200, 400, 360
MUTATION, RECOMBINATION = 2e-4, 1.2
rng = np.random.default_rng(2024)
effects = np.where(rng.random(SITES) < 0.1, -rng.gamma(0.3, 0.03, SITES), 0.0)


def gamete(parent):
    crossovers = np.sort(rng.integers(1, SITES, rng.poisson(RECOMBINATION)))
    strand = rng.integers(2)
    child = parent[strand].copy()
    for point in crossovers:
        strand = 1 - strand
        child[point:] = parent[strand, point:]
    return child


def next_generation(genomes):
    fitness = np.exp(genomes.sum(axis=1) @ effects)
    parents = rng.choice(POPULATION, size=(POPULATION, 2), p=fitness / fitness.sum())
    children = np.empty_like(genomes)
    for i, (mother, father) in enumerate(parents):
        children[i, 0] = gamete(genomes[mother])
        children[i, 1] = gamete(genomes[father])
    count = rng.binomial(children.size, MUTATION)
    children.reshape(-1)[rng.integers(0, children.size, count)] ^= 1
    return children


def summarise(genomes):
    haplotypes = genomes.reshape(-1, SITES)
    n = len(haplotypes)
    frequency = haplotypes.mean(axis=0)
    segregating = (frequency > 0) & (frequency < 1)
    diversity = np.sum(2 * frequency * (1 - frequency)) * n / (n - 1)
    watterson = segregating.sum() / np.sum(1 / np.arange(1, n))
    common = haplotypes[:, np.minimum(frequency, 1 - frequency) > 0.05]
    r2 = np.corrcoef(common.T)[np.triu_indices(common.shape[1], 1)] ** 2
    return diversity, watterson, r2.mean(), len(np.unique(haplotypes, axis=0))


genomes = (rng.random((POPULATION, 2, SITES)) < rng.beta(0.2, 2, SITES)).astype(np.int8)
history = []
for generation in range(GENERATIONS):
    genomes = next_generation(genomes)
    if generation % 20 == 0:
        history.append(summarise(genomes))
history = np.array(history)
print(history[-10:].mean(axis=0).round(4), hashlib.sha256(history.tobytes() + genomes.tobytes()).hexdigest()[:16])
