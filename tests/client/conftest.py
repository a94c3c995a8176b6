import secrets

import numpy as np
import pandas as pd
import pytest

from oddsmith_client import Client
from tests.service import LOOPBACK


@pytest.fixture
def url(api):
    return str(api.http.base_url)


@pytest.fixture
def client(url):
    with Client(url, **LOOPBACK) as opened:
        yield opened


@pytest.fixture
def name():
    return f"client-{secrets.token_hex(4)}"


@pytest.fixture
def loans():
    random = np.random.default_rng(0)
    debt = random.normal(size=300).round(3)
    is_bad = random.random(300) < 1 / (1 + np.exp(1 - 2 * debt))
    plan = random.choice(["basic", "plus"], 300)
    return pd.DataFrame({"debt": debt, "plan": plan, "outcome": np.where(is_bad, "bad", "good")})


@pytest.fixture
def model(client, loans, name):
    return client.train(client.upload(loans, name), "outcome", name, algorithm="logistic_regression")
