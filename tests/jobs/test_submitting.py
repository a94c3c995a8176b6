import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.service import problem

FILE = b"x,y\n1,a\n2,b\n"


def test_a_quick_job_gives_its_resource(api):
    reply = api.http.post("/datasets", content=FILE)
    assert reply.status_code == 201
    assert api.get(reply.headers["location"]) == reply.json()


def test_no_wait_always_gives_the_job(api):
    for file, status in [(FILE, "succeeded"), (b"", "failed")]:
        reply = api.http.post("/datasets?wait=0", content=file)
        assert (reply.status_code, reply.headers["location"]) == (202, f"/jobs/{reply.json()['id']}")
        job = api.ended(reply.json()["id"])
        assert (job["kind"], job["status"]) == ("upload", status)
        assert api.get("/jobs", limit=1)["items"] == [job]


def test_a_failed_job_gives_its_own_error(api):
    reply = api.http.post("/datasets", content=b"")
    assert problem(reply) == api.get(reply.headers["location"])["error"]


def test_a_repeated_key_gives_the_first_result_or_is_refused(api):
    def send(query, file=FILE):
        return api.http.post(f"/datasets?{query}", content=file, headers={"Idempotency-Key": "retried"})

    assert api.finish(send("name=retried&wait=0")) == api.finish(send("wait=30&name=retried"))
    assert api.get("/datasets", name="retried")["total"] == 1
    for different in (send("name=other"), send("name=retried", FILE + b"3,c\n")):
        assert problem(different)["code"] == "idempotency_key_reused"


def test_a_retry_whose_result_was_deleted_is_told_that_it_succeeded(api):
    def append(key):
        return api.http.post(
            "/datasets/appended-twice/append", content=FILE, headers={"Idempotency-Key": key}
        )

    api.upload(FILE, name="appended-twice")
    for key in ("first append", "second append"):
        api.finish(append(key))
    api.http.delete("/datasets/appended-twice@2").raise_for_status()
    retried = append("first append")
    assert problem(retried, 410)["code"] == "result_deleted"
    assert api.get(retried.headers["location"])["status"] == "succeeded"
    assert api.get("/datasets/appended-twice")["row_count"] == 6


@pytest.mark.slow
def test_a_parquet_file_that_aborts_arrow_is_refused_as_damaged(api):
    """The statistics of its row group count one more kind of missing cell than its schema allows."""
    file = io.BytesIO()
    pq.write_table(pa.table({"x": [1, None, 3]}), file)
    # In Thrift, a list of the counts 1 and 2, and then one of the counts 1, 2 and 0
    front, counts, back = file.getvalue()[:-8].rpartition(b"\x26\x02\x04\x00")
    assert counts
    footer_bytes = int.from_bytes(file.getvalue()[-8:-4], "little") + 1
    damaged = front + b"\x36\x02\x04\x00\x00" + back + footer_bytes.to_bytes(4, "little") + b"PAR1"
    refusal = problem(api.http.post("/datasets?wait=100", content=damaged))
    assert (refusal["code"], "crashed" in refusal["detail"]) == ("malformed_file", True)
    assert api.upload(FILE)["row_count"] == 2


def test_an_unknown_job_is_not_found(api):
    problem(api.http.get("/jobs/job_0"), 404)
    problem(api.http.post("/jobs/%00/cancel"), 404)


def test_a_job_names_its_subject_until_the_dataset_is_deleted(api):
    api.upload({"x": [1, 2, 3, 4], "private": list("abab")}, name="subject")
    body = {"name": "subject-model", "dataset": "subject", "target": "private", "algorithm": "naive_bayes"}
    job = api.ended(api.http.post("/models?wait=0", json=body).json()["id"])
    assert (job["dataset"], job["model"], job["target"]) == ("subject", "subject-model", "private")
    assert api.http.delete("/datasets/subject@1").is_success
    assert job["recipe"] == {"target": "private", "algorithm": "naive_bayes"}
    assert not {"target", "recipe"} & api.get(f"/jobs/{job['id']}").keys()


def test_a_jobs_recipe_has_no_rows_and_no_long_field_and_goes_with_its_model(api):
    columns = {f"column_{place}": [place, 1, 2, 4] for place in range(300)}
    dataset = api.upload(columns | {"y": list("abab")})["id"]
    recipe = {"target": "y", "algorithm": "naive_bayes", "features": list(columns)}
    job = api.ended(api.http.post("/models?wait=0", json=recipe | {"dataset": dataset}).json()["id"])
    assert job["recipe"] == recipe | {"features": None}
    rule = {"rule": "threshold", "threshold": 0.25}
    body = {"learn": [{"y": "a", "column_0": 3}], "decision": rule}
    update = api.ended(api.http.post(f"{job['result']}/update?wait=0", json=body).json()["id"])
    assert update["recipe"] == {"decision": rule}
    assert api.http.delete(job["result"]).is_success
    assert "recipe" not in api.get(f"/jobs/{update['id']}")


def test_a_tests_job_shows_only_the_fields_that_its_request_gave(api):
    body = {"model": "absent", "dataset": "absent", "by": ["region"]}
    job = api.ended(api.http.post("/evaluations/test?wait=0", json=body).json()["id"])
    assert job["recipe"] == {"by": ["region"]}


def test_a_subject_that_could_name_nothing_is_left_out(api):
    body = {"dataset": "no\x00name" * 1000, "target": "\x00"}
    job = api.ended(api.http.post("/models?wait=0", json=body).json()["id"])
    assert ("dataset" in job, job["target"], job["error"]["status"]) == (False, "\x00", 404)
