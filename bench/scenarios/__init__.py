"""Every scenario by name. Each yields rows of the report, and fails if a command's result is wrong."""

from collections.abc import Callable, Iterator
from functools import partial

from bench.inputs.gdal import FORMATS
from bench.report import Row
from bench.scenarios import (
    adding,
    commands,
    deltas,
    following,
    maintaining,
    migrating,
    reading,
    remote,
    row_history,
    scaling,
    writing,
)
from bench.session import Session

SCENARIOS: dict[str, Callable[[Session], Iterator[Row]]] = {
    "polygons": adding.polygons,
    "points": adding.points,
    "small": adding.small,
    "versions": reading.versions,
    "export": reading.export,
    **{f"export-{name}": partial(writing.export, name) for name in writing.TIMES_FASTER},
    "tiles": writing.tiles,
    "restore-geopackage": writing.restore_geopackage,
    "window": reading.window,
    "like": reading.like,
    "diff": reading.diff,
    "deltas-edit": deltas.one_edit,
    "deltas-merge": deltas.merge,
    "merge-branches": deltas.merge_branches,
    "deltas-remote": deltas.through_s3,
    "deltas-year": deltas.year,
    "deltas-large": deltas.large,
    "row-history": row_history.log_and_blame,
    "migrate": migrating.migrate,
    "history": migrating.history,
    "contracts": migrating.contracts,
    "scale-migrations": migrating.pending,
    "compact": maintaining.compact,
    **{f"follow-{kind}": partial(following.service, kind) for kind in ("arcgis", "ogc")},
    "follow-postgis": following.postgis,
    "remote": remote.add,
    "sizes": remote.sizes,
    "requests": remote.requests,
    **{f"format-{name}": partial(adding.in_format, name) for name in FORMATS},
    **{f"shape-{name}": partial(adding.shape, name) for name in adding.SHAPES},
    "commands-small": partial(commands.every_command, 5_000),
    "commands-large": partial(commands.every_command, 1_000_000),
    "scale-rows": scaling.rows,
    "scale-versions": scaling.versions,
    "scale-branches": scaling.branches,
    "scale-files": scaling.files,
    "scale-collections": scaling.collections,
    "scale-columns": scaling.columns,
    "scale-geometry": scaling.geometry,
    "scale-row-groups": scaling.row_groups,
    "scale-cell": scaling.cell,
}
