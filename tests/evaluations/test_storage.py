import numpy as np
import pytest

from oddsmith.classifier.recipe.rules import MinLossRule
from oddsmith.engine.metrics.experiment import Outcomes
from oddsmith.service.db.catalog import EVALUATIONS
from oddsmith.service.db.contents import Draft
from oddsmith.service.evaluations.data import EvaluationData, EvaluationMetadata
from oddsmith.service.evaluations.store import read_data, write_data


@pytest.mark.parametrize("rows", [[0, 1, 2], [0, 128, 2], [0, 2**15, 2**31]])
def test_the_data_comes_back_exactly(database, rows):
    outcomes = Outcomes(
        rows=np.array(rows),
        actual=np.array([1, 0, 2]),
        groups=np.array([-1, 127, 0]),
        log_posteriors=np.array([[0, -np.inf], [-1e-300, -700], [-0.1, -2.3]]).T,
    )
    metadata = EvaluationMetadata(
        "y", ("a", "b\0"), 1, MinLossRule(loss={"a": {"ask": 1}}, actions=["ask"]), ("c",)
    )
    content = Draft("ev_1", database.write)
    write_data(content, EvaluationData(metadata, outcomes))
    with database.write() as connection:
        EVALUATIONS.add(connection, content, {"dataset": "ds_1"})
    found = read_data(database, "ev_1")
    assert found.metadata == metadata
    np.testing.assert_equal(vars(found.outcomes), vars(outcomes))
