"""The console's routes serve the home page at /, and the pages under /ui."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from oddsmith.drawing.effects import effect_picture
from oddsmith.errors import InvalidInputError, NotFoundError, quoted
from oddsmith.service.datasets.service import describe_dataset
from oddsmith.service.datasets.storage import open_dataset
from oddsmith.service.db.catalog import DATASETS, DRIFT_CHECKS, MODELS
from oddsmith.service.db.naming import sources
from oddsmith.service.db.references import parse_reference
from oddsmith.service.encoders.store import StoredEncoders
from oddsmith.service.evaluations.charts import curve_charts, hand_off
from oddsmith.service.evaluations.comparison import compare_evaluations
from oddsmith.service.evaluations.curves import curves_to_draw
from oddsmith.service.evaluations.matrix import matrix_of, shown_classes
from oddsmith.service.evaluations.store import describe_evaluation, read_data
from oddsmith.service.jobs import queue
from oddsmith.service.models.routes import ServedModel
from oddsmith.service.models.store import describe_model
from oddsmith.service.pages import comparing, forms, listing
from oddsmith.service.pages.model import model_effects, traffic_of
from oddsmith.service.pages.rendering import Visit, render_page
from oddsmith.service.web.dependencies import Store
from oddsmith.service.web.offloading import heavy_read
from oddsmith.tabular.export import to_rows
from oddsmith.tabular.schema import normalise

router = APIRouter(include_in_schema=False)

PageNumber = Annotated[int, Query(ge=1, lt=10**9)]
# A class is chosen by its index, since a form would change some characters of its name.
ClassIndex = Annotated[int, Query(alias="class", ge=0)]

# A list is short if it shares its page with others, and long on a page of its own.
_SHORT_LIST, _LONG_LIST = 8, 25
_MENU_ENTRIES = 50
_FIRST_ROWS = 5
_EFFECTS_A_PAGE = 6


@router.get("/")
@heavy_read
def home(visit: Visit, database: Store) -> Response:
    with database.read() as connection:
        models = listing.models(connection, listing.current(MODELS), 1, _SHORT_LIST)
        evaluations = listing.evaluations(connection, 1, _SHORT_LIST)
        return render_page(
            visit,
            "home.html",
            options=forms.UPLOAD_OPTIONS,
            again={
                name: value for name, value in visit.query.items() if name in ("name", *forms.UPLOAD_OPTIONS)
            },
            jobs=listing.jobs(connection, 1, _SHORT_LIST, unfinished=True),
            datasets=listing.datasets(connection, listing.current(DATASETS), 1, _SHORT_LIST),
            models=models,
            evaluations=evaluations,
            references=listing.references(connection, *models.items, *evaluations.items),
        )


@router.get("/ui/datasets")
@heavy_read
def datasets(visit: Visit, database: Store, page: PageNumber = 1, find: str = "") -> Response:
    with database.read() as connection:
        found = listing.datasets(connection, listing.current(DATASETS, find.strip()), page, _LONG_LIST)
    return render_page(visit, "list.html", kind="datasets", list_page=found, find=find)


@router.get("/ui/models")
@heavy_read
def models(visit: Visit, database: Store, page: PageNumber = 1, find: str = "") -> Response:
    with database.read() as connection:
        found = listing.models(connection, listing.current(MODELS, find.strip()), page, _LONG_LIST)
        references = listing.references(connection, *found.items)
    return render_page(visit, "list.html", kind="models", list_page=found, find=find, references=references)


@router.get("/ui/evaluations")
@heavy_read
def evaluations(visit: Visit, database: Store, page: PageNumber = 1) -> Response:
    with database.read() as connection:
        found = listing.evaluations(connection, page, _LONG_LIST)
        references = listing.references(connection, *found.items)
    return render_page(visit, "list.html", kind="evaluations", list_page=found, references=references)


@router.get("/ui/jobs")
def jobs(visit: Visit, database: Store, page: PageNumber = 1) -> Response:
    with database.read() as connection:
        found = listing.jobs(connection, page, _LONG_LIST)
    return render_page(visit, "list.html", kind="jobs", list_page=found)


@router.get("/ui/datasets/{ref}")
@heavy_read
def dataset(
    ref: str,
    visit: Visit,
    database: Store,
    find: str = "",
    columns: PageNumber = 1,
    versions: PageNumber = 1,
    evaluations: PageNumber = 1,
) -> Response:
    found = describe_dataset(database, ref)
    matching = [column for column in found.columns if normalise(find) in normalise(column.name)]
    shown = listing.paginate(matching, columns, _LONG_LIST)
    first_chunk = open_dataset(database, found.id).load(0, [column.name for column in shown.items])
    targets = forms.possible_targets(found.columns)
    has_text = any(column.type == "text" for column in found.columns)
    encoders = StoredEncoders(database=database).known() if has_text else []
    origins = [each for each in forms.source_ids(found).values() if parse_reference(each).id]
    with database.read() as connection:
        evaluated = listing.evaluations(connection, evaluations, _SHORT_LIST, dataset=found.id)
        last_target = next((each.target for each in evaluated.items), None)
        return render_page(
            visit,
            "dataset.html",
            dataset=found,
            again=forms.read_again(found),
            warnings=[forms.with_link(found, each) for each in found.warnings],
            encoders=list(dict.fromkeys(each.name for each in encoders)),
            segment_columns=forms.segment_columns(found.columns),
            find=find,
            columns=shown,
            rows=to_rows(first_chunk.slice(0, _FIRST_ROWS)),
            targets=targets,
            likely_target=forms.likely_target(targets, last_target),
            versions=found.name
            and listing.datasets(connection, DATASETS.named(found.name), versions, _SHORT_LIST),
            evaluations=evaluated,
            references=sources(connection, origins) | listing.references(connection, *evaluated.items),
        )


@router.get("/ui/models/{ref}")
@heavy_read
def model(
    served: ServedModel,
    visit: Visit,
    database: Store,
    row: PageNumber = 1,
    effects: PageNumber = 1,
    class_index: ClassIndex = 0,
    versions: PageNumber = 1,
    evaluations: PageNumber = 1,
    drift: PageNumber = 1,
) -> Response:
    found, classifier = describe_model(database, served.id), served.classifier
    known = model_effects(served.predictor)
    chosen = known.class_at(class_index)
    shown = listing.paginate(known.effects[chosen], effects, _EFFECTS_A_PAGE)
    trial = forms.trial_row(database, classifier, found.dataset, row - 1)
    with database.read() as connection:
        history = None
        if found.name:
            history = listing.models(connection, MODELS.named(found.name), versions, _SHORT_LIST)
        evaluated = listing.evaluations(connection, evaluations, _SHORT_LIST, model=found.id)
        checks = listing.drift_checks(connection, found.name or found.id, drift, _SHORT_LIST)
        listed = *evaluated.items, *checks.items, *(history.items if history else ())
        return render_page(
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
            pictures=[effect_picture(effect, classifier) for effect in shown.items],
            strongest=known.strongest(chosen),
            words=known.words_of(shown.items),
            versions=history,
            evaluations=evaluated,
            traffic=traffic_of(connection, found.name),
            checks=checks,
            dataset_names=listing.dataset_names(connection, _MENU_ENTRIES),
            references=listing.references(connection, found, *listed),
        )


@router.get("/ui/evaluations/{id}")
@heavy_read
def evaluation(id: str, visit: Visit, database: Store) -> Response:
    found, data = describe_evaluation(database, id), read_data(database, id)
    curves = curves_to_draw(found, data, shown_classes(found, matrix_of(found)))
    with database.read() as connection:
        nearby = listing.evaluations(connection, 1, _MENU_ENTRIES, dataset=found.dataset).items
        newest = listing.evaluations(connection, 1, _LONG_LIST).items
        others = list({each.id: each for each in (*nearby, *newest) if each.id != id}.values())
        references = listing.references(connection, found, *others)
    return render_page(
        visit,
        "evaluation.html",
        evaluation=found,
        hand_off=hand_off(data),
        charts=[chart for chart in curve_charts(curves).values() if chart.series],
        others=others,
        references=references,
    )


@router.get("/ui/evaluations/{id}/compare")
@heavy_read
def comparison(id: str, other: str, visit: Visit, database: Store, class_index: ClassIndex = 0) -> Response:
    with database.read() as connection:
        sides = [comparing.ComparedEvaluation.of(connection, each) for each in (id, other)]
        references = listing.references(connection, *(side.evaluation for side in sides))
    first, second = (side.evaluation for side in sides)
    try:
        compared, refusal = compare_evaluations(database, id, other), None
    except InvalidInputError as error:
        compared, refusal = None, error.detail
    classes = comparing.shared_classes(first, second)
    chosen = classes[min(class_index, len(classes) - 1)] if classes else None
    return render_page(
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
        charts=[] if chosen is None else comparing.overlaid_charts(database, first, second, chosen),
        references=references,
    )


@router.get("/ui/drift-checks/{id}")
def drift_check(id: str, database: Store) -> Response:
    """Redirect to the drift check's HTML report, which serves as its page."""
    with database.read() as connection:
        return RedirectResponse(f"{DRIFT_CHECKS.path(DRIFT_CHECKS.resolve(connection, id))}/report")


@router.get("/ui/jobs/{id}")
def job(id: str, visit: Visit, database: Store) -> Response:
    return render_page(visit, "job.html", job=queue.find(database, id))


@router.get("/ui")
@router.get("/ui/{rest:path}")
def elsewhere(request: Request) -> Response:
    if request.path_params.get("rest"):
        raise NotFoundError("not_found", f"There is no page {quoted(request.scope['path'])}.")
    return RedirectResponse("/")
