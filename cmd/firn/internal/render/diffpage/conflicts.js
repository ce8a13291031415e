
// What the page of a merge's conflicts says about a row.

const SIDES = ["base", "ours", "theirs"];
const KIND_NAMES = ["added twice", "edited and deleted", "changed twice"];
const NO_ROWS = "No rows conflict.", BACKDROP = "Grey: other rows", EDIT_RINGS = "Rings: edits";

const nounFor = (count, kind) => [count === 1 ? "row" : "rows", kind].filter(Boolean).join(" ");

// A row has an outline for each side only if its geometries differ. Ours is wider, so that it shows where theirs lies on it.
const lookOf = (row, side) =>
  row.g ? { color: side ? SIDES[side] : "ink", earlier: side === 0, keepsColor: true, width: [1.25, 4.5, 2][side] } : { color: KINDS[row.k] };

const legendOf = (shapes) => [["ink", "Dashed: base"], ["ours", "Orange: ours"], ["theirs", "Purple: theirs"]]
  .map(([color, text]) => shapes.some((shape) => map.colorOf(shape) === color) && text);

// shownSide marks how a side's value differs from the base's. In the list, and without a base, it is from the other side's.
function shownSide(row, side, name, lead) {
  if (!row.v[side]) return element("span", "null", side && row.v[0] ? "deleted" : "no row");
  const other = side && name !== data.geometry ? valueOf(row, row.v[0] && !lead ? 0 : 3 - side, name) : undefined;
  return shownValue(valueOf(row, side, name), other, lead);
}

function shownChanges(row) {
  if (row.k === 1) return [`${row.v[1] ? "theirs" : "ours"} deleted it; ${row.v[1] ? "ours" : "theirs"} changed `, ...joined(row.c.map((name) => [isolated(name)]), ", ")];
  return joined(row.c.map((name) =>
    name === data.geometry ? [isolated(name), ": two different geometries"] : [isolated(name), ": ", shownSide(row, 1, name, 10), " or ", shownSide(row, 2, name, 10)]), ", ");
}

function sidesOf(row, name) {
  const note = (side) => (name === data.geometry && row.g?.[side] ? [element("span", "hint", `\n${row.g[side]}`)] : []);
  const lines = SIDES.map((word, side) => lineOf(word, word[0].toUpperCase() + word.slice(1), element("span", "", shownSide(row, side, name), ...note(side))));
  return element("table", row.c.includes(name) ? "sides disputed" : "sides", element("caption", "", isolated(name)), element("tbody", "", ...lines));
}

// tablesOf puts the columns in dispute first, then the commands that resolve them, and then the other columns.
function tablesOf(row) {
  const others = names[0].filter((name) => !row.c.includes(name));
  const differs = (name) => (name === data.geometry ? row.g : new Set(row.v.flatMap((values, side) => (values ? [valueOf(row, side, name)] : []))).size > 1);
  const section = (title, content) => (content.length ? [element("h3", "", title), ...content] : []);
  const zoom = row.e && map ? [link("Zoom to the edits", () => map.fit(boxOf(row.e), 0.4))] : [];
  return [
    ...row.c.map((name) => sidesOf(row, name)), ...zoom,
    ...section("Resolve it", ["ours", "theirs"].map((side) => element("code", "", `firn resolve --${side} ${data.asset} ${row.w}`))),
    ...section("Not in dispute", others.filter(differs).map((name) => sidesOf(row, name))),
    ...tableOf(["Unchanged", ""], others.filter((name) => !differs(name)).map((name) => lineOf("", name, shownValue(latest(row, name))))),
  ];
}
