"""Following a slow web service and a PostGIS table, beside ogr2ogr."""

import json
import math
import re
import shutil
import time
from collections.abc import Callable, Iterator
from functools import partial
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import pyarrow.parquet as pq
import pyogrio
import shapely

from bench import process
from bench.inputs import Input, datasets
from bench.process import Run, expect
from bench.report import Row
from bench.session import Session
from interop.servers import sources

DELAY, PAGE = 0.05, 1000
ESRI_TYPES = {"id": "OID", "name": "String", "kind": "String", "height": "Double", "year": "Integer"}
ARCGIS, OGC = "/rest/services/data/FeatureServer/0", "/collections/data"


def polygons(s: Session) -> Input:
    return s.inputs.parquet(datasets.polygons, s.inputs.scaled(200_000))


def encode(data: Input, for_arcgis: bool) -> list[bytes]:
    """Each feature as JSON, with ids from 1, so that the server has next to no work of its own."""
    table, features = pq.read_table(data.path), []
    shapes = shapely.orient_polygons(shapely.from_wkb(table["geometry"]), exterior_cw=for_arcgis)
    for number, (row, text) in enumerate(
        zip(table.select(ESRI_TYPES).to_pylist(), shapely.to_geojson(shapes), strict=True), 1
    ):
        shape, feature = json.loads(text), dict[str, Any]()
        if for_arcgis:
            parts = shape["coordinates"] if shape["type"] == "MultiPolygon" else [shape["coordinates"]]
            feature = {"attributes": row | {"id": number}, "geometry": {"rings": sum(parts, [])}}
        else:
            del row["id"]
            feature = {"type": "Feature", "id": number, "properties": row, "geometry": shape}
        features.append(json.dumps(feature, separators=(",", ":")).encode())
    return features


def answer(features: list[bytes], edited: int, url: str) -> bytes:
    """What ArcGIS or an OGC API would say."""
    address, total = urlsplit(url), len(features)
    query, root = dict(parse_qsl(address.query)), f"http://{address.netloc}"
    fields = [{"name": name, "type": f"esriFieldType{kind}"} for name, kind in ESRI_TYPES.items()]
    layer = {"geometryType": "esriGeometryPolygon", "fields": fields, "spatialReference": {"wkid": 4326}}
    start = int(query.get("resultOffset", query.get("offset", 0)))
    end = min(start + min(int(query.get("resultRecordCount", query.get("limit", PAGE))), PAGE), total)
    if ids := re.fullmatch(r"id >= (\d+) AND id <= (\d+)", query.get("where", "")):
        start, end = int(ids[1]) - 1, int(ids[2])
    head: dict[str, Any] = {}
    if "returnCountOnly" in query:
        return json.dumps({"count": total}).encode()
    if "returnIdsOnly" in query:
        return json.dumps({"objectIds": list(range(1, total + 1))}).encode()
    if address.path == ARCGIS:
        head = {"type": "Feature Layer", "maxRecordCount": PAGE, "editingInfo": {"lastEditDate": edited}}
        return json.dumps(layer | head | {"extent": layer}).encode()
    if address.path.endswith("/query"):
        head = layer | {"objectIdFieldName": "id", "exceededTransferLimit": end < total}
    elif address.path.endswith("/items"):
        link = {"rel": "next", "type": "application/geo+json", "href": f"{root}{OGC}/items?limit={PAGE}&offset={end}"}
        head = {"type": "FeatureCollection", "numberMatched": total, "links": [link] if end < total else []}
    else:
        return json.dumps({"id": "data", "links": []}).encode()
    return json.dumps(head).encode()[:-1] + b',"features":[' + b",".join(features[start:end]) + b"]}"


def race(s: Session, rows: int, work: str, faster: float, ours: list[str], theirs: list[str]) -> Row:
    def follow() -> Run:
        project = s.project()
        run = project.run("follow", "data", *ours)
        project.expect_rows(rows)
        return run

    def convert() -> Run:
        folder = s.folder()
        run = process.run([shutil.which("ogr2ogr"), "-lco", "SPATIAL_INDEX=NO", "out.gpkg", *theirs], folder, {})
        expect("features fetched", pyogrio.read_info(folder / "out.gpkg")["features"], rows)
        return run

    return Row(f"follow {rows:,} polygons {work}", s.median(follow), "ogr2ogr", s.peer(convert), faster, bounded=True)


def daily(s: Session, rows: int, work: str, address: str, edit: Callable[[], object]) -> Iterator[Row]:
    """Refreshes a source before and after an edit of one row in a hundred."""
    project = s.project()
    project.run("follow", "data", address)
    for what, changes in [("unchanged polygons", []), ("polygons with 1% changed", [math.ceil(rows / 100)])]:
        if changes:
            edit()
        run = project.run("refresh", "--json")
        versions = json.loads(run.stdout)["data"]["versions"]
        expect("changed rows", [version["row_changes"]["changed"] for version in versions], changes)
        yield Row(f"refresh {rows:,} {what} {work}", run, bounded=True)


def service(kind: str, s: Session) -> Iterator[Row]:
    features, edits = encode(polygons(s), kind == "arcgis"), [1]

    class Slow(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            time.sleep(DELAY)
            body = answer(features, edits[-1], f"http://{self.headers['Host']}{self.path}")
            self.send_response_only(200)
            self.send_header("Content-Type", "application/geo+json" if "/items" in self.path else "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with sources.serving(Slow) as url:
        if kind == "arcgis":
            theirs = [f"ESRIJSON:{url}{ARCGIS}/query?where=1%3D1&outFields=*&orderByFields=id&f=json"]
            yield race(s, len(features), "from ArcGIS, 50 ms away", 3, [url + ARCGIS], theirs)
        else:
            theirs = ["-oo", f"PAGE_SIZE={PAGE}", f"OAPIF:{url}{OGC}"]
            yield race(s, len(features), "from an OGC API, 50 ms away", 3, [url + OGC], theirs)

        def edit() -> None:
            features[::100] = [feature.replace(b'"name":"', b'"name":"New ') for feature in features[::100]]
            edits.append(2)

        name, path = ("ArcGIS", ARCGIS) if kind == "arcgis" else ("an OGC API", OGC)
        yield from daily(s, len(features), f"from {name}, 50 ms away", url + path, edit)


def postgis(s: Session) -> Iterator[Row]:
    data = polygons(s)
    with sources.postgis() as address:
        columns = ",".join(name for name in pq.read_schema(data.path).names if name != "bbox")
        load = s.shared(data).project.run("export", "data", "--columns", columns, "-o", address)
        yield Row(f"export {data.rows:,} polygons to PostGIS", load, bounded=True)
        sources.psql(address, "ALTER TABLE data ADD PRIMARY KEY (id); VACUUM data")
        yield race(s, data.rows, "from PostGIS", 2, [address], ["PG:" + address, "data"])
        edit = partial(sources.psql, address, "UPDATE data SET height = height + 1 WHERE id % 100 = 0")
        yield from daily(s, data.rows, "from PostGIS", address, edit)
