"""Everyday NumPy: short programs that mix whole-array arithmetic with the rest of the library.

Each workload is a function `NAME` with a companion `NAME_args()` that builds fresh arguments.
"""

import numpy as np


def _rng():
    return np.random.default_rng(0)


def masked_statistics(values):
    valid = values[~np.isnan(values)]
    z = (valid - valid.mean()) / valid.std()
    inliers = valid[np.abs(z) < 2]
    return inliers.mean(), inliers.std(), np.count_nonzero(z > 2), np.sum(z < -2) / len(z)


def masked_statistics_args():
    values = _rng().normal(size=400_000)
    values[::97] = np.nan
    return (values,)


def k_means(points, k, rounds):
    centres = points[:k].copy()
    for _ in range(rounds):
        distances = np.linalg.norm(points[:, np.newaxis] - centres, axis=2)
        labels = np.argmin(distances, axis=1)
        centres = np.array([points[labels == j].mean(axis=0) for j in range(k)])
    return centres, np.bincount(labels)


def k_means_args():
    return _rng().normal(size=(10_000, 3)), 8, 5


def logistic_regression(x, y, steps):
    w, b, losses = np.zeros(x.shape[1]), 0.0, []
    for _ in range(steps):
        p = 1 / (1 + np.exp(-(x @ w + b)))
        losses.append(-np.mean(y * np.log(p) + (1 - y) * np.log(1 - p)))
        w -= 0.1 * x.T.dot(p - y) / len(y)
        b -= 0.1 * np.mean(p - y)
    return w, b, losses


def logistic_regression_args():
    rng = _rng()
    return rng.normal(size=(2000, 10)), (rng.random(2000) > 0.5).astype(float), 100


def sobel(image):
    grey = 0.299 * image[..., 0] + 0.587 * image[..., 1] + 0.114 * image[..., 2]
    p = np.pad(grey, 1, mode="edge")
    gx = (p[:-2, 2:] + 2 * p[1:-1, 2:] + p[2:, 2:]) - (p[:-2, :-2] + 2 * p[1:-1, :-2] + p[2:, :-2])
    gy = (p[2:, :-2] + 2 * p[2:, 1:-1] + p[2:, 2:]) - (p[:-2, :-2] + 2 * p[:-2, 1:-1] + p[:-2, 2:])
    edges = np.sqrt(gx**2 + gy**2)
    return np.clip(edges / edges.max() * 255, 0, 255).astype(np.uint8)


def sobel_args():
    return (_rng().integers(0, 256, (600, 800, 3), dtype=np.uint8),)


def burgers(u, steps):
    for _ in range(steps):
        old = u.copy()
        u[1:-1] = old[1:-1] - 0.1 * old[1:-1] * (old[1:-1] - old[:-2]) + 0.2 * np.diff(old, 2)
        u[0], u[-1] = u[-2], u[1]
    return u


def burgers_args():
    return 1 + np.sin(np.linspace(0, 6, 1000)) / 2, 1000


def asian_option(paths, steps):
    rng = np.random.default_rng(1)
    price, total = np.full(paths, 100.0), np.zeros(paths)
    for _ in range(steps):
        price *= np.exp(0.0001 + 0.01 * rng.standard_normal(paths))
        total += price
    return np.maximum(total / steps - 100, 0).mean()


def asian_option_args():
    return 5000, 100


def metropolis(steps):
    rng = np.random.default_rng(1)
    x, chain = np.zeros(10), np.empty((steps, 10))
    for i in range(steps):
        proposal = x + rng.normal(0, 0.5, size=10)
        if np.log(rng.random()) < 0.5 * (np.sum(x**2) - np.sum(proposal**2)):
            x = proposal
        chain[i] = x
    return chain


def metropolis_args():
    return (2000,)


def equalise(image):
    counts = np.bincount(image.ravel(), minlength=256)
    cdf = np.cumsum(counts) / image.size
    return np.round(cdf[image] * 255).astype(np.uint8)


def equalise_args():
    return (_rng().integers(0, 200, (700, 700), dtype=np.uint8),)


def conjugate_gradient(a, b):
    x = np.zeros_like(b)
    r = b - a @ x
    p = r.copy()
    for _ in range(200):
        ap = a @ p
        alpha = np.dot(r, r) / np.dot(p, ap)
        x += alpha * p
        fresh = r - alpha * ap
        if np.linalg.norm(fresh) < 1e-12:
            break
        p, r = fresh + np.dot(fresh, fresh) / np.dot(r, r) * p, fresh
    return x


def conjugate_gradient_args():
    m = _rng().normal(size=(120, 120))
    return m @ m.T + np.eye(120), np.ones(120)


def escape_times(n, rounds):
    x, y = np.meshgrid(np.linspace(-2, 1, n), np.linspace(-1.5, 1.5, n))
    c = x + 1j * y
    z, counts = np.zeros_like(c), np.zeros(c.shape, dtype=int)
    for _ in range(rounds):
        alive = np.abs(z) <= 2
        z[alive] = z[alive] ** 2 + c[alive]
        counts += alive
    return counts


def escape_times_args():
    return 200, 20


def drawdown(prices):
    returns = np.diff(np.log(prices), axis=0)
    peak = np.maximum.accumulate(prices, axis=0)
    standard = (returns - returns.mean(axis=0)) / returns.std(axis=0)
    return ((peak - prices) / peak).max(axis=0), (standard**3).mean(axis=0), np.median(returns, axis=0)


def drawdown_args():
    return (np.exp(np.cumsum(_rng().normal(0, 0.01, (5000, 20)), axis=0)),)


def haversine(lat, lon):
    lat, lon = np.radians(lat), np.radians(lon)
    a = (
        np.sin((lat[:, None] - lat) / 2) ** 2
        + np.cos(lat[:, None]) * np.cos(lat) * np.sin((lon[:, None] - lon) / 2) ** 2
    )
    return 2 * 6371 * np.arcsin(np.sqrt(a))


def haversine_args():
    rng = _rng()
    return rng.uniform(-60, 60, 400), rng.uniform(-90, 90, 400)


def train_network(x, labels, w1, w2, steps):
    for _ in range(steps):
        hidden = np.maximum(0, x @ w1)
        scores = hidden @ w2
        p = np.exp(scores - np.max(scores, axis=1, keepdims=True))
        p /= np.sum(p, axis=1, keepdims=True)
        p[np.arange(len(x)), labels] -= 1
        back = p @ w2.T
        back[hidden <= 0] = 0
        w2 -= 0.001 * hidden.T @ p
        w1 -= 0.001 * x.T @ back
    return w1, w2


def train_network_args():
    rng = _rng()
    return rng.normal(size=(500, 8)), rng.integers(0, 5, 500), rng.normal(size=(8, 32)), rng.normal(size=(32, 5)), 40


def accumulate(total, frames):
    for frame in frames:
        total += frame
    return total


def accumulate_args():
    return np.zeros(500_000), list(_rng().random((8, 500_000)))


def add_in_place(a, b):
    a += b


def add_in_place_args():
    return tuple(_rng().random((2, 2_000_000)))


def add_alone(a, b):
    return a + b


def add_alone_args():
    return tuple(_rng().random((2, 20_000)))


def column_ranges(a):
    return a.max(axis=0) - a.min(axis=0), a.sum(), a.max(), (a > 0.5).any(axis=1), (a > 0.5).sum()


def column_ranges_args():
    return (_rng().random((50_000, 12)),)


def cosine_rows(a, b):
    a = a / np.linalg.norm(a, axis=1, keepdims=True)
    b = b / np.sqrt((b * b).sum(axis=1))[:, None]
    return (a * b).sum(axis=1)


def cosine_rows_args():
    return tuple(_rng().random((2, 10_000, 64), np.float32))


def hashes(keys):
    h = keys ^ (keys >> 16)
    h = h * 73244475 % 1000003
    return np.where(h % 2 == 0, h // 2, 3 * h + 1) << 1


def hashes_args():
    return (np.arange(500_000),)


def bounce(position, velocity, steps):
    for _ in range(steps):
        velocity[:, 1] -= 0.01
        position += velocity * 0.01
        outside = (position < 0) | (position > 1)
        velocity[outside] *= -0.9
        position = np.clip(position, 0, 1)
    return position, 0.5 * np.sum(velocity**2, axis=1)


def bounce_args():
    return *_rng().random((2, 5000, 2)), 100


def kalman(zs):
    F = np.array([[1.0, 1.0], [0.0, 1.0]])
    H = np.array([[1.0, 0.0]])
    Q = np.eye(2) * 0.01
    x = np.zeros(2)
    P = np.eye(2)
    out = []
    for z in zs:
        x = F @ x
        P = F @ P @ F.T + Q
        S = H @ P @ H.T + 1.0
        K = P @ H.T @ np.linalg.inv(S)
        x = x + K @ (z - H @ x)
        P = (np.eye(2) - K @ H) @ P
        out.append(x[0])
    return np.array(out)


def kalman_args():
    return (_rng().normal(size=500),)


def viterbi(obs, A, B):
    v = np.log(B[:, obs[0]])
    back = np.zeros((len(obs), len(A)), dtype=int)
    la = np.log(A)
    for t in range(1, len(obs)):
        s = v[:, None] + la
        back[t] = s.argmax(axis=0)
        v = s.max(axis=0) + np.log(B[:, obs[t]])
    return v, back


def viterbi_args():
    r = _rng()
    return r.integers(0, 5, 1000), r.random((12, 12)), r.random((12, 5))


def gray_scott(u, v):
    for _ in range(20):
        lu = np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1) - 4 * u
        lv = np.roll(v, 1, 0) + np.roll(v, -1, 0) + np.roll(v, 1, 1) + np.roll(v, -1, 1) - 4 * v
        uvv = u * v * v
        u += 0.16 * lu - uvv + 0.035 * (1 - u)
        v += 0.08 * lv + uvv - 0.1 * v
    return u, v


def gray_scott_args():
    return tuple(_rng().random((2, 200, 200)))


def ising(s, n):
    np.random.seed(0)
    L = len(s)
    for _ in range(n):
        i = np.random.randint(L)
        j = np.random.randint(0, L)
        d = 2 * s[i, j] * (s[(i + 1) % L, j] + s[i - 1, j] + s[i, (j + 1) % L] + s[i, j - 1])
        if d <= 0 or np.random.rand() < np.exp(-d / 2.0):
            s[i, j] = -s[i, j]
    return s


def ising_args():
    return _rng().choice([-1, 1], (32, 32)), 3000


def kuramoto(th, w):
    for _ in range(20):
        th = th + 0.01 * (w + np.sin(th[None, :] - th[:, None]).mean(axis=1))
    return np.cos(th).mean(), th


def kuramoto_args():
    return _rng().uniform(0, 6, 200), _rng().normal(size=200)


def attention(q, k, v):
    s = q @ k.transpose(0, 2, 1) / np.sqrt(q.shape[-1])
    s = s - s.max(-1, keepdims=True)
    w = np.exp(s)
    w /= w.sum(-1, keepdims=True)
    return w @ v


def attention_args():
    return tuple(_rng().normal(size=(3, 8, 256, 32)).astype("f"))


def gmm(x, mu):
    var = np.ones_like(mu)
    pi = np.full(len(mu), 1 / len(mu))
    for _ in range(10):
        p = pi * np.exp(-0.5 * (x[:, None] - mu) ** 2 / var) / np.sqrt(2 * np.pi * var)
        p /= p.sum(axis=1, keepdims=True)
        nk = p.sum(axis=0)
        mu = (p * x[:, None]).sum(axis=0) / nk
        var = (p * (x[:, None] - mu) ** 2).sum(axis=0) / nk
        pi = nk / len(x)
    return mu, var


def gmm_args():
    return _rng().normal(size=20000), np.array([-1.0, 0.1, 1.0])


def gauss_elim(a, b):
    n = len(b)
    for k in range(n):
        p = k + np.argmax(np.abs(a[k:, k]))
        a[[k, p]] = a[[p, k]]
        b[[k, p]] = b[[p, k]]
        for i in range(k + 1, n):
            f = a[i, k] / a[k, k]
            a[i, k:] -= f * a[k, k:]
            b[i] -= f * b[k]
    return a, b


def gauss_elim_args():
    return _rng().random((80, 80)), _rng().random(80)


def walks(n):
    rng = np.random.default_rng(0)
    p = np.cumsum(rng.choice([-1, 1], size=(n, 200)), axis=1)
    return (np.abs(p) > 20).any(axis=1).mean(), np.percentile(p[:, -1], 95), (p**2).mean(axis=0)


def walks_args():
    return (3000,)


def rolling(x, w):
    out = np.empty(len(x) - w)
    for i in range(len(out)):
        s = x[i : i + w]
        out[i] = (s[-1] - s.mean()) / s.std() + np.median(s)
    return out


def rolling_args():
    return _rng().random(500), 30


def spectral_filter(x):
    for _ in range(300):
        x = np.fft.irfft(np.fft.rfft(x * 0.5 + 1)) * 0.9 + x * x * 0.01
    return x


def spectral_filter_args():
    return (_rng().random(2048),)


def knn(train, y, test):
    out = []
    for t in test:
        d = np.sqrt(np.sum((train - t) ** 2, axis=1))
        out.append(np.bincount(y[np.argsort(d)[:5]]).argmax())
    return out


def knn_args():
    r = _rng()
    return r.random((500, 10)), r.integers(0, 3, 500), r.random((100, 10))


def lj(pos):
    d = pos[:, None, :] - pos[None, :, :]
    d -= 5 * np.round(d / 5)
    r2 = np.einsum("ijk,ijk->ij", d, d)
    np.fill_diagonal(r2, np.inf)
    i6 = r2**-3
    f = 24 * (2 * i6**2 - i6) / r2
    return (f[:, :, None] * d).sum(axis=1)


def lj_args():
    return (_rng().random((400, 3)) * 5,)


def tone(img):
    x = img.astype(np.float32) / 255
    x = np.where(x < 0.04, x / 12.92, ((x + 0.055) / 1.055) ** 2.4)
    y = (x * np.array([0.2, 0.7, 0.1], np.float32)).sum(axis=-1, keepdims=True)
    return (np.clip(x / (1 + y), 0, 1) * 255).astype(np.uint8)


def tone_args():
    return (_rng().integers(0, 256, (400, 600, 3), dtype=np.uint8),)


def signal(t):
    return np.sin(2 * np.pi * 5 * t) * np.exp(-t) + 0.5 * np.cos(40 * t) + np.log1p(t)


def signal_args():
    return (np.linspace(0, 10, 400000),)


def rnn(xs, w, u, b):
    h = np.zeros(len(b))
    for x in xs:
        z = 1 / (1 + np.exp(-(np.dot(w, x) + np.dot(u, h) + b)))
        h = (1 - z) * h + z * np.tanh(w.dot(x))
    return h


def rnn_args():
    r = _rng()
    return r.random((1000, 16)), r.normal(size=(32, 16)), r.normal(size=(32, 32)), r.random(32)


def knapsack(ws, vs, cap):
    best = np.zeros(cap + 1, dtype=np.int64)
    for w, v in zip(ws, vs):
        best[w:] = np.maximum(best[w:], best[:-w] + v)
    return best


def knapsack_args():
    r = _rng()
    return r.integers(1, 100, 300), r.integers(1, 100, 300), 10000


def batch_norm(x, g):
    m = x.mean(axis=(0, 2, 3), keepdims=True)
    v = x.var(axis=(0, 2, 3), keepdims=True)
    y = np.maximum((x - m) / np.sqrt(v + 1e-5) * g, 0)
    return y.reshape(16, 16, 32, 2, 32, 2).max(axis=(3, 5))


def batch_norm_args():
    return _rng().random((16, 16, 64, 64), "f"), _rng().random((1, 16, 1, 1), "f")


def sieve(n):
    f = np.ones(n, dtype=bool)
    f[:2] = False
    for i in range(2, int(n**0.5) + 1):
        if f[i]:
            f[i * i :: i] = False
    return np.nonzero(f)[0]


def sieve_args():
    return (2000000,)
