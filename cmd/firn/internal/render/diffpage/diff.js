
// What the page of a comparison says about a row. Side 0 is the earlier one, and side 1 the later.

const KIND_NAMES = KINDS;
const NO_ROWS = "No rows differ.", BACKDROP = "Grey: a sample of unchanged rows", EDIT_RINGS = "Orange rings: edited positions";

const nounFor = (count, kind) => [data.sampled && "sampled", kind, count === 1 ? "row" : "rows"].filter(Boolean).join(" ");
const lookOf = (row, side) => ({ color: KINDS[row.k], earlier: side === 0 && row.k === 2 });
const legendOf = (shapes) => [shapes.some((shape) => shape.earlier && !map.isDot(shape)) && "Dashed: earlier shape"];

function shownChanges(row) {
  return joined(row.c.map((name) => {
    const [before, after] = [0, 1].map((side) => valueOf(row, side, name));
    if (name === data.geometry && before && after) return [isolated(name), row.n ? `: ${row.n}` : ""];
    return [isolated(name), ": ", shownValue(before, after, 10), " → ", shownValue(after, before, 10)];
  }), ", ");
}

function linesOfChange(row, name) {
  const [before, after] = [0, 1].map((side) => valueOf(row, side, name));
  const line = lineOf("differs", name, shownValue(before, after), shownValue(after, before));
  const note = (name === data.geometry && row.n) || hiddenDifference(before, after);
  if (!note) return [line];
  const cell = element("td", "", note[0].toUpperCase() + note.slice(1) + ".");
  cell.colSpan = 2;
  if (name === data.geometry && row.e && map) cell.append(link("Zoom to the edit", () => map.fit(boxOf(row.e), 0.4)));
  return [line, element("tr", "note", element("td", ""), cell)];
}

// tablesOf puts what changed first, then the columns that only one side has, and the rest apart.
function tablesOf(row) {
  const plain = (name) => lineOf("", name, shownValue(latest(row, name)));
  if (!row.c) return tableOf(["Column", row.v[1] ? "After" : "Before"], names[row.v[1] ? 1 : 0].map(plain));
  const others = [...new Set(names.flat())].filter((name) => !row.c.includes(name));
  const isShared = (name) => places.every((side) => side.has(name));
  const oneSided = others.filter((name) => !isShared(name)).map((name) => lineOf("", name, ...[0, 1].map((side) => shownValue(valueOf(row, side, name)))));
  return [
    ...tableOf(["Changed", "Before", "After"], [...row.c.flatMap((name) => linesOfChange(row, name)), ...oneSided]),
    ...tableOf(["Unchanged", "Before and after"], others.filter(isShared).map(plain)),
  ];
}
