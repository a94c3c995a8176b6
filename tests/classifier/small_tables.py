"""Small tables on which `auto` is held to LightGBM: some from packages, and some made with a known truth."""

import numpy as np
import pandas as pd
from scipy import special
from sklearn import datasets
from sklearn.model_selection import train_test_split
from statsmodels.datasets import anes96, fair


def _halves(features, labels):
    frame = features.assign(y=[f"c{label:g}" for label in labels])
    return train_test_split(frame, test_size=0.5, random_state=0, stratify=frame.y)


def _made(rows, columns, log_odds):
    """Draw `rows` rows to train on and 2,000 to test on. The columns are standard normal."""
    # RandomState's numbers, unlike a Generator's, are the same in every release of numpy.
    random = np.random.RandomState(0)
    x = random.normal(size=(columns, rows + 2000)).round(2)
    is_positive = random.random_sample(rows + 2000) < special.expit(log_odds(x))
    frame = pd.DataFrame(x.T).add_prefix("x").assign(y=np.where(is_positive, "yes", "no"))
    return frame[:rows], frame[rows:]


def breast_cancer():
    return _halves(*datasets.load_breast_cancer(return_X_y=True, as_frame=True))


def wine():
    return _halves(*datasets.load_wine(return_X_y=True, as_frame=True))


def digits():
    pixels, labels = datasets.load_digits(return_X_y=True, as_frame=True)
    is_kept = labels.isin([3, 8, 9])
    return _halves(pixels[is_kept], labels[is_kept])


def diabetes():
    features, progression = datasets.load_diabetes(return_X_y=True, as_frame=True)
    return _halves(features, progression > progression.median())


def affairs():
    frame = fair.load_pandas().data
    return _halves(frame.drop(columns="affairs"), frame.affairs > 0)


def party():
    frame = anes96.load_pandas().data
    return _halves(frame.drop(columns=["PID", "vote"]), np.sign(frame.PID - 3) + 1)


def bends():
    return _made(1500, 4, lambda x: 2 * np.sin(2 * x[0]) + 2 * np.abs(x[1]) - 1.6 + x[2])


def product():
    return _made(1500, 4, lambda x: 2 * x[0] * x[1] + x[2])


def mostly_noise():
    return _made(300, 40, lambda x: 1.5 * x[0] - 1.5 * x[1] + x[2])


def weak_signals():
    return _made(300, 40, lambda x: 0.2 * x.sum(axis=0))


TABLES = breast_cancer, wine, digits, diabetes, affairs, party, bends, product, mostly_noise, weak_signals
