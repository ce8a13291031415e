
// How values are named, compared and shown. They reach the page only as text nodes, so markup in them stays text.

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

// isolated keeps the direction of a text, such as Arabic, from reordering what is round it.
const isolated = (...parts) => element("bdi", "", ...parts);

const PLAIN_LETTERS = { ø: "o", ł: "l", đ: "d", ð: "d", ı: "i", ß: "ss", æ: "ae", œ: "oe", "’": "'" };

// folded drops case and accents, for searching.
const folded = (text) => text.toLowerCase().normalize("NFKD").replace(/\p{Mn}/gu, "").replace(/[øłđðıßæœ’]/g, (c) => PLAIN_LETTERS[c]);

// wordFor returns what the page says in place of a value with nothing to show. A column that a side lacks is undefined.
const wordFor = (value) => (value === undefined ? "no such column" : value === null ? "null" : value === "" ? "empty" : "");

const SIGNS = { " ": "␣", "\t": "⇥", "\n": "↵" };

// revealed spells out the characters that leave no mark, but for single spaces between words.
const revealed = (text) => text.replace(/^ +| +$| {2,}|(?! )[\s\p{C}\p{Variation_Selector}]/gu, (run) =>
  [...run].map((c) => SIGNS[c] ?? `‹U+${c.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}›`).join(""));

// split cuts a text into what comes before its difference from another, the words that differ, and what follows.
function split(text, other) {
  const [own, theirs] = [[...text], [...other]], shorter = Math.min(own.length, theirs.length);
  let start = 0, end = 0;
  while (start < shorter && own[start] === theirs[start]) start++;
  while (end < shorter - start && own.at(-1 - end) === theirs.at(-1 - end)) end++;
  const inWord = (c) => /[\p{L}\p{M}\p{N}.]/u.test(c ?? "");
  if (inWord(own[start]) || inWord(theirs[start])) for (let n = 0; n < 20 && inWord(own[start - 1]); n++) start--;
  if (inWord(own.at(-1 - end)) || inWord(theirs.at(-1 - end))) for (let n = 0; n < 20 && end && inWord(own.at(-end)); n++) end--;
  return [own.slice(0, start), own.slice(start, own.length - end), own.slice(own.length - end)];
}

// shownValue shows a value, and marks how it differs from another if that is text. At most lead characters come before the mark.
function shownValue(value, other, lead = Infinity) {
  if (wordFor(value)) return element("span", "null", wordFor(value));
  if (/^(null|empty|no such column)$/.test(value)) return isolated(`"${value}"`);
  if (typeof other !== "string" || other === value) return isolated(value.trim() ? value : revealed(value));
  const [before, differing, after] = split(value, other), tail = lead === Infinity ? Infinity : 2 * lead;
  const cut = (characters, most) => characters.slice(0, most).join("") + (characters.length > most ? "…" : "");
  const marked = cut(differing, tail);
  // The space that comes with a word put in or taken out needs no sign.
  const isPlain = /^ ?\S+( \S+)* ?$/.test(marked) && (before.length || marked[0] !== " ") && (after.length || marked.at(-1) !== " ");
  return isolated(
    before.length > 1.5 * lead ? "…" + before.slice(-lead).join("") : before.join(""),
    element("mark", "", isPlain ? marked.replace(/\S+/g, revealed) : revealed(marked)),
    cut(after, lead));
}

// hiddenDifference explains two values that differ and yet look alike.
function hiddenDifference(before, after) {
  if (before === after) return "they differ in a part that this page leaves out";
  return before && after && before.normalize() === after.normalize() ? "the same letters, composed differently in Unicode" : "";
}

const NAMING = /^(names?|title|label|nom|nome|nombre|naam|navn|namn|nimi|nazwa|nazev|nev|titre|titulo|libelle|bezeichnung|имя|название|名称|名前)$/;

// labelText is a value or, for a struct such as {"primary":"Oslo"}, its first text.
function labelText(value) {
  if (!value?.startsWith('{"')) return value;
  const quoted = value.match(/":("(?:[^"\\]|\\.)+")/)?.[1];
  try {
    return JSON.parse(quoted);
  } catch {
    return null; // it has none, or is only text that starts like JSON
  }
}

// labelColumns ranks columns by how well their values tell rows apart to a reader.
// valuesOf gives a sample of a column's values.
function labelColumns(columns, valuesOf) {
  const isWordy = (value) => value && value.length <= 80 && /\p{L}{2}/u.test(value) &&
    !/^([[{]|\w+:\/\/|(true|false|NaN)$|[\da-f-]{16,}$|(Multi)?(Point|LineString|Polygon)\b)/i.test(value);
  const score = (name) => {
    const values = valuesOf(name).map(labelText), words = [...new Set(values.filter(isWordy))];
    const isCode = (value) => !/\s/.test(value) && (/\d/.test(value) || /^[A-Z_-]+$/.test(value));
    const variety = words.reduce((sum, value) => sum + (isCode(value) ? 0.4 : 1), 0) / values.length;
    const parts = folded(name.replace(/(\p{Ll})(\p{Lu})/gu, "$1 $2")).split(/[^\p{L}]+/u);
    const saysName = parts.some((part) => NAMING.test(part.normalize()) || part.endsWith("name"));
    if (values.some(Boolean) && parts.length === 1 && NAMING.test(parts[0].normalize())) return 3 + variety;
    return saysName && words.length ? 0.3 + 2 * variety : variety;
  };
  return columns.map((name) => [name, score(name)]).filter(([, n]) => n >= 0.3).sort((a, b) => b[1] - a[1]).map(([name]) => name);
}
