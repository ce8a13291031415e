
"use strict";

// The lines to paste get their full addresses here, because only the browser knows where the page is hosted.
if (location.protocol.startsWith("http")) {
  for (const name of document.querySelectorAll("[data-href]")) {
    name.textContent = (name.dataset.prefix ?? "") + new URL(name.dataset.href, location).href.replaceAll("'", "%27");
  }
}
for (const heading of navigator.clipboard ? document.querySelectorAll("#use h3") : []) {
  const button = Object.assign(document.createElement("button"), { type: "button", textContent: "Copy" });
  button.onclick = async () => {
    await navigator.clipboard.writeText(heading.nextElementSibling.textContent);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  };
  heading.append(button);
}

const frame = document.getElementById("map");
const say = (text) => (document.querySelector("figcaption").textContent = text);

async function fetchStyle(address) {
  const response = await fetch(address);
  if (!response.ok) throw new Error(`${address} answered ${response.status}`);
  const style = await response.json();
  for (const source of Object.values(style.sources)) {
    if (source.url?.startsWith("pmtiles://")) source.url = "pmtiles://" + new URL(source.url.slice("pmtiles://".length), response.url);
  }
  return style;
}

// readable shows a nested value, which a tile holds as JSON, with one line for each part that is not null.
function readable(value) {
  const lines = (part, name) => {
    if (part === null) return [];
    if (typeof part !== "object") return [name ? `${name}: ${part}` : part];
    return Object.entries(part).flatMap(([key, inner]) => lines(inner, Array.isArray(part) ? name : name ? `${name}.${key}` : key));
  };
  try {
    // The source text of a number is kept, because parsing would round a long one.
    const parse = () => JSON.parse(value, (_, part, { source } = {}) => (typeof part === "number" ? (source ?? part) : part));
    return /^[[{]/.test(value) ? lines(parse(), "").join("\n") || value : value;
  } catch {
    return value; // it was only text
  }
}

// firstView shows all the data. Data on both sides of the antimeridian may have a box as wide as the world,
// so the view then comes from the tiles' header.
async function firstView(style) {
  const [west, south, east, north] = JSON.parse(frame.dataset.box) ?? [-180, -90, 180, 90];
  const tiles = Object.values(style.sources).find(({ url }) => url?.startsWith("pmtiles://"));
  if (east - west > 180 && tiles) {
    const { centerLon, centerLat, centerZoom } = await new pmtiles.PMTiles(tiles.url.slice("pmtiles://".length)).getHeader();
    if (Math.abs(centerLon - (west + east) / 2) > 45) return { center: [centerLon, centerLat], zoom: centerZoom + Math.log2(frame.parentElement.clientWidth / 1024) + 0.5 };
  }
  const isWorld = north - south > 140; // In Web Mercator, the poles would take most of the room.
  const bounds = [west, isWorld ? -56 : Math.max(south, -85), east < west ? east + 360 : east, isWorld ? 76 : Math.min(north, 85)];
  return { bounds, fitBoundsOptions: { padding: 24, maxZoom: 17 } };
}

const orange = "#e8590c";
const highlights = [
  { id: "chosen-fill", type: "fill", on: ["Polygon"], paint: { "fill-color": orange, "fill-opacity": 0.5, "fill-antialias": false } },
  { id: "chosen-line", type: "line", on: ["Polygon", "LineString"], layout: { "line-join": "round" }, paint: { "line-color": orange, "line-width": 3 } },
  { id: "chosen-point", type: "circle", on: ["Point"], paint: { "circle-color": orange, "circle-radius": 7, "circle-stroke-color": "#fff", "circle-stroke-width": 2 } },
];

// highlight marks one feature, or none. A feature is cut into tiles, so its pieces are found by having all the same values.
function highlight(map, feature) {
  const sameValues = Object.entries(feature?.properties ?? {}).map(([name, value]) => ["==", name, value]);
  for (const { on, ...layer } of highlights) {
    if (map.getLayer(layer.id)) map.removeLayer(layer.id);
    if (sameValues.length === 0) continue;
    map.addLayer({ ...layer, source: feature.source, "source-layer": feature.sourceLayer, filter: ["all", ["in", "$type", ...on], ...sameValues] });
  }
}

// inspect shows the values of the feature that the user clicks, or has in the middle of the map on pressing Enter.
function inspect(map, layers) {
  const panel = document.getElementById("feature");

  function featureAt({ x, y }, most) {
    for (let reach = 0; reach <= most; reach += 3) {
      const [nearest] = map.queryRenderedFeatures([[x - reach, y - reach], [x + reach, y + reach]], { layers });
      if (nearest) return nearest;
    }
  }

  function choose(feature) {
    panel.hidden = !feature;
    const rows = panel.querySelector("tbody");
    const values = Object.entries(feature?.properties ?? {});
    rows.replaceChildren();
    for (const [name, value] of values.length ? values : [["No values", ""]]) {
      const row = rows.insertRow();
      row.append(Object.assign(document.createElement("th"), { scope: "row", textContent: name }));
      row.insertCell().append(Object.assign(document.createElement("div"), { textContent: readable(value) }));
    }
    highlight(map, feature);
  }

  const canvas = map.getCanvas();
  map.on("click", ({ point }) => choose(featureAt(point, 12)));
  map.on("mousemove", ({ point }) => (canvas.style.cursor = featureAt(point, 3) ? "pointer" : ""));
  canvas.addEventListener("keydown", ({ key }) => key === "Enter" && choose(featureAt(map.project(map.getCenter()), 50)));
  const close = () => (choose(), canvas.focus());
  panel.querySelector("button").onclick = close;
  frame.parentElement.addEventListener("keydown", ({ key }) => key === "Escape" && close());
}

async function showMap() {
  const [own, basemap] = await Promise.all([
    fetchStyle(frame.dataset.src),
    frame.dataset.basemap && fetchStyle(frame.dataset.basemap).catch(console.warn), // the data is worth seeing without it
  ]);
  const style = basemap ? { ...own, ...basemap, sources: { ...basemap.sources, ...own.sources }, layers: [...basemap.layers, ...own.layers] } : own;
  const view = await firstView(own);
  maplibregl.addProtocol("pmtiles", new pmtiles.Protocol().tile);
  document.getElementById("map-css").media = "all"; // It was loaded for print, so that it did not delay the page.
  frame.hidden = false;
  const map = new maplibregl.Map({
    container: frame, style, ...view, cooperativeGestures: true, dragRotate: false, touchPitch: false, attributionControl: basemap ? {} : false,
  });
  frame.map = map;
  map.touchZoomRotate.disableRotation();
  map.addControl(new maplibregl.NavigationControl({ showCompass: false }));
  map.addControl(new maplibregl.FullscreenControl({ container: frame.parentElement }));
  map.addControl(new maplibregl.ScaleControl());
  map.on("error", ({ error, sourceId }) => (console.warn(error), sourceId in own.sources && say("Some tiles could not be loaded. The host must serve HTTP range requests.")));
  map.once("style.load", () => {
    inspect(map, own.layers.map(({ id }) => id));
    say(matchMedia("(pointer: coarse)").matches ? "Tap a feature to see its values." : "Click a feature to see its values, or move to it with the arrow keys and press Enter.");
  });
}

if (frame) {
  addEventListener("DOMContentLoaded", () =>
    showMap().catch((error) => {
      console.warn(error);
      frame.hidden = true;
      say("The interactive map could not be loaded.");
    }),
  );
}
