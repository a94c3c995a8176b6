"""Does the main job through a client generated as `oddsmith_client`, and prints what it made."""

import json
import sys
from pathlib import Path

from oddsmith_client.api.datasets import upload_dataset
from oddsmith_client.api.evaluations import cross_validate, get_roc
from oddsmith_client.api.inference_protocol import infer
from oddsmith_client.api.models import export_model, get_model, import_model, train_model
from oddsmith_client.api.predictions import predict
from oddsmith_client.models import (
    CrossValidationRequest,
    Datatype,
    InferenceRequest,
    InputTensor,
    KFold,
    PredictRequest,
    Row,
    TrainRequest,
)
from oddsmith_client.types import File

from oddsmith_client import Client


def work(client, file):
    dataset = upload_dataset.sync(client=client, body=File(file))
    model = train_model.sync(client=client, body=TrainRequest(dataset=dataset.id, target="label"))
    rows = [Row.from_dict({"text": "You have won a prize"})]
    tensor = InputTensor(name="text", shape=[1], datatype=Datatype.BYTES, data=["You have won a prize"])
    evaluation = cross_validate.sync(
        client=client,
        body=CrossValidationRequest(
            dataset=dataset.id, target="label", resampling=KFold(method="kfold", folds=3)
        ),
    )
    return {
        "dataset": dataset,
        "model": model,
        "copy": import_model.sync(client=client, body=export_model.sync(model.id, client=client)),
        "from_rows": predict.sync(model.id, client=client, body=PredictRequest(rows=rows)),
        "from_tensor": infer.sync(model.id, client=client, body=InferenceRequest(inputs=[tensor])),
        "evaluation": evaluation,
        "roc": get_roc.sync(evaluation.id, client=client),
        "problem": get_model.sync("nowhere", client=client),
    }


if __name__ == "__main__":
    address, path = sys.argv[1:]
    with Client(address, raise_on_unexpected_status=True) as client, Path(path).open("rb") as file:
        print(json.dumps({step: made.to_dict() for step, made in work(client, file).items()}))
