"""This route serves a dataset's page, which has the forms to train on it and to append to it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from fastapi import APIRouter, Response

from oddsmith.classifier.task.targets import MAX_CLASSES
from oddsmith.errors import NotFoundError
from oddsmith.service.datasets.schemas import AppendOptions, DatasetColumn
from oddsmith.service.datasets.service import describe_dataset
from oddsmith.service.datasets.storage import open_dataset
from oddsmith.service.db.catalog import DATASETS
from oddsmith.service.db.naming import sources
from oddsmith.service.db.references import parse_reference
from oddsmith.service.encoders.store import StoredEncoders
from oddsmith.service.pages import listing
from oddsmith.service.pages.listing import LONG_LIST, SHORT_LIST, PageNumber
from oddsmith.service.pages.rendering import Visit, render_page
from oddsmith.service.pages.uploading import UPLOAD_OPTIONS, OfferedFix
from oddsmith.service.web.dependencies import Store
from oddsmith.service.web.offloading import heavy_read
from oddsmith.tabular.column_types.registry import COLUMN_TYPES
from oddsmith.tabular.export import to_rows
from oddsmith.tabular.schema import Column, normalise

router = APIRouter(include_in_schema=False)

_FIRST_ROWS = 5
_USUAL_TARGETS = frozenset({"label", "class", "target", "outcome", "y"})
_FEW_CLASSES = 20
_SEGMENTS_OFFERED = 30
# These entries of a dataset's `read_as` name the dataset or the model that it was made from.
_SOURCES = ("appended_to", "selected_from", "dataset", "model")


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
    shown = listing.paginate(matching, columns, LONG_LIST)
    first_chunk = open_dataset(database, found.id).load(0, [column.name for column in shown.items])
    targets = _possible_targets(found.columns)
    has_text = any(column.type == "text" for column in found.columns)
    encoders = StoredEncoders(database=database).known() if has_text else []
    origins = [str(found.read_as[key]) for key in _SOURCES if key in found.read_as]
    is_scored, warnings_of_source = found.read_as.get("format") == "scored", 0
    with database.read() as connection:
        if is_scored:
            with suppress(NotFoundError):
                warnings_of_source = len(DATASETS.find(connection, origins[0]).summary["warnings"])
        evaluated = listing.evaluations(connection, evaluations, SHORT_LIST, dataset=found.id)
        last_target = next((each.target for each in evaluated.items), None)
        return render_page(
            visit,
            "dataset.html",
            dataset=found,
            own_words=[column.name for column in found.columns],
            is_newest=DATASETS.resolve(connection, found.name or found.id) == found.id,
            is_upload=not origins,
            is_scored=is_scored,
            warnings_of_source=warnings_of_source,
            fixes=[OfferedFix.of(each, place) for place, each in enumerate(found.warnings)],
            options={
                name: each for name, each in UPLOAD_OPTIONS.items() if name in AppendOptions.model_fields
            },
            encoders=list(dict.fromkeys(each.name for each in encoders)),
            segment_columns=offered_segments(found.columns),
            find=find,
            columns=shown,
            rows=to_rows(first_chunk.slice(0, _FIRST_ROWS)),
            targets=targets,
            likely_target=_likely_target(targets, last_target),
            versions=found.name
            and listing.datasets(connection, DATASETS.named(found.name), versions, SHORT_LIST),
            evaluations=evaluated,
            references=sources(connection, (each for each in origins if parse_reference(each).id))
            | listing.references(connection, *evaluated.items),
        )


def offered_segments(columns: Iterable[DatasetColumn | Column]) -> list[str]:
    """Return the first few columns that an evaluation could be segmented by."""
    return [column.name for column in columns if not COLUMN_TYPES[column.type].is_long][:_SEGMENTS_OFFERED]


def _possible_targets(columns: Sequence[DatasetColumn]) -> list[DatasetColumn]:
    """Return the columns that could be a target, those with few distinct values first."""
    possible = [
        column
        for column in columns
        if 2 <= column.distinct <= MAX_CLASSES and COLUMN_TYPES[column.type].is_scalar
    ]
    return sorted(possible, key=lambda column: column.distinct > _FEW_CLASSES)


def _likely_target(targets: Sequence[DatasetColumn], last_used: str | None) -> DatasetColumn | None:
    """Guess the target: the one last used, one with a usual name, or the only one with few values."""
    used = [column for column in targets if column.name == last_used]
    named = [column for column in targets if column.name.casefold() in _USUAL_TARGETS]
    few = [column for column in targets if column.distinct <= _FEW_CLASSES]
    return next((found[0] for found in (used, named, few) if len(found) == 1), None)
