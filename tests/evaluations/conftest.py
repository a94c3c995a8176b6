import pytest
from sklearn.datasets import load_breast_cancer


@pytest.fixture(scope="session")
def tumours():
    """Three weak columns, so that the classes overlap."""
    frame = load_breast_cancer(as_frame=True).frame
    table = frame[["mean texture", "mean smoothness", "mean symmetry"]]
    return table.assign(kind=frame.target.map({0: "malignant", 1: "benign"}))


@pytest.fixture(scope="session")
def dataset(api, tumours):
    return api.upload(tumours)["id"]


@pytest.fixture(scope="session")
def folds(api, dataset):
    return api.post("/evaluations/cross-validation", dataset=dataset, target="kind", algorithm="naive_bayes")
