"""Prints SciPy's intervals and p-values for the counts and the sets of pairs that are on stdin."""

import json
import sys

import numpy as np
from scipy import stats


def p_value(pairs):
    if all(before == after == 1 for (_, before), (_, after) in pairs):
        broke = sum(old > new for (old, _), (new, _) in pairs)
        mended = sum(old < new for (old, _), (new, _) in pairs)
        return stats.binomtest(broke, broke + mended).pvalue if broke + mended else 1.0
    if len(pairs) == 1:
        table = [[passed, trials - passed] for passed, trials in pairs[0]]
        return min(
            1.0,
            2
            * min(
                stats.fisher_exact(table, side).pvalue for side in ("less", "greater")
            ),
        )
    chances = np.ones(1)
    for (old, before), (new, after) in pairs:
        chances = np.convolve(
            chances,
            stats.hypergeom.pmf(range(after + 1), before + after, old + new, after),
        )
    seen = sum(new for _, (new, _) in pairs)
    return min(1.0, 2 * min(chances[: seen + 1].sum(), chances[seen:].sum()))


given = json.load(sys.stdin)
intervals = [
    stats.binomtest(*count).proportion_ci(method="wilson") for count in given["counts"]
]
bounds = [float(bound) for interval in intervals for bound in interval]
print(json.dumps(bounds + [float(p_value(pairs)) for pairs in given["sets"]]))
