"""Prints scikit-learn's metrics for the labels and the verdicts that are on stdin."""

import json
import sys

from sklearn import metrics

NOTHING = "no prediction"

given = json.load(sys.stdin)
true = [label for label, _ in given["labels"]]
said = [NOTHING if label is None else label for _, label in given["labels"]]
classes = sorted((set(true) | set(said)) - {NOTHING})


def scores(average):
    return metrics.precision_recall_fscore_support(
        true, said, labels=classes, average=average, zero_division=0
    )


matrix = metrics.confusion_matrix(true, said, labels=[*classes, NOTHING])
truths, verdicts = zip(*[map(str, pair) for pair in given["verdicts"]])
values = {
    "accuracy": metrics.accuracy_score(true, said),
    "macro_precision": scores("macro")[0],
    "macro_recall": scores("macro")[1],
    "macro_f1": scores("macro")[2],
    "weighted_f1": scores("weighted")[2],
    "classes": [
        {"label": label, "precision": p, "recall": r, "f1": f1, "support": int(support)}
        for label, p, r, f1, support in zip(classes, *scores(None))
    ],
    "confusion": [
        {"label": label, "predicted": predicted, "count": int(matrix[row, column])}
        for row, label in enumerate(classes)
        for column, predicted in [(-1, None), *enumerate(classes)]
        if matrix[row, column]
    ],
}
judge = {
    "agreement": metrics.accuracy_score(truths, verdicts),
    "kappa": metrics.cohen_kappa_score(truths, verdicts),
}
print(json.dumps({"labels": [values], "judges": [judge]}))
