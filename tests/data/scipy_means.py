"""Prints SciPy's mean, interval and p-value for each list of differences that is on stdin."""

import json
import sys

import numpy as np
from scipy import stats

values = []
for differences in json.load(sys.stdin):
    test = stats.ttest_rel(differences, np.zeros(len(differences)))
    values.append([np.mean(differences), *test.confidence_interval(), test.pvalue])
print(json.dumps(values))
