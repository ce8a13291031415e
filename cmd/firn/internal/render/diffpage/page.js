
// Values reach the page only as text nodes, so markup in them stays text.
const PAGE = 100;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const number = (n) => n.toLocaleString("en-US");
const shown = [true, true, true];
const names = data.names.map((side) => side ?? []);
let picked = null, listed = PAGE;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

// valueOf is undefined for a column that the side does not have.
const valueOf = (row, side, name) => row.v[side]?.[names[side].indexOf(name)];
const lastSide = (row) => (row.v[1] ? 1 : 0);
const tagOf = (row) => element("span", "tag " + KINDS[row.k], KINDS[row.k]);

function titleOf(row) {
  const side = lastSide(row);
  const plain = names[side].filter((name) => name !== data.geometry && valueOf(row, side, name));
  const label = plain.find((name) => /^(name|title|label)$/i.test(name) && !data.key.includes(name));
  const keys = data.key.length ? data.key : label ? [] : plain.slice(0, 1);
  const parts = keys.map((name) => `${name} ${valueOf(row, side, name) ?? "null"}`);
  return [...(label ? [valueOf(row, side, label)] : []), ...parts].join(" · ") || "Row";
}

function changesOf(row) {
  return row.c.map((name) =>
    name === data.geometry ? name : `${name}: ${valueOf(row, 0, name) ?? "null"} → ${valueOf(row, 1, name) ?? "null"}`).join(", ");
}

function showList() {
  const wanted = byId("search").value.trim().toLowerCase();
  const matches = (row) => (row.text ??= row.v.flat().join("\n").toLowerCase()).includes(wanted);
  const rows = (picked ?? data.rows).filter((row) => shown[row.k] && (!wanted || matches(row)));
  const noun = `${data.sampled ? "sampled " : ""}${rows.length === 1 ? "row" : "rows"}`;
  byId("found").textContent = !data.rows.length && !data.sampled ? "No rows differ."
    : `${number(rows.length)} ${noun}${picked ? " at this spot; click an empty one for all" : ""}`;
  byId("list").replaceChildren(...rows.slice(0, listed).map((row) => {
    const button = element("button", "", element("bdi", "", titleOf(row)), tagOf(row));
    if (row.c) button.append(element("bdi", "hint", changesOf(row)));
    button.onclick = () => showRow(row, !picked);
    return element("li", "", button);
  }));
  byId("more").hidden = rows.length <= listed;
}

function cellOf(value) {
  if (value === undefined) return element("td", "null", "no such column");
  return value === null ? element("td", "null", "null") : element("td", "", element("bdi", "", value));
}

function tableOf(row) {
  const sides = [0, 1].filter((side) => row.v[side]), body = element("tbody", "");
  for (const name of new Set(sides.flatMap((side) => names[side]))) {
    const values = sides.map((side) => valueOf(row, side, name)), differs = row.c?.includes(name);
    const cells = (differs ? values : [...new Set(values)]).map(cellOf);
    cells[0].colSpan = sides.length / cells.length;
    body.append(element("tr", differs ? "differs" : "", element("th", "", element("bdi", "", name)), ...cells));
  }
  const heads = ["", ...sides.map((side) => ["Before", "After"][side])].map((text) => element("th", "", text));
  return element("table", "", element("thead", "", element("tr", "", ...heads)), body);
}

function showRow(row, goThere) {
  byId("detail").hidden = !row;
  byId("browse").hidden = !!row;
  map?.select(row, goThere);
  if (!row) return;
  const back = element("button", "back", "← Back to the list");
  back.onclick = () => showRow(null);
  byId("detail").replaceChildren(back, element("h3", "", element("bdi", "", titleOf(row)), " ", tagOf(row)), tableOf(row));
  byId("detail").scrollIntoView({ block: "nearest" });
}

function onPick(rows) {
  picked = rows.length > 1 ? rows : null;
  refresh();
  showRow(rows.length === 1 ? rows[0] : null);
}

function onHover({ rows, counts }, x, y) {
  const tip = byId("tip");
  tip.hidden = !rows.length && !counts;
  map.canvas.style.cursor = tip.hidden ? "" : rows.length ? "pointer" : "zoom-in";
  if (tip.hidden) return;
  tip.textContent = rows.length > 1 ? `${number(rows.length)} rows` : rows.length ? titleOf(rows[0]).slice(0, 120)
    : counts.flatMap((count, k) => (count ? [`${number(count)} ${KINDS[k]}`] : [])).join(", ");
  tip.style.left = "0";
  tip.style.left = Math.min(x + 14, map.width - tip.offsetWidth - 8) + "px";
  tip.style.top = Math.min(y + 14, map.height - tip.offsetHeight - 8) + "px";
}

function onDraw({ visible, backdrop }) {
  byId("tip").hidden = true;
  byId("legend").textContent = [
    data.sampled && "Stronger squares hold more changes",
    data.sampled && (visible.length ? "Shapes: the sample" : "Click to zoom in"),
    backdrop.length && !data.sampled && "Grey: unchanged",
    visible.some((shape) => shape.earlier && !map.isDot(shape)) && "Dashed: earlier shape",
    !data.degrees && "In the data's own coordinates",
  ].filter(Boolean).join(" · ");
}

function refresh() {
  listed = PAGE;
  showList();
  map?.redraw();
}

const inOrder = new Intl.Collator("en", { numeric: true }).compare;
for (const row of data.rows) row.title = titleOf(row);
data.rows.sort((a, b) => inOrder(a.title, b.title));

const map = byId("map") && new ChangeMap(document.querySelector("canvas"), data, { shown, onPick, onHover, onDraw });
if (map) {
  byId("zoom-in").onclick = () => map.zoom(2);
  byId("zoom-out").onclick = () => map.zoom(0.5);
  byId("fit").onclick = () => map.fit();
}
for (const button of document.querySelectorAll("[data-kind]")) {
  button.onclick = () => {
    button.setAttribute("aria-pressed", (shown[button.dataset.kind] = !shown[button.dataset.kind]));
    refresh();
  };
}
byId("search").oninput = () => {
  picked = null;
  refresh();
};
byId("more").onclick = () => {
  listed += 5 * PAGE;
  showList();
};
addEventListener("keydown", (e) => e.key === "Escape" && onPick([]));
showList();
