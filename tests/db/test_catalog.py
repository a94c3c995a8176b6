from concurrent.futures import ThreadPoolExecutor

import pytest

from oddsmith.errors import ConflictError, InvalidInputError, NotFoundError
from oddsmith.service.db.catalog import DATASETS, EVALUATIONS, MODELS, WriteConflictError
from oddsmith.service.db.contents import Draft, read_sections


def add(database, catalog, summary=None, **options):
    content = Draft(catalog.new_id(), database.write)
    content.append("data", b"bytes")
    with database.write() as connection:
        catalog.add(connection, content, summary or {}, **options)
    return content.owner


def find(database, catalog, ref):
    with database.read() as connection:
        return catalog.find(connection, ref)


def delete(database, catalog, ref, **options):
    with database.write() as connection:
        catalog.delete(connection, ref, **options)


def has_content(database, owner):
    try:
        return read_sections(database, owner, ["data"]) == [b"bytes"]
    except NotFoundError:
        return False


def test_a_summary_keeps_its_order_and_its_odd_text(database):
    summary = {"z": "nul \0 here", "a": [1.5, None]}
    found = find(database, EVALUATIONS, add(database, EVALUATIONS, summary)).summary
    assert list(found.items()) == list(summary.items())


def test_a_bare_name_is_the_newest_dataset_and_versions_are_never_reused(database):
    first, second = (add(database, DATASETS, name="d") for _ in range(2))
    assert [find(database, DATASETS, ref).id for ref in ("d", "d@1", second)] == [second, first, second]
    delete(database, DATASETS, "d@2")
    assert (find(database, DATASETS, "d").id, has_content(database, second)) == (first, False)
    delete(database, DATASETS, "d", all_versions=True)
    assert find(database, DATASETS, add(database, DATASETS, name="d")).version == 3


def test_versions_made_at_once_are_all_different(database):
    with ThreadPoolExecutor(8) as pool:
        ids = list(pool.map(lambda _: add(database, MODELS, name="m"), range(24)))
    entries = [find(database, MODELS, made) for made in ids]
    assert sorted(entry.version for entry in entries) == list(range(1, 25))
    assert [entry.version for entry in entries if entry.live] == [24]


def test_a_bare_name_is_the_live_model(database):
    first, second = (add(database, MODELS, name="m", promote=False) for _ in range(2))
    assert find(database, MODELS, "m").id == first
    with database.write() as connection:
        assert MODELS.promote(connection, "m", 2).live
    assert (find(database, MODELS, "m").id, find(database, MODELS, first).live) == (second, False)


def test_the_live_model_goes_last(database):
    first, second = (add(database, MODELS, name="m") for _ in range(2))
    with pytest.raises(ConflictError):
        delete(database, MODELS, second)
    delete(database, MODELS, first)
    delete(database, MODELS, second)
    assert find(database, MODELS, add(database, MODELS, name="m", promote=False)).live


def test_all_versions_goes_with_a_bare_name_and_nothing_else(database):
    made = add(database, DATASETS, name="d")
    for ref, all_versions in [("d", False), ("d@1", True), (made, True)]:
        with pytest.raises(InvalidInputError, match="all_versions"):
            delete(database, DATASETS, ref, all_versions=all_versions)


def test_nothing_is_built_on_a_deleted_base(database):
    base = add(database, MODELS)
    delete(database, MODELS, base)
    with pytest.raises(WriteConflictError):
        add(database, MODELS, base_id=base)


def test_what_is_not_a_reference_is_not_found(database):
    made = add(database, DATASETS, name="d")
    for ref in ("", "D", "d\0", "d\n", "d@", "d@0", "d@" + "9" * 30, "d@1@1", f"{made}@1", "%"):
        with pytest.raises(NotFoundError):
            find(database, DATASETS, ref)


def test_lists_are_newest_first(database):
    ids = [add(database, MODELS, name=name) for name in ("a", "b", None, "a")]
    with database.read() as connection:
        pages = [
            MODELS.page(connection, *window)
            for window in [(2, 1), (9, 0, MODELS.named("a")), (9, 0, MODELS.named("\0"))]
        ]
    found = [([entry.id for entry in entries], total) for entries, total in pages]
    assert found == [([ids[2], ids[1]], 4), ([ids[3], ids[0]], 2), ([], 0)]
