"""Real servers for Firn to follow, on loopback. `interop/run-sources` installs them. Each starter yields an address."""

import contextlib
import json
import os
import subprocess
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from . import HERE, _installed, _running, free_port, postgresql

CRS84 = "http://www.opengis.net/def/crs/OGC/1.3/CRS84"


@contextlib.contextmanager
def serving(handler: type[BaseHTTPRequestHandler]) -> Iterator[str]:
    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def psql(address: str, sql: str) -> str:
    command = ["psql", "--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--set=ON_ERROR_STOP=1", address]
    return subprocess.run(command, input=sql, check=True, text=True, stdout=subprocess.PIPE).stdout.strip()


@contextlib.contextmanager
def postgis() -> Iterator[str]:
    with postgresql() as catalog:
        address = "postgresql://firn@" + catalog["uri"].partition("@")[2]
        psql(address, "CREATE EXTENSION postgis")
        yield address


@contextlib.contextmanager
def koop(geojson: Path) -> Iterator[str]:
    """An ArcGIS service with one layer, whose id is the property `code`."""
    port = free_port()
    env = {"NODE_PATH": str(_installed("koop/node_modules")), "SUPPRESS_NO_CONFIG_WARNING": "true"}
    with _running(["node", HERE / "koop.js", port, geojson], port, env):
        yield f"http://127.0.0.1:{port}/city/rest/services/FeatureServer"


@contextlib.contextmanager
def pygeoapi(geojson: Path, epsg: int) -> Iterator[str]:
    """An OGC API with the collection `parcels`, which is stored in a CRS."""
    port, crs = free_port(), f"http://www.opengis.net/def/crs/EPSG/0/{epsg}"
    url, named = f"http://127.0.0.1:{port}", {"title": "Parcels", "description": "Parcels", "keywords": ["test"]}
    provider = {"type": "feature", "name": "GeoJSON", "data": str(geojson), "id_field": "code"}
    config = {
        "server": {
            "bind": {"host": "127.0.0.1", "port": port},
            "url": url,
            "mimetype": "application/json",
            "encoding": "utf-8",
            "languages": ["en-US"],
            "limits": {"default_items": 10, "max_items": 70},
            "map": {"url": url, "attribution": ""},
        },
        "logging": {"level": "ERROR"},
        "metadata": {"identification": named, "license": {}, "provider": {}, "contact": {}},
        "resources": {
            "parcels": named
            | {
                "type": "collection",
                "extents": {"spatial": {"bbox": [-180, -90, 180, 90], "crs": CRS84}},
                "providers": [provider | {"crs": [CRS84, crs], "storage_crs": crs}],
            }
        },
    }
    files = {"PYGEOAPI_CONFIG": geojson.with_name("pygeoapi.yml"), "PYGEOAPI_OPENAPI": geojson.with_name("openapi.yml")}
    files["PYGEOAPI_CONFIG"].write_text(json.dumps(config))
    files["PYGEOAPI_OPENAPI"].write_text("{}")
    command = [_installed("pygeoapi/bin/flask"), "--app", "pygeoapi.flask_app:APP", "run", "--port", port]
    with _running(command, port, {name: str(path) for name, path in files.items()}):
        yield url


@contextlib.contextmanager
def mapserver(geojson: Path, epsg: int) -> Iterator[str]:
    """A WFS at /wfs and an OGC API at /city/ogcapi, each with the layer `parcels`."""
    config, mapfile = geojson.with_name("mapserver.conf"), geojson.with_name("city.map")

    class Gateway(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            path, _, query = self.path.partition("?")
            env = {"MAPSERVER_CONFIG_FILE": str(config), "REQUEST_METHOD": "GET", "QUERY_STRING": query}
            env |= {"PATH_INFO": "" if path == "/wfs" else path, "HTTP_ACCEPT": self.headers.get("Accept", "")}
            output = subprocess.run(["mapserv"], env=os.environ | env, capture_output=True).stdout
            head, _, body = output.partition(b"\r\n\r\n")
            headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
            self.send_response_only(int(headers.pop("Status", "200")[:3]))
            for name, value in (headers | {"Content-Length": str(len(body))}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    with serving(Gateway) as url:
        config.write_text(f'CONFIG ENV MS_MAPFILE "{mapfile}" END MAPS city "{mapfile}" END END')
        mapfile.write_text(f"""MAP NAME "city" EXTENT -1e7 -1e7 1e7 1e7 PROJECTION "init=epsg:{epsg}" END
            WEB METADATA "ows_enable_request" "*" "ows_title" "City" "wfs_srs" "EPSG:{epsg}" "wfs_maxfeatures" "70"
                "wfs_onlineresource" "{url}/wfs" "oga_onlineresource" "{url}/city/ogcapi" "oga_max_limit" "70"
                "wfs_compute_number_matched" "true" "wfs_maxfeatures_ignore_for_resulttype_hits" "true" END END
            LAYER NAME "parcels" TYPE POLYGON CONNECTIONTYPE OGR CONNECTION "{geojson}" TEMPLATE "none"
                PROJECTION "init=epsg:{epsg}" END
                METADATA "gml_featureid" "code" "gml_include_items" "all" "gml_types" "auto" END END END""")
        yield url
