"use strict";
// A lon/lat map that repeats every 360°. Lines arrive as flat lists of hundredths of a degree.
const element = (id) => document.getElementById(id);
const canvas = element("map");
const pen = canvas.getContext("2d");
const tracks = JSON.parse(element("tracks").textContent).map(
  ([id, time, length, width, score, head, tail, parts]) => ({ id, time, length, width, score, head, tail, parts }),
);
// The centre, in degrees, and pixels per degree of latitude.
const view = { lon: 0, lat: 0, scale: 3 };
let picked = null;
let waiting = false;

const wrapped = (lon) => lon - 360 * Math.round(lon / 360);
const eastScale = () => view.scale * Math.max(0.35, Math.cos((view.lat * Math.PI) / 180));
const chosen = () => tracks.filter((track) => track.time.startsWith(element("year").value));

function projector() {
  const [east, width, height] = [eastScale(), canvas.clientWidth, canvas.clientHeight];
  return (part) => {
    const shift = wrapped(part[0] / 100 - view.lon) - part[0] / 100;
    return part.map((value, index) =>
      index % 2 ? height / 2 - (value / 100 - view.lat) * view.scale : width / 2 + (value / 100 + shift) * east,
    );
  };
}

function stroke(line) {
  pen.beginPath();
  for (let index = 0; index < line.length; index += 2) pen.lineTo(line[index], line[index + 1]);
  pen.stroke();
}

function drawGraticule(width, height) {
  const step = [1, 2, 5, 10, 30].find((degrees) => degrees * view.scale > 70) ?? 30;
  const label = (value, sides) => `${Math.abs(value)}°${value % 180 ? sides[+(value > 0)] : ""}`;
  Object.assign(pen, { strokeStyle: "#22303c22", fillStyle: "#56616b", lineWidth: 1, font: "12px sans-serif" });
  for (let lon = -180; lon < 180; lon += step) {
    const x = width / 2 + wrapped(lon - view.lon) * eastScale();
    stroke([x, 0, x, height]);
    pen.fillText(label(lon, "WE"), x + 3, height - 4);
  }
  for (let lat = -90; lat <= 90; lat += step) {
    const y = height / 2 - (lat - view.lat) * view.scale;
    stroke([0, y, width, y]);
    pen.fillText(label(lat, "SN"), 3, y - 3);
  }
}

function draw() {
  waiting = false;
  const [width, height, east, project] = [canvas.clientWidth, canvas.clientHeight, eastScale(), projector()];
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  pen.scale(devicePixelRatio, devicePixelRatio);
  for (const west of [-540, -180, 180]) {
    const [x, y] = [width / 2 + (west - view.lon) * east, height / 2 - (90 - view.lat) * view.scale];
    pen.drawImage(element("land"), x, y, 360 * east + 0.5, 180 * view.scale);
  }
  drawGraticule(width, height);
  const inside = (line) => line.some((x, i) => i % 2 === 0 && x >= 0 && x <= width && line[i + 1] >= 0 && line[i + 1] <= height);
  const visible = chosen().map((track) => track.parts.map(project)).filter((lines) => lines.some(inside));
  const opacity = Math.min(0.9, Math.max(0.1, 18 / Math.sqrt(visible.length)));
  Object.assign(pen, { strokeStyle: `rgb(18 51 92 / ${opacity})`, lineWidth: visible.length > 1000 ? 1 : 1.6 });
  visible.flat().forEach(stroke);
  Object.assign(pen, { strokeStyle: "#e4572e", lineWidth: 3 });
  picked?.parts.map(project).forEach(stroke);
  element("shown").textContent = `${visible.length.toLocaleString("en")} in view`;
}

function redraw() {
  if (!waiting) requestAnimationFrame(draw);
  waiting = true;
}

function move(dx, dy) {
  view.lon = wrapped(view.lon - dx / eastScale());
  view.lat = Math.max(-85, Math.min(85, view.lat + dy / view.scale));
  redraw();
}

// About a point that is (dx, dy) from the centre.
function zoom(factor, dx = 0, dy = 0) {
  move(-dx, -dy);
  view.scale = Math.max(canvas.clientWidth / 400, Math.min(600, view.scale * factor));
  move(dx, dy);
}

// The view is centred opposite the widest stretch of longitude that has no track.
function showAll() {
  const points = tracks.flatMap((track) => track.parts.flatMap((part) => [part.slice(0, 2), part.slice(-2)]));
  const [lons, lats] = [0, 1].map((axis) => Float64Array.from(points, (point) => point[axis] / 100).sort());
  if (points.length) {
    const gaps = lons.map((lon, index) => lon - (index ? lons[index - 1] : lons.at(-1) - 360));
    const widest = gaps.reduce((best, gap, index) => (gap > gaps[best] ? index : best), 0);
    const span = 360 - gaps[widest];
    Object.assign(view, { lon: wrapped(lons[widest] + span / 2), lat: (lats[0] + lats.at(-1)) / 2, scale: 1 });
    view.scale = Math.min(canvas.clientWidth / (span + 6) / eastScale(), canvas.clientHeight / (lats.at(-1) - lats[0] + 6));
  }
  redraw();
}

function distanceTo(line, x, y) {
  let least = Infinity;
  for (let index = 2; index < line.length; index += 2) {
    const [ax, ay, dx, dy] = [line[index - 2], line[index - 1], line[index] - line[index - 2], line[index + 1] - line[index - 1]];
    const along = Math.max(0, Math.min(1, ((x - ax) * dx + (y - ay) * dy) / (dx * dx + dy * dy || 1)));
    least = Math.min(least, Math.hypot(ax + along * dx - x, ay + along * dy - y));
  }
  return least;
}

function pick(x, y) {
  const project = projector();
  let nearest = 10;
  picked = null;
  for (const track of chosen()) {
    const distance = Math.min(...track.parts.map((part) => distanceTo(project(part), x, y)));
    if (distance < nearest) [nearest, picked] = [distance, track];
  }
  element("picked").textContent = picked
    ? `${picked.id}: ${picked.time} UTC, ${picked.length} km long${picked.width ? `, ${picked.width} km wide` : ""}, ` +
      `score ${picked.score}.${picked.head ? ` Its ends: ${picked.head} and ${picked.tail}.` : ""}`
    : "There is no track there.";
  redraw();
}

let drag = null;
canvas.addEventListener("pointerdown", (event) => {
  drag = { x: event.clientX, y: event.clientY, travelled: 0 };
  canvas.setPointerCapture(event.pointerId);
});
canvas.addEventListener("pointermove", (event) => {
  if (!drag) return;
  const [dx, dy] = [event.clientX - drag.x, event.clientY - drag.y];
  drag = { x: event.clientX, y: event.clientY, travelled: drag.travelled + Math.hypot(dx, dy) };
  move(dx, dy);
});
canvas.addEventListener("pointerup", (event) => {
  if (drag?.travelled < 4) pick(event.offsetX, event.offsetY);
  drag = null;
});
canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  const steps = Math.max(-1, Math.min(1, event.deltaMode ? event.deltaY : event.deltaY / 100));
  zoom(1.4 ** -steps, event.offsetX - canvas.clientWidth / 2, event.offsetY - canvas.clientHeight / 2);
});
canvas.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] }[event.key];
  const factor = { "+": 2, "=": 2, "-": 0.5 }[event.key];
  if (event.ctrlKey || event.metaKey || !(step || factor)) return;
  event.preventDefault();
  step ? move(...step) : zoom(factor);
});
element("zoom-in").addEventListener("click", () => zoom(2));
element("zoom-out").addEventListener("click", () => zoom(0.5));
element("reset").addEventListener("click", showAll);
element("year").append(...[...new Set(tracks.map((track) => track.time.slice(0, 4)))].map((year) => new Option(year)));
element("year").addEventListener("change", redraw);
addEventListener("resize", redraw);
addEventListener("load", showAll);
