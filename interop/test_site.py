"""The pages of a published catalog, served by `firn preview` to Chromium. MapLibre comes from a local
install, so the pages' integrity hashes are checked too. FIRN_SCREENSHOTS=folder keeps a picture of each test."""

import json
import os
import re
import subprocess
import urllib.error
import urllib.request

import geopandas as gpd
import pytest
import servers
import shapely
from browsing import DESKTOP, PHONE, chromium
from conftest import Firn
from playwright.sync_api import expect
from read_refs import duck

MARKUP = '</script><img src=x onerror="window.ran=1"><!--'
CDN = "https://cdn.jsdelivr.net/npm/"
BASEMAP = "https://basemap.invalid/style.json"
MAP = "document.getElementById('map').map"


@pytest.fixture(scope="module")
def site(binary, tmp_path_factory):
    firn = Firn(binary, tmp_path_factory.mktemp("project"))
    firn.run("init", "--license", "CC-BY-4.0")
    folder = firn.cwd / "land" / "parcels"
    (folder / ".portolan").mkdir(parents=True)
    (folder / ".portolan" / "metadata.yaml").write_text(
        json.dumps({"title": "Parcels " + MARKUP, "description": MARKUP, "attribution": MARKUP})
    )
    for count in (2, 3):
        shapes = [shapely.box(430_000 + 100 * i, 4_580_000, 430_090 + 100 * i, 4_580_090) for i in range(count)]
        rows = gpd.GeoDataFrame({"id": range(count), MARKUP: MARKUP}, geometry=shapes, crs=25831)
        rows.to_parquet(folder / "owner's #1.parquet")
        firn.run("add", folder, "-m", MARKUP)
    (firn.cwd / "stops").mkdir()
    (firn.cwd / "stops/bus.csv").write_text("id,lon,lat\n0,2.1,41.3\n")
    (firn.cwd / "stops/metro.csv").write_text("id,lon,lat\n1,2.2,41.4\n2,2.3,41.5\n")
    firn.run("add", "stops")
    firn.run("config", "set", "downloads", "gpkg, csv", "-c", "land/parcels")
    firn.run("config", "set", "basemap", BASEMAP)
    with subprocess.Popen([binary, "preview"], cwd=firn.cwd, stdout=subprocess.PIPE, text=True) as preview:
        yield re.search(r"http://\S+", preview.stdout.readline())[0]
        preview.terminate()
    assert preview.returncode == 0


@pytest.fixture(scope="module")
def browser():
    with chromium("--enable-unsafe-swiftshader") as started:
        yield started


@pytest.fixture
def page(browser, site, request):
    """Fails the test if the page has an error, scrolls sideways, runs the user's text, or asks for anything else."""
    page, trouble = browser.new_page(**request.param), []

    def answer(route):
        url, shared = route.request.url, {"Access-Control-Allow-Origin": "*"}
        if pinned := re.fullmatch(re.escape(CDN) + r"([\w-]+)@([\d.]+)/(.+)", url):
            package = servers.HOME / "maplibre-5.24.2" / "node_modules" / pinned[1]
            if json.loads((package / "package.json").read_text())["version"] == pinned[2]:
                return route.fulfill(path=package / pinned[3], headers=shared)
        if url == BASEMAP:
            ground = {"id": "ground", "type": "background", "paint": {"background-color": "#eee"}}
            return route.fulfill(json={"version": 8, "sources": {}, "layers": [ground]}, headers=shared)
        trouble.append(url)
        return route.abort()

    page.route(lambda url: not url.startswith((site, "blob:")), answer)
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    yield page
    if folder := os.environ.get("FIRN_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{request.node.name}.png", full_page=True)
    width, ran = page.evaluate("[document.documentElement.scrollWidth, window.ran]")
    page.close()
    assert (trouble, width, ran) == ([], request.param["viewport"]["width"], None)


@pytest.mark.parametrize("page", [DESKTOP, PHONE], ids=["desktop", "phone"], indirect=True)
def test_map_shows_a_features_values(page, site):
    page.goto(site + "land/parcels/")
    page.wait_for_function(f"{MAP}?.loaded()")
    assert page.evaluate(f"{MAP}.getStyle().layers[0].id") == "ground"
    canvas, panel = page.locator("#map canvas"), page.locator("#feature")
    size = canvas.bounding_box()
    canvas.click(position={"x": size["width"] / 2, "y": size["height"] / 2})
    expect(panel.locator("th, td")).to_have_text(["id", "1", MARKUP, MARKUP])
    page.wait_for_function(f"{MAP}.queryRenderedFeatures({{layers: ['chosen-fill']}})[0]?.properties.id === 1")
    page.keyboard.press("Escape")
    expect(panel).to_be_hidden()
    page.keyboard.press("Enter")
    expect(panel.locator("td").first).to_have_text("1")


def pasted(page, address):
    page.goto(address)
    return page.locator("pre").all_text_contents()


@pytest.mark.parametrize("collection, epsg", [("land/parcels/", 25831), ("stops/", 4326)])
@pytest.mark.parametrize("page", [DESKTOP], ids=["desktop"], indirect=True)
def test_the_lines_for_duckdb_and_geopandas_read_every_row(page, site, collection, epsg):
    sql, python, _ = pasted(page, site + collection)
    db = duck(["httpfs"])
    db.execute("SET s3_endpoint = '127.0.0.1:1'")
    rows = db.sql(sql)
    assert sorted(rows.select("id").fetchall()) == [(0,), (1,), (2,)]
    assert str(rows.select("geometry").types[0]).startswith("GEOMETRY")
    names = {}
    exec(python, names)
    assert sorted(names["data"].id) == [0, 1, 2] and names["data"].crs.equals(epsg, ignore_axis_order=True)


@pytest.mark.parametrize("collection, driver", [("land/parcels/", "GPKG"), ("stops/", "Parquet")])
@pytest.mark.parametrize("page", [DESKTOP], ids=["desktop"], indirect=True)
def test_the_lines_for_qgis_read_every_row_through_gdal(page, site, collection, driver):
    def ogrinfo(*args):
        return subprocess.run(["ogrinfo", *args], check=True, capture_output=True, text=True).stdout

    if f"  {driver} -" not in ogrinfo("--formats"):
        pytest.skip(f"this GDAL has no {driver} driver")
    listed = "".join(ogrinfo("-ro", "-al", line) for line in pasted(page, site + collection)[2].splitlines())
    assert f"using driver `{driver}'" in listed
    assert sorted(re.findall(r"  id \(Integer64\) = (\d)", listed)) == ["0", "1", "2"]
    assert len(re.findall(r"^  (POINT|POLYGON) \(", listed, re.MULTILINE)) == 3


@pytest.mark.parametrize("page", [PHONE | {"java_script_enabled": False}], ids=["phone"], indirect=True)
def test_all_else_works_by_keyboard_without_scripts(page, site):
    page.goto(site)
    for keys, then in [(["Tab"], "land/"), (["Tab", "Tab"], "land/parcels/")]:
        for key in [*keys, "Enter"]:
            page.keyboard.press(key)
        page.wait_for_url(site + then)
    expect(page.locator("h1")).to_have_text("Parcels " + MARKUP)
    expect(page.locator(".facts")).to_contain_text("ETRS89 / UTM zone 31N (EPSG:25831)")
    expect(page.locator(".versions li").first).to_contain_text(re.compile(r"1\.1\.0.*1 row added", re.DOTALL))
    expect(page.locator(".view img")).to_be_visible()
    expect(page.locator("pre").first).to_have_text("SELECT * FROM read_parquet('owner''s #1.parquet');")
    expect(page.locator(".downloads b")).to_have_text(["GeoParquet", "CSV", "GeoPackage", "PMTiles"])
    for address in page.locator("a[href^='.']").evaluate_all("links => links.map(a => a.href)"):
        assert urllib.request.urlopen(address).read()


def test_preview_answers_only_to_this_machines_names(site):
    with pytest.raises(urllib.error.HTTPError, match="421"):
        urllib.request.urlopen(urllib.request.Request(site, headers={"Host": "other.invalid:80"}))
