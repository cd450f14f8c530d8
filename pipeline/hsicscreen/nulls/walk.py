"""A random walk over one pair's permutations that stays above a cut."""

from typing import NamedTuple

import numpy as np

from hsicscreen.nulls.overlap import Pair
from hsicscreen.nulls.shuffles import below, next_bits, permute
from hsicscreen.statistic.compiled import compiled, inner

#: Even a tiny or sparse pair takes this many steps, as few of them succeed far out in the tail.
_LEAST_STEPS = 96
#: Beyond this many samples that matter, swapping them two at a time is too slow. The samples are
#: cut into bundles, each of which gets some fixed random orders, and a step changes one bundle's.
_MOST_SWAPPED = 1600
_BUNDLES, _ORDERS = 48, 96


class Walk(NamedTuple):
    """The moves that are open to a pair. It has either `picks` or `orders`.

    A state is y's order of samples or, with bundles, the order that each bundle takes. Its product
    is F'G at every scale, flattened.
    """

    #: Features of (samples, scales, rank).
    x: np.ndarray
    y: np.ndarray
    #: Samples of x to swap, in proportion to their weight, each with its stratum's start and size.
    picks: np.ndarray
    #: The product of each bundle in each of its orders.
    orders: np.ndarray
    first_state: np.ndarray
    first_product: np.ndarray
    #: Steps after which a state has little to do with the one before them.
    steps: int


def plan_walk(pair: Pair, rng: np.random.Generator, *, afresh: bool) -> Walk:
    """A walk that starts from the pair as it is or, if `afresh`, from a random permutation."""

    def random_order() -> np.ndarray:
        order = np.arange(pair.strata.n, dtype=np.uint32)
        permute(order, pair.strata.bounds, rng.integers(2**64, dtype=np.uint64))
        return order

    # Picking samples by their weight pays most on the lumpier variable, so that one is x.
    (size, x, weights), (_, y, _) = sorted(map(_weighed, (pair.x, pair.y)), key=lambda s: s[0])
    if afresh:
        y = y.take(random_order(), axis=2)
    product = (x @ y.transpose(0, 2, 1)).ravel()
    n = x.shape[2]
    if size > _MOST_SWAPPED:
        order = random_order()  # Samples may come sorted, and a bundle must be a fair mix.
        orders = _bundle_products(
            x.take(order, axis=2), y.take(order, axis=2), pair.strata.bounds, rng
        )
        x, y, picks = x[:, :, :0], y[:, :, :0], np.empty((0, 3), np.uint64)
        state, steps = np.zeros(len(orders), np.int32), 2 * len(orders)
    else:
        slots = 4 * min(n, _MOST_SWAPPED)
        samples = weights.cumsum()[:-1].searchsorted((np.arange(slots) + rng.random()) / slots)
        stratum = pair.strata.bounds.searchsorted(samples, side="right")
        first = pair.strata.bounds[stratum - 1]
        picks = np.column_stack([samples, first, pair.strata.bounds[stratum] - first]).astype(
            np.uint64
        )
        orders = np.empty((0, 0, 0), np.float32)
        state, steps = np.arange(n, dtype=np.int32), max(_LEAST_STEPS, min(n // 2, int(2 * size)))
    x, y = (np.ascontiguousarray(side.transpose(2, 0, 1)) for side in (x, y))
    return Walk(x, y, picks, orders, state, product, steps)


def step_seconds(entries: float) -> float:
    """Nominal time for one step, when the product has this many entries."""
    return 2e-8 + 8e-10 * entries


def walk_seconds(n: int, ranks: np.ndarray) -> tuple[float, float]:
    """Nominal time to plan a walk for two diffuse variables of these ranks, and to take it once."""
    step = step_seconds(len(ranks) * ranks.max() ** 2)
    if n <= _MOST_SWAPPED:
        return 5e-4, max(n / 2, _LEAST_STEPS) * step
    return n * _ORDERS * 1e-9 * ranks.sum(), 2 * _BUNDLES * step


def _weighed(scales: tuple[np.ndarray, ...]) -> tuple[float, np.ndarray, np.ndarray]:
    """How many samples matter, the features padded to one rank, and each sample's weight."""
    features = np.zeros((len(scales), max(map(len, scales)), scales[0].shape[1]))
    for padded, scale in zip(features, scales, strict=True):
        padded[: len(scale)] = scale
    weights = np.einsum("sai,sai->i", features, features) + 1e-300
    weights /= weights.sum()
    return 1 / (weights @ weights), features, weights


def _bundle_products(
    x: np.ndarray, y: np.ndarray, bounds: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """F'G of each bundle in each of its orders, the first being the one given."""
    n = x.shape[2]
    cuts = np.linspace(0, n, _BUNDLES + 1).astype(np.int64)
    # Cutting a small stratum would freeze much of it, so such cuts move to its edge.
    stratum = np.minimum(bounds.searchsorted(cuts, side="right"), len(bounds) - 1)
    small = (bounds[stratum] - bounds[stratum - 1] < n // _BUNDLES) & (cuts < n)
    cuts = np.unique(np.where(small, bounds[stratum - 1], cuts))
    runs = np.union1d(cuts, bounds)
    orders = np.empty((len(cuts) - 1, _ORDERS, len(x), x.shape[1], y.shape[1]), np.float32)
    for first, last, out in zip(cuts[:-1], cuts[1:], orders, strict=True):
        inside = runs[(runs >= first) & (runs <= last)] - first
        shifts = rng.integers(np.diff(inside), size=(_ORDERS, len(inside) - 1))
        shifts[0] = 0
        own_x, own_y = (side[:, :, first:last].astype(np.float32) for side in (x, y))
        turned = np.empty((y.shape[1], last - first), np.float32)
        _turned_products(own_x, own_y, inside, shifts, turned, out)
    return orders.reshape(len(orders), _ORDERS, -1)


@compiled
def _turned_products(
    x: np.ndarray,
    y: np.ndarray,
    runs: np.ndarray,
    shifts: np.ndarray,
    turned: np.ndarray,
    products: np.ndarray,
) -> None:
    """For each order, rotate each run of y's samples by its shift, and multiply by x."""
    for order in range(len(shifts)):
        for scale in range(len(x)):
            for b in range(len(turned)):
                source, target = y[scale, b], turned[b]
                for run in range(len(runs) - 1):
                    first, last = np.uint64(runs[run]), np.uint64(runs[run + 1])
                    shift = np.uint64(shifts[order, run])
                    for i in range(last - first - shift):
                        target[first + i] = source[first + shift + i]
                    for i in range(shift):
                        target[last - shift + i] = source[first + i]
                for a in range(x.shape[1]):
                    feature, total = x[scale, a], np.float32(0)
                    for i in range(len(target)):
                        total += feature[i] * target[i]
                    products[order, scale, a, b] = total


@inner
def wander(
    walk: Walk,
    state: np.ndarray,
    product: np.ndarray,
    edges: np.ndarray,
    cut: int,
    allowed: float,
    seed: np.uint64,
) -> np.uint64:
    """Metropolis steps for the uniform law above the cut's bin, times `allowed` inside it."""
    x, y, picks, orders = walk.x, walk.y, walk.picks, walk.orders
    scales, rank_x, rank_y = len(edges), x.shape[2], y.shape[2]
    size = rank_x * rank_y
    is_above = False
    for scale in range(scales):
        is_above |= statistic_of(product, scale, size) >= edges[scale, cut + 1]

    steps, is_undoing = walk.steps, False
    i = j = np.uint64(0)
    while steps or is_undoing:
        if not is_undoing:  # Most moves stand, so each is made at once. Made again, it is undone.
            steps -= 1
            seed, bits = next_bits(seed)
            low_bits = bits << np.uint64(32)
            if len(orders):
                i, j = below(bits, len(orders)), below(low_bits, orders.shape[1])
            else:
                pick = below(bits, len(picks))
                i, j = picks[pick, 0], picks[pick, 1] + below(low_bits, picks[pick, 2])
        old = np.uint64(state[i])
        new = j if len(orders) else np.uint64(state[j])

        stays = rises = False
        at = np.uint64(0)
        for scale in range(scales):
            statistic = 0.0
            if len(orders):
                for _ in range(size):
                    product[at] += np.float64(orders[i, new, at]) - orders[i, old, at]
                    statistic += product[at] ** 2
                    at += np.uint64(1)
            else:  # A swap changes F'G by (F_i - F_j)(G_j - G_i)'.
                for a in range(rank_x):
                    step = x[i, scale, a] - x[j, scale, a]
                    for b in range(rank_y):
                        product[at] += step * (y[new, scale, b] - y[old, scale, b])
                        statistic += product[at] ** 2
                        at += np.uint64(1)
            stays |= statistic >= edges[scale, cut]
            rises |= statistic >= edges[scale, cut + 1]
        state[i] = new
        if len(orders):
            j = old
        else:
            state[j] = old

        if stays and is_above and not rises and not is_undoing:
            seed, bits = next_bits(seed)
            stays = float(bits) * 2.0**-64 < allowed
        is_undoing = not (stays or is_undoing)
        if not is_undoing:
            is_above = rises
    return seed


@inner
def statistic_of(product: np.ndarray, scale: int, size: int) -> float:
    total = 0.0
    for k in range(scale * size, (scale + 1) * size):
        total += product[k] ** 2
    return total
