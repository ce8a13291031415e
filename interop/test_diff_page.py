"""The pages of `firn diff` and `firn conflicts`, in Chromium, offline.

FIRN_SCREENSHOTS=folder keeps a picture of each test.
"""

import os
import re
import shlex

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from browsing import DESKTOP, PHONE, chromium
from playwright.sync_api import expect

MARKUP = '</script><img src=x onerror="window.ran=1"><!--'
on_both_screens = pytest.mark.parametrize("page_of", [DESKTOP, PHONE], ids=["desktop", "phone"], indirect=True)


@pytest.fixture(scope="module")
def browser():
    with chromium("--disable-gpu") as started:
        yield started


@pytest.fixture
def page_of(firn, browser, request):
    """Opens the page for two versions, and fails the test if it logs an error or asks for anything else."""
    screen = getattr(request, "param", DESKTOP)
    page, trouble = browser.new_page(**screen, offline=True), []
    path = firn.cwd / "changes.html"
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))

    def open_page(before, after, *args, write=None):
        firn.run("init")
        (firn.cwd / "data").mkdir()
        for frame in (before, after):
            frame.to_parquet(firn.cwd / "data/a.parquet", index=False)
            firn.run("add", "data", "-m", MARKUP)
        if write:
            write(path)
        else:
            firn.run("diff", "data", "1.0.0", "-o", path, *args)
        page.goto(path.as_uri())
        return page

    yield open_page
    if folder := os.environ.get("FIRN_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{request.node.name}.png")
    page.close()
    assert not trouble


def click_at(page, lon, lat):
    x, y = page.evaluate(
        "([lon, lat]) => { map.draw(); return [map.px(lon + map.turnTo(lon)), map.py(lat)]; }", [lon, lat]
    )
    page.locator("canvas").click(position={"x": x, "y": y})


def squares(ids, names, west=10.0):
    boxes = [shapely.box(west + i / 100, 50, west + i / 100 + 0.008, 50.005) for i in ids]
    return gpd.GeoDataFrame({"id": [2**62 + i for i in ids], "name": names}, geometry=boxes, crs="OGC:CRS84")


def test_a_click_shows_old_and_new_values_as_text(page_of):
    after = squares([1, 2, 3], [MARKUP, "same", "new"]).assign(**{MARKUP: 1})
    page = page_of(squares([0, 1, 2], ["gone", "plain", "same"]).to_crs(25832), after.to_crs(25832), "--key", "id")
    expect(page.locator(".schema")).to_contain_text(MARKUP)
    expect(page.locator(".versions li")).to_have_count(2)
    expect(page.locator("#aggregated")).to_have_count(0)

    click_at(page, 10.004, 50.002)
    expect(page.locator("#detail h2")).to_have_text(f"gone · id {2**62} removed")
    page.get_by_role("button", name="1 changed").click()
    click_at(page, 10.004, 50.002)
    expect(page.locator("#list .tag")).to_have_text(["changed"])
    page.get_by_role("button", name="1 changed").click()
    expect(page.locator("#list li")).to_have_count(3)
    click_at(page, 10.009, 50.002)

    scale = page.evaluate("map.scale")
    page.mouse.wheel(0, 250)
    page.wait_for_function(f"() => map.scale < {scale}")
    click_at(page, 10.014, 50.002)
    expect(page.locator(".differs td")).to_have_text(["plain", MARKUP])
    assert page.evaluate("[window.ran, document.images.length]") == [None, 0]


def test_many_changes_are_aggregated_and_say_so(page_of, firn):
    rng, count = np.random.default_rng(1), 60_000
    points = shapely.points((rng.normal(180, 2, count) + 180) % 360 - 180, rng.normal(-17, 1, count))
    points[-5:] = None
    before = gpd.GeoDataFrame({"id": np.arange(count), "n": 0}, geometry=points, crs="OGC:CRS84")
    page = page_of(before, before[3:].assign(n=(before.id[3:] > 9).astype(int)), "--key", "id")
    expect(page.locator("#aggregated")).to_contain_text("the 59,988 of 59,993 changes that have a position")
    expect(page.locator("#legend")).to_contain_text("Grey: a sample of unchanged rows")
    counted = "() => { map.draw(); return [...map.squares.values()].flat().reduce((a, b) => a + b); }"
    assert page.evaluate(counted) == 59_988
    assert page.evaluate("map.extent[2] - map.extent[0]") < 30, "the two sides of the antimeridian are apart"
    page.get_by_role("button", name="3 removed").click()
    expect(page.locator("#list li")).to_have_count(3)
    page.get_by_role("button", name="3 removed").click()

    # A change outside the sample leads, by a search or a click, to commands that give it.
    sampled = set(map(int, page.evaluate("data.rows.map((row) => latest(row, 'id'))")))
    left_out = before[(before.id > 9) & ~before.id.isin(sampled)]
    row = left_out.loc[left_out.geometry.y.idxmax()]
    page.get_by_label("Search rows").fill(f"id {row.id}")
    firn.run(*shlex.split(page.locator("#beyond code").inner_text())[1:])
    assert row.id in pd.read_parquet(firn.cwd / "changes.parquet").id.values
    page.evaluate("([x, y]) => map.fit([x - 0.1, y - 0.1, x + 0.1, y + 0.1])", [row.geometry.x, row.geometry.y])
    click_at(page, row.geometry.x, row.geometry.y)
    expect(page.locator("#detail h2")).to_have_text("1 changed in this square")
    for side, command in enumerate(page.locator("#detail code").all_inner_texts()[:2]):
        assert f"\n{row.id},{side}," in firn.run(*shlex.split(command)[1:]).stdout


def test_a_table_without_geometry_gets_a_list(page_of):
    page = page_of(pd.DataFrame({"city": ["Oslo", "Bern"]}), pd.DataFrame({"city": ["Oslo", "Rome", None]}))
    expect(page.locator("canvas")).to_have_count(0)
    page.get_by_label("Search rows").fill("rom")
    expect(page.locator("#list li")).to_have_text(["Romeadded"])


def choose(page, name):
    """Opens a row from the list. Returns the view's width, and the row's box in shares of the map."""
    if page.locator("#detail").is_visible():
        page.get_by_role("button", name="Back to the list").click()
    page.locator("#list button", has_text=name).click()
    return page.evaluate("""() => {
        map.draw();
        const [{ box, turn }] = map.visible.filter((s) => s.row === map.selected);
        const [x, y] = [(n) => map.px(n + turn) / map.width, (n) => map.py(n) / map.height];
        return [map.width / map.across, [x(box[0]), y(box[3]), x(box[2]), y(box[1])]];
    }""")


def fills_the_map(box):
    return min(box) > 0 and max(box) < 1 and max(box[2] - box[0], box[3] - box[1]) > 0.5


def page_of_shapes(page_of, shapes, crs):
    before = gpd.GeoDataFrame({"name": list(shapes), "n": 0}, geometry=list(shapes.values()), crs=crs)
    return page_of(before, before.assign(n=1), "--key", "name")


ISLANDS = shapely.MultiPolygon([shapely.box(177, -18, 180, -16), shapely.box(-180, -17, -179, -16)])
COUNTRIES = {
    "Fiji": ISLANDS,
    "Russia": shapely.MultiPolygon([shapely.box(30, 45, 180, 75), shapely.box(-180, 65, -170, 70)]),
    "Togo": shapely.box(0, 6, 2, 11),
    "Peru": shapely.box(-81, -18, -69, 0),
}


@pytest.mark.filterwarnings("ignore:.*CRS")
@pytest.mark.parametrize("crs", ["OGC:CRS84", None])
def test_choosing_a_row_zooms_to_it(page_of, crs):
    page = page_of_shapes(page_of, COUNTRIES | {"Lomé": shapely.Point(1.2, 6.1)}, crs)
    for name, widest in ({"Fiji": 7, "Russia": 240} if crs else {}).items() | {("Togo", 10)}:
        width, box = choose(page, name)
        assert width < widest and fills_the_map(box), name
    assert choose(page, "Lomé")[0] < 2


@pytest.mark.parametrize(
    ("crs", "shape"),
    [
        ("EPSG:3031", shapely.Point(0, 0).buffer(1e6)),
        ("OGC:CRS84", shapely.Polygon([(lon, 80) for lon in range(-180, 180, 30)])),
        ("EPSG:3832", shapely.box(3e6, -2e6, 4e6, -1e6)),  # across the antimeridian
    ],
)
def test_a_polygon_round_the_pole_or_across_the_antimeridian_has_an_inside(page_of, crs, shape):
    page = page_of_shapes(page_of, {"Ice": shape}, crs)
    _, box = choose(page, "Ice")
    assert fills_the_map(box) and box[3] - box[1] > 0.015
    assert page.evaluate("map.at(map.width / 2, map.height / 2).rows.length") == 1


def test_the_arrow_points_at_the_new_value_in_any_script(page_of):
    before = pd.DataFrame({"id": [1, 2], "اسم": ["قديم", "ישן"]})
    page = page_of(before, before.assign(**{"اسم": ["جديد", "חדש"]}), "--key", "id")
    for line in page.locator("#list .hint").all():
        column, old, new = (part.bounding_box()["x"] for part in line.locator("bdi").all())
        assert column < old < new and "→" in line.inner_text()


def test_every_change_shows(page_of):
    long = "word " * 400
    changes = {
        "space": ("Main St", "Main St ", ["Main St", "Main St␣"]),
        "word": (None, "null", ["null", '"null"']),
        "blank": ("", None, ["empty", "null"]),
        "unseen": ("a b", "a\u00a0b", ["a␣b", "a‹U+00A0›b"]),
        "far": (long + "red " + long, long + "blue " + long, [re.compile("^….* red "), re.compile("^….* blue ")]),
        "accent": ("é", "e\u0301", ["é", "e\u0301"]),
    }
    wide = {f"c{i}": i for i in range(80)}
    before, after = (
        pd.DataFrame([{"id": name, **wide, "text": values[side]} for name, values in changes.items()])
        for side in (0, 1)
    )
    page = page_of(before, after, "--key", "id")
    expect(page.locator("#list li", has_text="id far").locator("mark")).to_have_text(["red", "blue"])
    expect(page.locator("#list li", has_text="id word").locator(".hint")).to_have_text('text: null → "null"')
    for name, (_, _, cells) in changes.items():
        page.locator("#list button", has_text=f"id {name}").click()
        expect(page.locator(".differs td")).to_have_text(cells)
        expect(page.locator(".differs")).to_be_in_viewport()
        expect(page.locator(".note")).to_have_count(int(name == "accent"))
        expect(page.locator("table").last.locator("thead th")).to_have_text(["Unchanged", "Before and after"])
        page.keyboard.press("Escape")


def test_a_small_edit_of_a_large_outline_shows(page_of):
    ring = shapely.get_coordinates(shapely.Point(10, 50).buffer(1, quad_segs=10_000))
    edited = ring.copy()
    edited[12_345] += 1e-5
    before, after = (gpd.GeoDataFrame({"id": [1]}, geometry=[shapely.Polygon(r)], crs=4326) for r in (ring, edited))
    page = page_of(before, after, "--key", "id")
    choose(page, "1 position gone, 1 new")
    old, new = (set(zip(path[1::2], path[2::2], strict=True)) for (path,) in page.evaluate("data.rows[0].o"))
    assert len(old) < len(ring) / 2
    assert [*old - new, *new - old] == [pytest.approx(r[12_345], abs=1e-7) for r in (ring, edited)]
    page.get_by_role("button", name="Zoom to the edit").click()
    assert page.evaluate("[map.x, map.y]") == pytest.approx(ring[12_345], abs=1e-4)
    assert page.evaluate("map.height / map.scale") < 0.01


def page_of_towns(page_of):
    towns = ["Côte d'Ivoire", "Tromsø", *(f"Ville {i}" for i in range(150))]
    before = squares(range(len(towns)), towns).rename(columns={"name": "commune"})
    before.insert(1, "kind", "town")
    before.insert(1, "code", [f"FR{i}" for i in range(len(towns))])
    before["people"] = 1
    return page_of(before[:-1], before.assign(people=2).drop(index=5), "--key", "id")


def test_rows_have_names_and_search_finds_what_the_list_shows(page_of):
    page = page_of_towns(page_of)
    for words, found in {"cote": ["Côte d'Ivoire"], "TROMSO people": ["Tromsø"], "removed": ["Ville 3"]}.items():
        page.get_by_label("Search rows").fill(words)
        expect(page.locator("#list button > :first-child > :first-child")).to_have_text(found)
    page.get_by_label("Search rows").fill(page.locator("#list button > :first-child").inner_text())
    expect(page.locator("#list li")).to_have_count(1)


def test_a_name_is_found_inside_a_struct(page_of):
    before = pd.DataFrame({"id": [1], "kind": ["bakery"], "names": [{"primary": 'Pan "Rico"'}], "n": [0]})
    page = page_of(before, before.assign(n=1), "--key", "id")
    expect(page.locator("#list button > :first-child")).to_have_text('Pan "Rico" · id 1')


@on_both_screens
def test_details_come_beside_the_map_and_going_back_keeps_the_place(page_of):
    page = page_of_towns(page_of)
    row = page.locator("#list button").nth(70)
    for go_back in (page.get_by_role("button", name="Back to the list").click, page.go_back):
        row.focus()
        place = row.bounding_box()
        page.keyboard.press("Enter")
        expect(page.locator("#detail h2")).to_be_focused()
        expect(page.locator("canvas")).to_be_in_viewport(ratio=1)
        expect(page.locator(".differs")).to_be_in_viewport(ratio=1)
        go_back()
        expect(row).to_be_focused()
        assert row.bounding_box() == place


# Lists the texts whose contrast is below WCAG AA's, and the controls that are smaller than so many pixels.
FAULTS = """(least) => {
    const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    const luminance = (colors) => {
        for (pen.fillStyle of colors) pen.fillRect(0, 0, 1, 1);
        const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((n) => ((n / 255 + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const behind = (e) => (e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : []);
    return [...document.querySelectorAll("body *")].filter((e) => {
        if (!e.checkVisibility()) return false;
        const ratio = luminance([...behind(e), getComputedStyle(e).color]) / luminance(behind(e));
        const hasText = [...e.childNodes].some((node) => node.data?.trim());
        const isSmall = e.matches("button, input") && Math.min(e.offsetWidth, e.offsetHeight) < least;
        return isSmall || (hasText && Math.max(ratio, 1 / ratio) < 4.5);
    }).map((e) => e.outerHTML);
}"""


@on_both_screens
def test_contrast_and_targets_meet_wcag_aa(page_of):
    page = page_of_towns(page_of)
    least = 44 if page.viewport_size == PHONE["viewport"] else 24
    for step in (
        page.locator("#list button").first,
        page.get_by_role("button", name="Back"),
        page.locator(".counts .added"),
    ):
        step.click()
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            assert page.evaluate(FAULTS, least) == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@on_both_screens
def test_conflicts_show_base_ours_and_theirs(page_of, firn):
    base = squares([0, 1, 2, 3], ["plain", "edited", "moved", "kept"]).assign(id=[-1, 1, 2, 3])
    ours = base.assign(name=[MARKUP, "again", "moved", "kept"])
    theirs = base.assign(name=["other", "edited", "moved", "kept"]).drop(1)
    ours.loc[2, "geometry"] = shapely.box(10.02, 50, 10.028, 50.007)
    theirs.loc[2, "geometry"] = shapely.box(10.02, 49.998, 10.028, 50.005)

    def write_conflicts(path):
        file, site = firn.cwd / "data/a.parquet", firn.cwd.parent / f"{firn.cwd.name}-site"
        firn.run("add", "data", "--key", "id", "--force")
        firn.run("push", site, "--no-tiles")
        firn.run("clone", site, f"{site}-clone")
        theirs.to_parquet(f"{site}-clone/data/a.parquet", index=False)
        firn.run("add", f"{site}-clone/data", "-m", MARKUP, "--catalog", f"{site}-clone")
        firn.run("push", site, "--no-tiles", "--catalog", f"{site}-clone")
        ours.to_parquet(file, index=False)
        firn.run("add", "data")
        firn.run("pull", site, code=1)
        firn.run("conflicts", "-o", path)

    page = page_of(base[:1], base, write=write_conflicts)
    expect(page.locator(".counts button")).to_have_text(["2 changed twice", "1 edited and deleted"])
    expect(page.locator(".versions")).to_contain_text(MARKUP)

    click_at(page, 10.014, 50.002)
    expect(page.locator(".disputed td")).to_have_text(["edited", "again", "deleted"])
    click_at(page, 10.024, 49.999)
    expect(page.locator(".disputed caption")).to_have_text("geometry")
    expect(page.locator("#legend")).to_contain_text("Dashed: base · Orange: ours · Purple: theirs")
    click_at(page, 10.004, 50.002)
    expect(page.locator(".disputed td")).to_have_text(["plain", MARKUP, "other"])
    assert page.evaluate("[window.ran, document.images.length]") == [None, 0]
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    # The page's command resolves that conflict alone.
    firn.run(*shlex.split(page.locator("#detail code").last.inner_text())[1:], code=1)
    firn.run("resolve", "--ours")
    assert sorted(gpd.read_parquet(firn.cwd / "data/a.parquet").name) == ["again", "kept", "moved", "other"]
