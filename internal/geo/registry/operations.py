"""Asks PROJ which operations it chooses among, with no grids installed, on the way from a CRS to WGS 84.

pyproj does not give that list, so this calls the C library that pyproj has loaded.
"""

import ctypes
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_double, c_int, c_void_p
from dataclasses import dataclass
from functools import cache
from typing import Any

import pyproj._transformer
from pyproj import datadir

# Values of PROJ_SPATIAL_CRITERION and PROJ_GRID_AVAILABILITY_USE in proj.h.
PARTIAL_INTERSECTION = 1
DISCARD_IF_MISSING_GRID, KNOWN_AVAILABLE = 1, 3

LIBRARY = ctypes.CDLL(pyproj._transformer.__file__)


@dataclass(frozen=True)
class Operation:
    name: str
    pipeline: str
    accuracy: float
    bounds: tuple[float, ...]
    area_name: str
    is_ballpark: bool


def call(name: str, returns: Any, *args: object) -> Any:
    function = getattr(LIBRARY, f"proj_{name}")
    function.restype = returns
    result = function(*args)
    return c_void_p(result) if returns is c_void_p else result


@cache
def context() -> c_void_p:
    made: c_void_p = call("context_create", c_void_p)
    call("context_set_search_paths", None, made, 1, (c_char_p * 1)(datadir.get_data_dir().encode()))
    call("log_level", c_int, made, 0)
    return made


@cache
def system(code: str) -> c_void_p:
    made: c_void_p = call("create", c_void_p, context(), code.encode())
    return made


def describe(operation: c_void_p) -> Operation:
    bounds, area_name = [c_double(side) for side in (-180, -90, 180, 90)], c_char_p(b"")
    call("get_area_of_use", c_int, context(), operation, *map(byref, bounds), byref(area_name))
    return Operation(
        name=call("get_name", c_char_p, operation).decode(),
        pipeline=call("as_proj_string", c_char_p, context(), operation, 0, None).decode(),
        accuracy=call("coordoperation_get_accuracy", c_double, context(), operation),
        bounds=tuple(side.value for side in bounds),
        area_name=(area_name.value or b"").decode(),
        is_ballpark=bool(call("coordoperation_has_ballpark_transformation", c_int, context(), operation)),
    )


def search(code: str, grids: int) -> Iterator[Operation]:
    factory = call("create_operation_factory_context", c_void_p, context(), None)
    call("operation_factory_context_set_spatial_criterion", None, context(), factory, PARTIAL_INTERSECTION)
    call("operation_factory_context_set_grid_availability_use", None, context(), factory, grids)
    found = call("create_operations", c_void_p, context(), system(code), system("EPSG:4326"), factory)
    for i in range(call("list_get_count", c_int, found) if found else 0):
        operation = call("list_get", c_void_p, context(), found, i)
        needs_grid = call("coordoperation_get_grid_used_count", c_int, context(), operation)
        if not needs_grid and call("coordoperation_is_instantiable", c_int, context(), operation):
            yield describe(operation)
        call("destroy", None, operation)
    call("list_destroy", None, found)
    call("operation_factory_context_destroy", None, factory)


def to_wgs84(code: str) -> list[Operation]:
    """The operations in PROJ's order. Where all the direct ones need a grid, PROJ goes through a third datum."""
    direct = list(search(code, KNOWN_AVAILABLE))
    return list(search(code, DISCARD_IF_MISSING_GRID)) if all(o.is_ballpark for o in direct) else direct
