
"use strict";

// The lines to paste name files, because only the browser knows where the page is.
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

// readable spells a nested value, which a tile holds as JSON, with a line for each part that is not null.
function readable(value) {
  const lines = (part, name) => {
    if (part === null) return [];
    if (typeof part !== "object") return [name ? `${name}: ${part}` : part];
    return Object.entries(part).flatMap(([key, inner]) => lines(inner, Array.isArray(part) ? name : name ? `${name}.${key}` : key));
  };
  try {
    // Numbers keep their digits, however many.
    const parse = () => JSON.parse(value, (_, part, { source } = {}) => (typeof part === "number" ? (source ?? part) : part));
    return /^[[{]/.test(value) ? lines(parse(), "").join("\n") || value : value;
  } catch {
    return value; // it was only text
  }
}

// firstView shows all the data. The box of data on both sides of the antimeridian may span the world, but its tiles know better.
async function firstView(style) {
  const [west, south, east, north] = JSON.parse(frame.dataset.box) ?? [-180, -90, 180, 90];
  const tiles = Object.values(style.sources).find(({ url }) => url?.startsWith("pmtiles://"));
  if (east - west > 180 && tiles) {
    const { centerLon, centerLat, centerZoom } = await new pmtiles.PMTiles(tiles.url.slice("pmtiles://".length)).getHeader();
    if (Math.abs(centerLon - (west + east) / 2) > 45) return { center: [centerLon, centerLat], zoom: centerZoom + Math.log2(frame.parentElement.clientWidth / 1024) + 0.5 };
  }
  const isWorld = north - south > 140; // whose poles would take most of the room
  const bounds = [west, isWorld ? -56 : Math.max(south, -85), east < west ? east + 360 : east, isWorld ? 76 : Math.min(north, 85)];
  return { bounds, fitBoundsOptions: { padding: 24, maxZoom: 17 } };
}

// inspect shows the values of the feature that the user clicks, or has in the middle of the map on pressing Enter.
function inspect(map, layers) {
  const panel = document.getElementById("feature");
  const color = "#e8590c";
  map.addSource("chosen", { type: "geojson", data: { type: "FeatureCollection", features: [] } });
  map.addLayer({ id: "chosen-fill", source: "chosen", type: "fill", filter: ["==", "$type", "Polygon"], paint: { "fill-color": color, "fill-opacity": 0.6, "fill-antialias": false } });
  map.addLayer({ id: "chosen-line", source: "chosen", type: "line", filter: ["==", "$type", "LineString"], paint: { "line-color": color, "line-width": 4 } });
  map.addLayer({
    id: "chosen-point", source: "chosen", type: "circle", filter: ["==", "$type", "Point"],
    paint: { "circle-color": color, "circle-radius": 7, "circle-stroke-color": "#fff", "circle-stroke-width": 2 },
  });

  function featureAt({ x, y }, most) {
    for (let reach = 0; reach <= most; reach += 3) {
      const [nearest] = map.queryRenderedFeatures([[x - reach, y - reach], [x + reach, y + reach]], { layers });
      if (nearest) return nearest;
    }
  }

  // A feature is cut into tiles, which differ at each zoom. Its pieces are those with all the same values.
  let chosen;
  function highlight() {
    const values = Object.entries(chosen?.properties ?? {});
    const filter = ["all", ...values.map(([name, value]) => ["==", ["get", name], value])];
    const pieces = values.length ? map.querySourceFeatures(chosen.source, { sourceLayer: chosen.sourceLayer, filter }) : chosen ? [chosen] : [];
    const features = pieces.map(({ geometry }) => ({ type: "Feature", properties: {}, geometry }));
    map.getSource("chosen").setData({ type: "FeatureCollection", features });
  }
  function choose(feature) {
    chosen = feature;
    panel.hidden = !feature;
    const rows = panel.querySelector("tbody");
    const values = Object.entries(feature?.properties ?? {});
    rows.replaceChildren();
    for (const [name, value] of values.length ? values : [["No values", ""]]) {
      const row = rows.insertRow();
      row.append(Object.assign(document.createElement("th"), { scope: "row", textContent: name }));
      row.insertCell().append(Object.assign(document.createElement("div"), { textContent: readable(value) }));
    }
    highlight();
  }

  const canvas = map.getCanvas();
  map.on("click", ({ point }) => choose(featureAt(point, 12)));
  map.on("mousemove", ({ point }) => (canvas.style.cursor = featureAt(point, 3) ? "pointer" : ""));
  map.on("moveend", () => chosen && map.once("idle", highlight));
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
  document.getElementById("map-css").media = "all"; // until now it did not hold up the page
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
