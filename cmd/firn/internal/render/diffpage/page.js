
// The list, the search and the details, for both pages. What they say comes from diff.js or conflicts.js.

const PAGE = 100;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const number = (n) => n.toLocaleString("en-US");
const shown = [true, true, true];
const names = data.names.map((side) => side ?? []);
const places = names.map((side) => new Map(side.map((name, i) => [name, i])));
// picked holds the rows at a spot on the map, and leftAt the list's state while details are shown.
let picked = null, listed = PAGE, leftAt = null;

// valueOf is undefined for a column that the side does not have.
const valueOf = (row, side, name) => row.v[side]?.[places[side].get(name)];
const latest = (row, name) => valueOf(row, row.v.findLastIndex(Boolean), name);
const tagOf = (row) => element("span", "tag " + KINDS[row.k], KIND_NAMES[row.k]);
const joined = (lists, separator) => lists.flatMap((list, i) => (i ? [separator, ...list] : list));
const countsOf = (counts) => counts.flatMap((count, k) => (count ? [`${number(count)} ${KINDS[k]}`] : [])).join(", ");

const key = data.key ?? [];
const plainColumns = [...new Set(names.toReversed().flat())].filter((name) => name !== data.geometry && !key.includes(name));
const someRows = data.rows.filter((_, i) => i % Math.ceil(data.rows.length / 300) === 0);
const labels = labelColumns(plainColumns, (name) => someRows.map((row) => latest(row, name))).slice(0, 3);

// titleOf returns a row's name and its key, each as a list of texts.
function titleOf(row) {
  const label = labels.map((name) => labelText(latest(row, name))).find((value) => value?.trim());
  const keys = key.length || label ? key : plainColumns.filter((name) => latest(row, name)).slice(0, 1);
  const parts = [...(label ? [[label]] : []), ...keys.map((name) => [name, latest(row, name) ?? "null"])];
  return parts.length ? parts : [["Row"]];
}

const shownTitle = (row) => joined(titleOf(row).map((texts) => joined(texts.map((text) => [isolated(text)]), " ")), " · ");

// searchText holds a row's values, and every word that the list shows for it.
function searchText(row) {
  const changes = (row.c ?? []).map((name) => `${name}: ${names.map((_, side) => wordFor(valueOf(row, side, name))).join(" → ")}`);
  return (row.text ??= folded([row.title, KIND_NAMES[row.k], row.n, ...changes, ...row.v.flat()].join("\n")));
}

function showList() {
  const words = folded(byId("search").value).split(/\s+/).filter(Boolean);
  const rows = (picked ?? data.rows).filter((row) => shown[row.k] && words.every((word) => searchText(row).includes(word)));
  const only = shown.includes(false) ? KIND_NAMES[shown.indexOf(true)] : "";
  byId("found").textContent = !data.rows.length && !data.sampled ? NO_ROWS
    : `${number(rows.length)} ${nounFor(rows.length, only)}${picked ? " at this spot; click an empty one for all" : ""}`;
  if (data.sampled) byId("beyond").hidden = !words.length;
  byId("list").replaceChildren(...rows.slice(0, listed).map((row) => {
    const button = element("button", "", element("span", "", ...shownTitle(row)), tagOf(row));
    if (row.c) button.append(element("span", "hint", ...shownChanges(row)));
    button.onclick = () => showRow(row, button);
    return element("li", "", button);
  }));
  byId("more").hidden = rows.length <= listed;
}

function tableOf(heads, lines) {
  const head = element("thead", "", element("tr", "", ...heads.map((text) => element("th", "", text))));
  return lines.length ? [element("table", "", head, element("tbody", "", ...lines))] : [];
}

const lineOf = (className, name, ...cells) =>
  element("tr", className, element("th", "", isolated(name)), ...cells.map((cell) => element("td", "", cell)));

function link(text, onclick) {
  return Object.assign(element("button", "link", text), { onclick });
}

const scrollers = ["panels", "rows"].map(byId);

// showDetail puts details in place of the list. They are a step in the browser's history, so its Back leads to the list too.
function showDetail(title, content, opener) {
  leftAt ??= { focus: opener ?? document.activeElement, tops: scrollers.map((s) => s.scrollTop) };
  if (!history.state) history.pushState("detail", "");
  const heading = Object.assign(element("h2", "", ...title), { tabIndex: -1 });
  byId("detail").replaceChildren(link("← Back to the list", closeDetail), heading, ...content);
  byId("detail").hidden = false;
  byId("browse").hidden = true;
  for (const scroller of scrollers) scroller.scrollTop = 0;
  if (opener) heading.focus({ preventScroll: true });
}

function closeDetail() {
  if (!leftAt) return;
  const { focus, tops } = leftAt;
  leftAt = null;
  byId("detail").hidden = true;
  byId("browse").hidden = false;
  map?.select(null);
  scrollers.forEach((scroller, i) => (scroller.scrollTop = tops[i]));
  focus.focus({ preventScroll: true });
}

// showRow takes the button in the list that leads to the row, if one does.
function showRow(row, opener) {
  map?.select(row, opener && !picked);
  const lost = map && !pathsOf(row).length ? [element("p", "hint", "This row has no position, so it is not on the map.")] : [];
  showDetail([...shownTitle(row), " ", tagOf(row)], [...lost, ...tablesOf(row)], opener);
}

// showSquare tells how to get at changes that the page only counts.
function showSquare(counts, box) {
  const turn = data.degrees ? 360 * Math.round(box[0] / 360) : 0, digits = Math.max(1 - Math.floor(Math.log10((box[2] - box[0]) / 10)), 0);
  const [west, south, east, north] = box.map((n, i) => (i % 2 ? n : n - turn) + (i < 2 ? -1 : 1) * 10 ** -digits);
  const clamp = (lat) => (data.degrees ? Math.max(-90, Math.min(90, lat)) : lat);
  const window = [west, clamp(south), east, clamp(north)].map((n) => +n.toFixed(digits)).join(",");
  const sides = [counts[1] + counts[2], counts[0] + counts[2]].flatMap((count, side) => (count && data.queries[side] ? [side] : []));
  const queries = sides.map((side) => element("p", "", `The rows here, ${["before", "after"][side]}:`,
    element("code", "", `${data.queries[side]} --bbox=${window}${data.degrees ? "" : " --native"}`)));
  map.select(null);
  showDetail([`${countsOf(counts)} in this square`], [
    element("p", "", "The page holds the values of a sample of the changes, and none is at this spot. These commands give them."),
    ...queries,
    element("p", "", "Every row that differs:", element("code", "", byId("command").textContent)),
  ]);
}

function onPick({ rows, counts, box }) {
  if (rows.length === 1) return showRow(rows[0]);
  if (!rows.length && counts) return showSquare(counts, box);
  if (!rows.length && leftAt) return closeDetail();
  if (!rows.length && !picked) return;
  closeDetail();
  picked = rows.length ? rows : null;
  refresh();
}

function onHover({ rows, counts, hasMore }, x, y) {
  const tip = byId("tip");
  tip.hidden = !rows.length && !counts;
  map.canvas.style.cursor = tip.hidden ? "" : hasMore ? "zoom-in" : "pointer";
  if (tip.hidden) return;
  tip.replaceChildren(...(rows.length > 1 ? [`${number(rows.length)} rows`] : rows.length ? shownTitle(rows[0]) : [countsOf(counts)]));
  tip.style.left = "0";
  tip.style.left = Math.min(x + 14, map.width - tip.offsetWidth - 8) + "px";
  tip.style.top = Math.min(y + 14, map.height - tip.offsetHeight - 8) + "px";
}

function onDraw({ visible, backdrop, selected }) {
  byId("tip").hidden = true;
  byId("legend").textContent = [
    data.sampled && "Stronger squares hold more changes",
    data.sampled && (visible.length ? "Shapes: the sample" : "Click to zoom in"),
    backdrop.length && BACKDROP,
    ...legendOf(visible),
    selected?.e && EDIT_RINGS,
    !data.degrees && "In the data's own coordinates",
  ].filter(Boolean).join(" · ");
}

function refresh() {
  listed = PAGE;
  showList();
  map?.redraw();
}

const inOrder = new Intl.Collator("en", { numeric: true }).compare;
for (const row of data.rows) row.title = titleOf(row).map((texts) => texts.join(" ")).join(" · ");
data.rows.sort((a, b) => inOrder(a.title, b.title));

const map = byId("map") && new ChangeMap(document.querySelector("canvas"), data, { shown, lookOf, onPick, onHover, onDraw });
if (map) {
  byId("zoom-in").onclick = () => map.zoom(2);
  byId("zoom-out").onclick = () => map.zoom(0.5);
  byId("fit").onclick = () => map.fit();
}
const filters = [...document.querySelectorAll("[data-kind]")];
for (const button of filters) {
  button.onclick = () => {
    const only = button.getAttribute("aria-pressed") === "true" ? null : button;
    for (const other of filters) other.setAttribute("aria-pressed", other === only);
    KINDS.forEach((_, k) => (shown[k] = !only || k === +only.dataset.kind));
    closeDetail();
    button.focus();
    refresh();
  };
}
byId("search").oninput = () => {
  picked = null;
  refresh();
};
byId("more").onclick = () => {
  const first = listed;
  listed += 5 * PAGE;
  showList();
  byId("list").children[first].firstChild.focus();
};
addEventListener("keydown", (e) => e.key === "Escape" && onPick({ rows: [] }));
addEventListener("popstate", closeDetail);
showList();
