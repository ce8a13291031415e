"use strict";

const KINDS = ["added", "removed", "changed"];
const POINT = 0, RING = 2;
const SQUARE = 7; // the least side of an aggregated square, in pixels
const FEW = 400; // so few sampled rows in view are drawn over the squares
const DOT = 5; // a shape smaller than this, in pixels, is drawn as a dot
const METRES_PER_DEGREE = 111195;

function boxOf(paths, box = [Infinity, Infinity, -Infinity, -Infinity]) {
  for (const path of paths) {
    for (let i = 1; i < path.length; i += 2) {
      box[0] = Math.min(box[0], path[i]);
      box[1] = Math.min(box[1], path[i + 1]);
      box[2] = Math.max(box[2], path[i]);
      box[3] = Math.max(box[3], path[i + 1]);
    }
  }
  return box;
}

// joinTurns moves boxes by whole turns of the earth, with move(box, degrees), so that they lie as close together as
// they can. They keep their places unless crossing the antimeridian is clearly shorter.
function joinTurns(boxes, move) {
  const turnOf = (box) => -360 * Math.floor((box[0] + 180) / 360);
  const spans = boxes.map((box) => [box[0] + turnOf(box), box[2] + turnOf(box), box]).sort((a, b) => a[0] - b[0]);
  if (!spans.length) return;
  const farEast = spans.reduce((east, span) => Math.max(east, span[1]), -Infinity);
  let widest = Math.max(spans[0][0] + 360 - farEast, 0) + 20, west = -Infinity, east = Math.max(spans[0][1], farEast - 360);
  for (const span of spans) {
    if (span[0] - east > widest) [widest, west] = [span[0] - east, span[0]];
    east = Math.max(east, span[1]);
  }
  for (const [start, , box] of spans) {
    const degrees = turnOf(box) + (start < west ? 360 : 0);
    if (degrees) move(box, degrees);
  }
}

// inOnePiece moves the paths of a feature that the antimeridian cuts, such as Fiji, beside each other.
function inOnePiece(paths) {
  joinTurns(paths.map((path) => Object.assign(boxOf([path]), { path })), ({ path }, degrees) => {
    for (let i = 1; i < path.length; i += 2) path[i] += degrees;
  });
}

const pathsOf = (row) => [...row.o, row.e].flatMap((paths) => paths ?? []);

// roundStep returns the first of 1, 2, 5, 10, 20... times a power of ten that is at least size.
function roundStep(size) {
  const power = 10 ** Math.floor(Math.log10(size));
  return [1, 2, 5, 10].find((n) => n * power >= size) * power;
}

// ChangeMap draws the changes on a canvas. Degrees of longitude are narrowed to their length at the middle of the view.
class ChangeMap {
  constructor(canvas, data, { shown, lookOf, onPick, onHover, onDraw }) {
    Object.assign(this, { canvas, data, shown, onPick, onHover, onDraw, pen: canvas.getContext("2d") });
    if (data.degrees) [...data.unchanged, ...data.rows.map(pathsOf)].filter((paths) => paths.length > 1).forEach(inOnePiece);
    const shape = (paths, row, look) => ({ paths, row, ...look, box: boxOf(paths), turn: 0 });
    this.backdrop = data.unchanged.map((paths) => shape(paths));
    this.shapes = data.rows.flatMap((row) =>
      row.o.flatMap((paths, side) => (paths ? [shape(paths, row, lookOf(row, side))] : [])));
    this.cells = Float64Array.from(data.cells ?? [], (n, i) => (i % 5 < 2 ? (n + 0.5) * data.cellSize : n));
    this.extent = this.extentOf(this.shapes, this.cells);
    this.leastView = this.leastViewOf(this.extentOf([...this.shapes, ...this.backdrop], []));
    this.listen();
    this.measure();
    this.fit();
    new ResizeObserver(() => { this.measure(); this.draw(); }).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.redraw());
  }

  extentOf(shapes, cells) {
    const boxes = shapes.map((s) => [...s.box]);
    for (let i = 0; i < cells.length; i += 5) boxes.push([cells[i], cells[i + 1], cells[i], cells[i + 1]]);
    if (this.data.degrees) joinTurns(boxes, (box, degrees) => { box[0] += degrees; box[2] += degrees; });
    return boxOf(boxes.map((box) => [POINT, ...box]));
  }

  // leastViewOf is the width of the view round a point. Where the unit is unknown, only the data's own size can tell.
  leastViewOf(extent) {
    return this.data.degrees ? 0.002 : Math.max(extent[2] - extent[0], extent[3] - extent[1]) / 500 || 1;
  }

  measure() {
    this.width = this.canvas.clientWidth;
    this.height = this.canvas.clientHeight;
    this.canvas.width = this.width * devicePixelRatio;
    this.canvas.height = this.height * devicePixelRatio;
  }

  // narrowing fades out as the view takes in the whole earth.
  get narrowing() {
    if (!this.data.degrees) return 1;
    const latitude = Math.max(Math.abs(this.y) - this.height / this.scale / 6, 0);
    return Math.max(Math.cos((Math.min(latitude, 90) * Math.PI) / 180), 0.1);
  }

  toMap(px, py) {
    return [this.x + (px - this.width / 2) / (this.scale * this.narrowing), this.y - (py - this.height / 2) / this.scale];
  }

  fit(box = this.extent, share = 0.84) {
    const size = Math.max(box[2] - box[0], box[3] - box[1]);
    const least = this.data.degrees ? this.leastView : size ? size / 1000 : this.leastView;
    this.x = (box[0] + box[2]) / 2;
    this.y = (box[1] + box[3]) / 2;
    const tallest = this.height / Math.max(box[3] - box[1], least), width = Math.max(box[2] - box[0], least);
    this.scale = share * Math.min(tallest, this.width / width);
    this.scale = share * Math.min(tallest, this.width / (width * this.narrowing));
    this.home ??= this.scale;
    this.redraw();
  }

  zoom(factor, px = this.width / 2, py = this.height / 2) {
    const [x, y] = this.toMap(px, py);
    const [least, most] = this.data.degrees ? [1, 2e8] : [this.home / 100, this.home * 1e7];
    this.scale = Math.min(Math.max(this.scale * factor, least), most);
    this.y += y - this.toMap(px, py)[1];
    this.x += x - this.toMap(px, py)[0];
    this.redraw();
  }

  pan(dx, dy) {
    [this.x, this.y] = this.toMap(this.width / 2 - dx, this.height / 2 - dy);
    this.redraw();
  }

  select(row, goThere) {
    this.selected = row;
    const paths = row ? pathsOf(row) : [];
    if (goThere && paths.length) this.fit(boxOf(paths), 0.7);
    this.redraw();
  }

  listen() {
    const { canvas } = this, fingers = new Map();
    let travelled = 0;
    canvas.onpointerdown = (e) => {
      canvas.setPointerCapture(e.pointerId);
      fingers.set(e.pointerId, e);
      travelled = fingers.size > 1 ? Infinity : 0;
    };
    canvas.onpointermove = (e) => {
      const last = fingers.get(e.pointerId);
      if (!last) return this.onHover(this.at(e.offsetX, e.offsetY), e.offsetX, e.offsetY);
      const other = [...fingers.values()].find((finger) => finger !== last);
      const gap = (finger) => Math.hypot(finger.clientX - other.clientX, finger.clientY - other.clientY);
      fingers.set(e.pointerId, e);
      travelled += Math.hypot(e.clientX - last.clientX, e.clientY - last.clientY);
      if (other) this.zoom(gap(e) / gap(last) || 1, other.offsetX, other.offsetY);
      else this.pan(e.clientX - last.clientX, e.clientY - last.clientY);
    };
    canvas.onpointerup = (e) => {
      fingers.delete(e.pointerId);
      if (travelled > 4) return;
      const found = this.at(e.offsetX, e.offsetY);
      if (found.hasMore) this.zoom(4, e.offsetX, e.offsetY);
      else this.onPick(found);
    };
    canvas.onpointercancel = (e) => fingers.delete(e.pointerId);
    canvas.onpointerleave = () => this.onHover({ rows: [] });
    canvas.ondblclick = (e) => this.zoom(2, e.offsetX, e.offsetY);
    canvas.addEventListener("wheel", (e) => {
      e.preventDefault();
      this.zoom(2 ** (-e.deltaY * (e.deltaMode ? 0.1 : 0.004)), e.offsetX, e.offsetY);
    }, { passive: false });
    canvas.onkeydown = (e) => {
      const move = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] }[e.key];
      const factor = { "+": 2, "=": 2, "-": 0.5 }[e.key];
      if (move) this.pan(...move);
      if (factor) this.zoom(factor);
      if (move || factor) e.preventDefault();
    };
  }

  redraw() {
    this.frame ||= requestAnimationFrame(() => this.draw());
  }

  draw() {
    const { pen } = this, style = getComputedStyle(this.canvas);
    this.frame = 0;
    this.color = (name) => style.getPropertyValue("--" + name).trim();
    this.across = this.scale * this.narrowing;
    [this.left, this.top] = this.toMap(0, 0);
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.clearRect(0, 0, this.width, this.height);
    pen.lineJoin = pen.lineCap = "round";
    pen.font = "11px system-ui, sans-serif";
    this.drawGrid();
    this.paint(this.inView(this.backdrop), "backdrop", { fill: 0.14, line: 0.55, width: 0.75, radius: 1.3 });
    this.visible = this.inView(this.shapes).filter((s) => this.shown[s.row.k]);
    this.isCrowded = this.data.sampled && this.visible.length > FEW;
    if (this.isCrowded) this.visible = [];
    this.drawSquares();
    const radius = this.visible.length > 3000 ? 1.8 : this.visible.length > 300 ? 2.8 : 4;
    const byColor = [...new Set(this.visible.map((s) => this.colorOf(s)))].map((color) => [color, this.visible.filter((s) => this.colorOf(s) === color)]);
    for (const [color, shapes] of byColor) {
      this.paint(shapes.filter((s) => s.earlier), color, { fill: 0, line: 0.7, width: 1.25, radius, dash: [3, 4] });
    }
    for (const [color, shapes] of byColor.sort((a, b) => b[1].length - a[1].length)) { // the rarest on top
      this.paint(shapes.filter((s) => !s.earlier), color, { fill: 0.3, line: 0.95, width: 1.5, radius });
    }
    for (const s of this.inView(this.shapes.filter((s) => s.row === this.selected))) {
      this.paint([s], s.keepsColor ? s.color : "ink", { fill: 0, line: 1, width: s.width ?? (s.earlier ? 1.25 : 2), radius: radius + 4, dash: s.earlier ? [3, 4] : [] });
    }
    const edits = (this.selected?.e ?? []).map((path) => ({ paths: [path], box: boxOf([path]), turn: 0 }));
    this.paint(this.inView(edits), "edit", { fill: 0, line: 1, width: 2, radius: 6 });
    this.drawScale();
    this.onDraw(this);
  }

  px(x) { return (x - this.left) * this.across; }
  py(y) { return (this.top - y) * this.scale; }

  // turnTo is how many degrees bring a longitude nearest to the middle of the view.
  turnTo(x) { return this.data.degrees ? 360 * Math.round((this.x - x) / 360) : 0; }

  // inView returns the shapes in view, each turned round the earth to where the view is.
  // A view of part of the earth can hold both ends of a shape such as Antarctica.
  inView(shapes) {
    const found = [], isPart = this.data.degrees && this.width / this.across < 300;
    for (const shape of shapes) {
      const { box } = shape;
      shape.turn = this.turnTo((box[0] + box[2]) / 2);
      const others = isPart && box[2] - box[0] > 60 ? [-360, 360].map((more) => ({ ...shape, turn: shape.turn + more })) : [];
      for (const copy of [shape, ...others]) if (this.isNear(copy)) found.push(copy);
    }
    return found;
  }

  isNear({ box, turn }, left = -8, top = -8, right = this.width + 8, bottom = this.height + 8) {
    return this.px(box[2] + turn) >= left && this.px(box[0] + turn) <= right && this.py(box[1]) >= top && this.py(box[3]) <= bottom;
  }

  isDot({ box }) {
    return Math.max((box[2] - box[0]) * this.across, (box[3] - box[1]) * this.scale) < DOT;
  }

  // A line or an area that is drawn as a dot has the colour of its kind, because its sides would hide each other.
  colorOf(shape) {
    return shape.paths[0][0] !== POINT && this.isDot(shape) ? KINDS[shape.row.k] : shape.color;
  }

  // trace returns a shape in pixels: its rings, its lines, and the places of its dots.
  trace(shape) {
    const { box } = shape, px = (x) => this.px(x + shape.turn);
    if (this.isDot(shape)) return { dots: [[px((box[0] + box[2]) / 2), this.py((box[1] + box[3]) / 2)]] };
    const traced = { rings: new Path2D(), lines: new Path2D(), dots: [] };
    for (const path of shape.paths) {
      const to = path[0] === RING ? traced.rings : traced.lines;
      if (path[0] === POINT) traced.dots.push([px(path[1]), this.py(path[2])]);
      to.moveTo(px(path[1]), this.py(path[2]));
      for (let i = 3; i < path.length; i += 2) to.lineTo(px(path[i]), this.py(path[i + 1]));
    }
    return traced;
  }

  paint(shapes, color, { fill, line, width, radius, dash = [] }) {
    const { pen } = this;
    pen.fillStyle = pen.strokeStyle = this.color(color);
    pen.lineWidth = width;
    for (const shape of shapes) {
      const { rings, lines, dots } = this.trace(shape);
      if (rings) {
        pen.globalAlpha = fill;
        pen.fill(rings, "evenodd");
        pen.globalAlpha = line;
        pen.setLineDash(dash);
        pen.stroke(rings);
        pen.stroke(lines);
        pen.setLineDash([]);
      }
      pen.globalAlpha = fill ? line * 0.85 : line;
      for (const [x, y] of dots) {
        pen.beginPath();
        pen.arc(x, y, radius, 0, 2 * Math.PI);
        if (fill) pen.fill();
        else pen.stroke();
      }
    }
    pen.globalAlpha = 1;
  }

  // drawSquares sums the cells into squares of a few pixels, with a band for each kind of change.
  drawSquares() {
    const { pen, cells, data } = this;
    const size = (this.squareSize = data.cellSize * 2 ** Math.max(Math.ceil(Math.log2(SQUARE / this.across / data.cellSize)), 0));
    const [right, bottom] = this.toMap(this.width, this.height);
    const column = Math.floor(this.left / size), row = Math.floor(bottom / size);
    const columns = Math.floor(right / size) - column + 1, rows = Math.floor(this.top / size) - row + 1;
    this.squareAt = (x, y) => {
      const i = Math.floor(x / size) - column, j = Math.floor(y / size) - row;
      return i >= 0 && i < columns && j >= 0 && j < rows ? j * columns + i : -1;
    };
    this.squares = new Map();
    let most = 1;
    for (let i = 0; i < cells.length; i += 5) {
      const at = this.squareAt(cells[i] + this.turnTo(cells[i]), cells[i + 1]);
      if (at < 0) continue;
      const counts = this.squares.get(at) ?? [0, 0, 0];
      for (let k = 0; k < 3; k++) counts[k] += this.shown[k] ? cells[i + 2 + k] : 0;
      const total = counts[0] + counts[1] + counts[2];
      if (total) this.squares.set(at, counts);
      most = Math.max(most, total);
    }
    const colors = KINDS.map(this.color), strength = this.visible.length ? 0.2 : 1;
    for (const [at, counts] of this.squares) {
      const total = counts[0] + counts[1] + counts[2], x = this.px((column + (at % columns)) * size);
      const shares = counts.map((count) => count && Math.max(count / total, 0.2)); // a rare kind still shows
      const height = (size * this.scale - 1) / (shares[0] + shares[1] + shares[2]);
      let y = this.py((row + Math.floor(at / columns) + 1) * size) + 0.5;
      pen.globalAlpha = strength * (0.25 + 0.75 * Math.sqrt(total / most));
      shares.forEach((share, k) => {
        pen.fillStyle = colors[k];
        pen.fillRect(x + 0.5, y, size * this.across - 1, share * height);
        y += share * height;
      });
    }
    pen.globalAlpha = 1;
  }

  drawGrid() {
    const { pen } = this, { degrees } = this.data, [right, bottom] = this.toMap(this.width, this.height);
    let step = roundStep(130 / this.across);
    if (degrees && step > 20) step = step > 50 ? 90 : 30;
    const label = (n, positive, negative) => {
      const digits = Math.max(-Math.floor(Math.log10(step)), 0);
      return degrees ? `${Math.abs(n).toFixed(digits)}°${n > 0 ? positive : n < 0 ? negative : ""}` : n.toFixed(digits);
    };
    const rule = (x, y, width, height, text, textX, textY) => {
      pen.fillStyle = this.color("line");
      pen.fillRect(x, y, width, height);
      pen.fillStyle = this.color("faint");
      pen.fillText(text, textX, textY);
    };
    for (let i = Math.ceil(this.left / step); i * step <= right; i++) {
      const x = i * step, at = Math.round(this.px(x)), turned = degrees ? x - 360 * Math.round(x / 360) : x;
      rule(at, 0, 1, this.height, label(turned, "E", "W"), at + 4, this.height - 6);
    }
    for (let i = Math.ceil(bottom / step); i * step <= this.top; i++) {
      const y = i * step, at = Math.round(this.py(y));
      if (!degrees || Math.abs(y) <= 90) rule(0, at, this.width, 1, at < this.height - 16 ? label(y, "N", "S") : "", 6, at - 4);
    }
  }

  drawScale() {
    const { pen } = this, perPixel = METRES_PER_DEGREE / this.scale;
    if (!this.data.degrees || this.height / this.scale > 40) return; // no one scale holds for so much of the earth
    const metres = roundStep(50 * perPixel), length = metres / perPixel, x = this.width - 16 - length;
    pen.fillStyle = this.color("ink");
    pen.fillRect(x, this.height - 30, length, 2);
    pen.fillText(metres < 1000 ? `${+metres.toFixed(3)} m` : `${metres / 1000} km`, x, this.height - 36);
  }

  // at returns the rows under a pixel, the smallest first, and the counts and the box of its square.
  // hasMore says that zooming in would tell more about a square without rows.
  at(x, y) {
    const { pen } = this, reach = 6, ratio = devicePixelRatio;
    if (!this.visible) return { rows: [] };
    pen.lineWidth = 2 * reach;
    const hits = this.visible.filter((s) => {
      if (!this.isNear(s, x - reach, y - reach, x + reach, y + reach)) return false;
      const { rings, lines, dots } = this.trace(s);
      return dots.some((dot) => Math.hypot(dot[0] - x, dot[1] - y) <= reach) ||
        (rings && (pen.isPointInPath(rings, x * ratio, y * ratio, "evenodd") || pen.isPointInStroke(lines, x * ratio, y * ratio)));
    });
    const area = ({ box }) => (box[2] - box[0]) * (box[3] - box[1]);
    const rows = [...new Set(hits.sort((a, b) => area(a) - area(b)).map((s) => s.row))];
    const place = this.toMap(x, y), counts = this.squares.get(this.squareAt(...place)), size = this.squareSize;
    const [west, south] = place.map((n) => Math.floor(n / size) * size);
    const canSplit = size > this.data.cellSize && counts?.reduce((a, b) => a + b) > 1;
    return { rows, counts, box: [west, south, west + size, south + size], hasMore: !rows.length && !!counts && (this.isCrowded || canSplit) };
  }
}
