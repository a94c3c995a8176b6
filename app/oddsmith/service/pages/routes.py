"""/ and /ui"""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from oddsmith.errors import InvalidInputError, NotFoundError, quoted
from oddsmith.service.datasets.service import describe_dataset
from oddsmith.service.datasets.storage import open_dataset
from oddsmith.service.db.catalog import DATASETS, DRIFT_CHECKS, MODELS
from oddsmith.service.db.references import parse_reference
from oddsmith.service.encoders.store import StoredEncoders
from oddsmith.service.evaluations import service as evaluating
from oddsmith.service.evaluations.reports.sections import sections
from oddsmith.service.evaluations.storage import read_data
from oddsmith.service.jobs import queue
from oddsmith.service.models.pictures.picture import draw
from oddsmith.service.models.routes import ServedModel
from oddsmith.service.models.service import describe_model
from oddsmith.service.pages import comparing, forms, listing, overlays, uploading
from oddsmith.service.pages.deployment import traffic_of
from oddsmith.service.pages.highlights import highlights
from oddsmith.service.pages.rendering import Visit, render
from oddsmith.service.web.dependencies import Store
from oddsmith.service.web.offloading import heavy_read
from oddsmith.tabular.export import to_rows
from oddsmith.tabular.schema import normalise

router = APIRouter(include_in_schema=False)

Number = Annotated[int, Query(ge=1, lt=10**9)]

GLIMPSE = 8
"""The length of a list that shares its page with others."""
LINES = 25
CHOICES = 50
FIRST_ROWS = 5
EFFECTS = 6


@router.get("/")
@heavy_read
def home(visit: Visit, database: Store) -> Response:
    with database.read() as connection:
        models = listing.current(connection, MODELS, 1, GLIMPSE)
        evaluations = listing.evaluations(connection, 1, GLIMPSE)
        made = [entry.summary for entry in (*models.items, *evaluations.items)]
        return render(
            visit,
            "home.html",
            options=uploading.OPTIONS,
            again={
                name: value for name, value in visit.query.items() if name in ("name", *uploading.OPTIONS)
            },
            jobs=listing.jobs(connection, 1, GLIMPSE, unfinished=True),
            datasets=listing.current(connection, DATASETS, 1, GLIMPSE),
            models=models,
            evaluations=evaluations,
            references=listing.references(connection, made),
        )


@router.get("/ui/datasets")
@heavy_read
def datasets(visit: Visit, database: Store, page: Number = 1, find: str = "") -> Response:
    with database.read() as connection:
        list_page = listing.current(connection, DATASETS, page, LINES, find.strip())
    return render(visit, "list.html", kind="datasets", list_page=list_page, find=find)


@router.get("/ui/models")
@heavy_read
def models(visit: Visit, database: Store, page: Number = 1, find: str = "") -> Response:
    with database.read() as connection:
        list_page = listing.current(connection, MODELS, page, LINES, find.strip())
        references = listing.references(connection, (entry.summary for entry in list_page.items))
    return render(visit, "list.html", kind="models", list_page=list_page, find=find, references=references)


@router.get("/ui/evaluations")
@heavy_read
def evaluations(visit: Visit, database: Store, page: Number = 1) -> Response:
    with database.read() as connection:
        list_page = listing.evaluations(connection, page, LINES)
        references = listing.references(connection, (entry.summary for entry in list_page.items))
    return render(visit, "list.html", kind="evaluations", list_page=list_page, references=references)


@router.get("/ui/jobs")
def jobs(visit: Visit, database: Store, page: Number = 1) -> Response:
    with database.read() as connection:
        return render(visit, "list.html", kind="jobs", list_page=listing.jobs(connection, page, LINES))


@router.get("/ui/datasets/{ref}")
@heavy_read
def dataset(
    ref: str,
    visit: Visit,
    database: Store,
    find: str = "",
    columns: Number = 1,
    versions: Number = 1,
    evaluations: Number = 1,
) -> Response:
    found = describe_dataset(database, ref)
    shown = listing.paginate(
        [c for c in found.columns if normalise(find) in normalise(c.name)], columns, LINES
    )
    first_chunk = open_dataset(database, found.id).load(0, [column.name for column in shown.items])
    targets = forms.possible_targets(found.columns)
    has_text = any(column.type == "text" for column in found.columns)
    encoders = StoredEncoders(database=database).known() if has_text else []
    origins = [{"dataset": each} for each in uploading.source_ids(found).values() if parse_reference(each).id]
    with database.read() as connection:
        evaluated = listing.evaluations(connection, evaluations, GLIMPSE, dataset=found.id)
        last_target = next((entry.summary["target"] for entry in evaluated.items), None)
        return render(
            visit,
            "dataset.html",
            dataset=found,
            again=uploading.read_again(found),
            warnings=[uploading.advised(found, each) for each in found.warnings],
            encoders=list(dict.fromkeys(each.name for each in encoders)),
            segment_columns=forms.segment_columns(found.columns),
            find=find,
            columns=shown,
            rows=to_rows(first_chunk.slice(0, FIRST_ROWS)),
            targets=targets,
            likely_target=forms.likely_target(targets, last_target),
            versions=found.name and listing.versions(connection, DATASETS, found.name, versions, GLIMPSE),
            evaluations=evaluated,
            references=listing.references(
                connection, [*origins, *(entry.summary for entry in evaluated.items)]
            ),
        )


@router.get("/ui/models/{ref}")
@heavy_read
def model(
    served: ServedModel,
    visit: Visit,
    database: Store,
    row: Number = 1,
    effects: Number = 1,
    label: Annotated[int | None, Query(alias="class", ge=0)] = None,
    versions: Number = 1,
    evaluations: Number = 1,
    drift: Number = 1,
) -> Response:
    """The class goes by its place, since a form would change some characters of its name."""
    found, classifier = describe_model(database, served.id), served.classifier
    known = highlights(served.predictor)
    chosen = known.class_at(label)
    shown = listing.paginate(known.effects[chosen], effects, EFFECTS)
    trial = forms.trial(database, classifier, found.dataset, row - 1)
    with database.read() as connection:
        history = listing.versions(connection, MODELS, found.name, versions, GLIMPSE) if found.name else None
        evaluated = listing.evaluations(connection, evaluations, GLIMPSE, model=found.id)
        made = [entry.summary for entry in (*evaluated.items, *(history.items if history else ()))]
        checks = listing.drift_checks(connection, found.name or found.id, drift, GLIMPSE)
        made += ({"model": each.model_id, "dataset": each.dataset_id} for each in checks.items)
        return render(
            visit,
            "model.html",
            model=found,
            columns=classifier.columns,
            segment_columns=forms.segment_columns(classifier.columns.values()),
            levels=forms.offered_levels(classifier),
            trial=trial,
            classes=list(known.effects),
            chosen=chosen,
            effects=shown,
            pictures=[draw(effect, classifier) for effect in shown.items],
            strongest=known.strongest(chosen),
            words=known.words_of(shown.items),
            versions=history,
            evaluations=evaluated,
            traffic=traffic_of(connection, found.name),
            checks=checks,
            dataset_names=listing.dataset_names(connection, CHOICES),
            references=listing.references(connection, [vars(found), *made]),
        )


@router.get("/ui/evaluations/{id}")
@heavy_read
def evaluation(id: str, visit: Visit, database: Store) -> Response:
    found = evaluating.describe_evaluation(database, id)
    data = read_data(database, id)
    with database.read() as connection:
        nearby = listing.evaluations(connection, 1, CHOICES, dataset=found.dataset).items
        newest = listing.evaluations(connection, 1, LINES).items
        others = list({entry.id: entry for entry in (*nearby, *newest) if entry.id != id}.values())
        references = listing.references(connection, [vars(found), *(entry.summary for entry in others)])
    return render(
        visit,
        "evaluation.html",
        evaluation=found,
        summary=found.model_dump(include={"confusion_matrix", "classes", "metrics"}),
        sections=sections(found, data),
        charts=overlays.by_class(found, data),
        others=others,
        references=references,
    )


@router.get("/ui/evaluations/{id}/compare")
@heavy_read
def comparison(
    id: str,
    other: str,
    visit: Visit,
    database: Store,
    label: Annotated[int, Query(alias="class", ge=0)] = 0,
) -> Response:
    """The class goes by its place, since a form would change some characters of its name."""
    with database.read() as connection:
        sides = [comparing.Side.of(connection, each) for each in (id, other)]
        references = listing.references(connection, [vars(side.evaluation) for side in sides])
    first, second = (side.evaluation for side in sides)
    try:
        compared, refusal = evaluating.compare(database, id, other), None
    except InvalidInputError as error:
        compared, refusal = None, error.detail
    classes = overlays.shared_classes(first, second)
    chosen = classes[min(label, len(classes) - 1)] if classes else None
    return render(
        visit,
        "comparison.html",
        first=first,
        second=second,
        compared=compared,
        refusal=refusal,
        sides=sides,
        differences=comparing.differences(*sides),
        classes=classes,
        chosen=chosen,
        charts={} if chosen is None else overlays.overlaid(database, first, second, chosen),
        references=references,
    )


@router.get("/ui/drift-checks/{id}")
def drift_check(id: str, database: Store) -> Response:
    """Its report says all that a page could."""
    with database.read() as connection:
        return RedirectResponse(f"{DRIFT_CHECKS.path(DRIFT_CHECKS.resolve(connection, id))}/report")


@router.get("/ui/jobs/{id}")
def job(id: str, visit: Visit, database: Store) -> Response:
    return render(visit, "job.html", job=queue.find(database, id))


@router.get("/ui")
@router.get("/ui/{rest:path}")
def elsewhere(request: Request) -> Response:
    if request.path_params.get("rest"):
        raise NotFoundError("not_found", f"There is no page {quoted(request.scope['path'])}.")
    return RedirectResponse("/")
