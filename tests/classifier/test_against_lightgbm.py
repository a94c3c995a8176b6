"""`auto`'s log loss on test rows keeps its place beside LightGBM's, so that its search cannot slip unseen.

LightGBM's figures are those of `python -m benchmarks.auto --small`, with LightGBM 4.7.0: the mean posteriors
of five models at a learning rate of 0.03 and otherwise the defaults, each stopped early on its own fold.
"""

import pytest
from sklearn.metrics import log_loss

from tests.classifier import small_tables
from tests.classifier.tables import LR, posteriors, train

# Each table has LightGBM's log loss, and the most that ours may be as a share of it. That share is about 1%
# above today's, and 5% on the first three tables, where a few test rows make most of the loss.
BOUNDS = {
    "breast_cancer": (0.1142, 0.81),
    "wine": (0.0719, 1.28),
    "digits": (0.0628, 1.41),
    "diabetes": (0.5149, 0.96),
    "affairs": (0.5461, 0.99),
    "party": (0.5788, 0.97),  # 1.04 without interactions
    "bends": (0.4787, 0.93),  # 0.98 without splines
    "product": (0.5162, 0.95),  # 1.22 without interactions
    "mostly_noise": (0.5152, 0.94),  # 0.97 without learned penalties
    "weak_signals": (0.6622, 0.95),  # 0.98 without the search for `l2`
}


def share_of_lightgbms_loss(table, algorithm, **recipe):
    training, test = table()
    model = train(training, algorithm, **recipe)
    loss = log_loss(test.y, posteriors(model, test.drop(columns="y")), labels=model.classes)
    return loss / BOUNDS[table.__name__][0]


@pytest.mark.parametrize("table", small_tables.TABLES)
def test_auto_keeps_its_place_beside_lightgbm(table):
    assert share_of_lightgbms_loss(table, "auto") <= BOUNDS[table.__name__][1]


def test_a_tuned_penalty_keeps_its_place_beside_lightgbm():
    """The default penalty gives 1.02."""
    assert share_of_lightgbms_loss(small_tables.weak_signals, LR, l2="auto") <= BOUNDS["weak_signals"][1]
