"use strict";
// The map of tracks. Bokeh draws it, and this sets its ranges and its lines.
// Bokeh's own tools take every touch from the page, and their pinch does not follow the fingers.
function startMap(plot) {
  const element = (id) => document.getElementById(id);
  const { rows, pictures, command, complete } = JSON.parse(element("tracks").textContent);
  const frame = element("frame");
  const filters = ["year", "satellite", "score", "pictured"].map(element);
  const [year, satellite, score, pictured] = filters;
  const renderer = (name) => plot.renderers.find((one) => one.name === name);
  const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
  const count = (number) => number.toLocaleString("en");

  // The globe is cut in the widest stretch of longitude that has no track.
  const starts = Float64Array.from(rows, (row) => row.at(-1)[0][0] / 100).sort();
  const gaps = starts.map((lon, index) => lon - (index ? starts[index - 1] : starts.at(-1) - 360));
  const widest = gaps.reduce((best, gap, index) => (gap > gaps[best] ? index : best), 0);
  const west = ((starts[widest] - gaps[widest] / 2 + 720) % 360) - 360;

  const tracks = rows.map(([id, pieces, platform, time, length, width, score, headKnown, head, tail, parts]) => {
    const first = west + ((parts[0][0] / 100 - west + 720) % 360);
    const near = (lon) => lon - 360 * Math.round((lon - first) / 360);
    const [xs, ys] = [[], []];
    for (const part of parts) {
      if (xs.length) [xs, ys].forEach((values) => values.push(NaN));
      part.forEach((value, index) => (index % 2 ? ys.push(value / 100) : xs.push(near(value / 100))));
    }
    const [lons, lats] = [xs, ys].map((values) => values.filter(Number.isFinite));
    const box = [Math.min(...lons), Math.max(...lons), Math.min(...lats), Math.max(...lats)];
    const picture = Object.hasOwn(pictures, id) ? pictures[id] : null;
    return { id, pieces, platform, time, length, width, score, headKnown, head, tail, xs, ys, box, picture };
  });
  let [chosen, picked, waiting] = [tracks, null, false];

  // The centre in degrees, and pixels per degree of latitude.
  const view = { lon: 0, lat: 0, scale: 1 };
  const narrowing = () => Math.max(0.35, Math.cos((view.lat * Math.PI) / 180));
  const eastScale = () => view.scale * narrowing();
  const bounded = (scale) => clamp(scale, frame.clientWidth / 360 / narrowing(), frame.clientHeight / 1.5);

  function show() {
    waiting = false;
    const [across, up] = [frame.clientWidth / 2 / eastScale(), frame.clientHeight / 2 / view.scale];
    const [left, right, bottom, top] = [view.lon - across, view.lon + across, view.lat - up, view.lat + up];
    const seen = chosen.filter(({ box }) => box[1] >= left && box[0] <= right && box[3] >= bottom && box[2] <= top);
    const glyph = renderer("tracks").glyph;
    const opacity = clamp(Math.round(360 / Math.sqrt(seen.length)) / 20, 0.1, 0.9);
    glyph.setv({ line_alpha: { value: opacity }, line_width: { value: seen.length > 1000 ? 1 : 1.8 } });
    plot.x_range.setv({ start: left, end: right });
    plot.y_range.setv({ start: bottom, end: top });
    element("shown").textContent = `${count(seen.length)} in view, of ${count(chosen.length)} that pass the filters`;
  }

  function redraw() {
    if (!waiting) requestAnimationFrame(show);
    waiting = true;
  }

  // The ground under one point of the frame moves to another, as the map is magnified.
  function move(from, to, factor = 1) {
    const [lon, lat] = [view.lon + from.x / eastScale(), view.lat - from.y / view.scale];
    view.scale = bounded(view.scale * factor);
    view.lat = clamp(lat + to.y / view.scale, -80, 80);
    view.lon = clamp(lon - to.x / eastScale(), west, west + 360);
    plot.document.interactive_start(plot); // Bokeh then draws fewer lines until the map rests.
    redraw();
  }

  function fit(some) {
    const edge = (index, most) => some.reduce((best, { box }) => most(best, box[index]), some[0].box[index]);
    const [left, right, bottom, top] = [Math.min, Math.max, Math.min, Math.max].map((most, index) => edge(index, most));
    Object.assign(view, { lon: (left + right) / 2, lat: (bottom + top) / 2, scale: 1 });
    const across = frame.clientWidth / (right - left + 6) / eastScale();
    view.scale = bounded(Math.min(across, frame.clientHeight / (top - bottom + 6)));
    redraw();
  }

  function drawLines(name, some) {
    renderer(name).data_source.data = { xs: some.map(({ xs }) => xs), ys: some.map(({ ys }) => ys) };
  }

  // Quoted for a POSIX shell, as Python's shlex does it.
  const quoted = (text) => (/^[\w.-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\"'\"'")}'`);

  function say(text, id) {
    element("picked").textContent = text;
    element("how").hidden = !id;
    const words = id ? [command, `--track ${quoted(id)}`, `--out ${quoted(`${id}.png`)}`] : [];
    const spans = words.map((textContent) => Object.assign(document.createElement("span"), { textContent, className: "word" }));
    element("command").replaceChildren(...spans.flatMap((span) => [" ", span]).slice(1));
  }

  function pick(track, text = "") {
    picked = track;
    drawLines("picked", track ? [track] : []);
    element("picture").hidden = !track?.picture;
    if (!track) return say(text);
    const [head, tail] = [track.head, track.tail].map((stop) => stop?.replace("_", " "));
    const ends = track.headKnown ? ` Head: ${head}. Tail: ${tail}.` : ` Ends: ${head} and ${tail}.`;
    say(
      `${text}${track.id}: ${track.platform}, ${track.time} UTC, ${track.length} km long` +
        `${track.width ? `, ${track.width} km wide` : ""}, score ${track.score}.${head ? ends : ""}` +
        `${track.picture ? "" : " This page holds no picture of it."}`,
      track.id,
    );
    if (!track.picture) return;
    const { address, size, outline, head: [cx, cy] } = track.picture;
    const set = (id, values) => Object.entries(values).forEach((pair) => element(id).setAttribute(...pair));
    set("chip", { viewBox: `0 0 ${size.join(" ")}` });
    set("composite", { href: address, width: size[0], height: size[1] });
    set("outline", { d: outline });
    set("head", { cx, cy, r: track.headKnown ? 18 : 0 });
    element("size").textContent = `${Math.round(size[0])} by ${Math.round(size[1])} km`;
  }

  const passes = (track) =>
    track.time.startsWith(year.value) &&
    track.platform.startsWith(satellite.value) &&
    track.score >= score.valueAsNumber &&
    (track.picture || !pictured.checked);

  function filter() {
    chosen = tracks.filter(passes);
    element("least").textContent = score.value;
    drawLines("tracks", chosen);
    drawLines("pictured", chosen.filter((track) => track.picture));
    if (picked && !passes(picked)) pick(null, "The filters leave out the track that was picked.");
    redraw();
  }

  function search(event) {
    event.preventDefault();
    const text = element("id").value.trim().toUpperCase();
    if (!text) return;
    const found = tracks.filter(({ id, pieces }) => `${id} ${pieces}`.toUpperCase().includes(text));
    if (!found.length) {
      pick(null, `No id on this map holds ${text}. An id is like ${tracks[0].id}.`);
      const why = complete ? "is not among the selected tracks" : "is not in this map's sample of the tracks";
      if (/^M[OY]D\w+\.A\d{7}\.\d{4}\.\d+$/.test(text)) say(`${text} ${why}.`, text);
      return;
    }
    const track = found.find(passes) ?? found[0];
    const cleared = passes(track) ? "" : "The filters were cleared to show it. ";
    if (cleared) element("filters").reset();
    filter();
    pick(track, `${found.length > 1 ? `${count(found.length)} ids match, and this is one. ` : ""}${cleared}`);
    fit([track]);
  }

  function pickAt({ x, y }, reach) {
    const east = eastScale();
    let nearest = null;
    for (const track of chosen) {
      const [xs, ys] = [track.xs.map((lon) => (lon - view.lon) * east - x), track.ys.map((lat) => (view.lat - lat) * view.scale - y)];
      for (let index = 1; index < xs.length; index++) {
        const [dx, dy] = [xs[index - 1] - xs[index], ys[index - 1] - ys[index]];
        const along = clamp(-(xs[index] * dx + ys[index] * dy) / (dx * dx + dy * dy || 1), 0, 1);
        const distance = Math.hypot(xs[index] + along * dx, ys[index] + along * dy);
        if (distance < reach) [reach, nearest] = [distance, track];
      }
    }
    pick(nearest, nearest ? "" : "There is no track there.");
  }

  const centre = { x: 0, y: 0 };
  function place({ clientX, clientY }) {
    const box = frame.getBoundingClientRect();
    return { x: clientX - box.left - box.width / 2, y: clientY - box.top - box.height / 2 };
  }

  // A mouse drags the map. The wheel and one finger scroll the page; Ctrl and a second finger work the map.
  let [held, travelled, fingers] = [null, 0, null];
  frame.addEventListener("pointerdown", (event) => {
    travelled = 0;
    if (event.pointerType !== "mouse" || event.button) return;
    held = place(event);
    frame.setPointerCapture(event.pointerId);
  });
  frame.addEventListener("pointermove", (event) => {
    if (!held) return;
    const now = place(event);
    travelled += Math.hypot(now.x - held.x, now.y - held.y);
    move(held, (held = now));
  });
  frame.addEventListener("lostpointercapture", () => (held = null));
  frame.addEventListener("click", (event) => travelled < 4 && pickAt(place(event), event.pointerType === "mouse" ? 10 : 20));
  function wheel(event) {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    move(place(event), place(event), 1.4 ** -clamp(event.deltaMode ? event.deltaY : event.deltaY / 30, -1, 1));
  }
  function touch(event) {
    const before = fingers;
    fingers = null;
    if (event.touches.length !== 2 || !event.cancelable) return;
    event.preventDefault();
    const [a, b] = Array.from(event.touches, place);
    fingers = { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2, apart: Math.hypot(a.x - b.x, a.y - b.y) || 1 };
    if (before && event.type === "touchmove") move(before, fingers, fingers.apart / before.apart);
  }
  frame.addEventListener("wheel", wheel, { passive: false });
  for (const type of ["touchstart", "touchmove", "touchend"]) frame.addEventListener(type, touch, { passive: false });
  frame.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] }[event.key];
    const factor = { "+": 2, "=": 2, "-": 0.5 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || !(step || factor)) return;
    event.preventDefault();
    move(centre, step ? { x: step[0], y: step[1] } : centre, factor);
  });

  element("zoom-in").addEventListener("click", () => move(centre, centre, 2));
  element("zoom-out").addEventListener("click", () => move(centre, centre, 0.5));
  element("reset").addEventListener("click", () => fit(chosen.length ? chosen : tracks));
  element("search").addEventListener("submit", search);
  element("outlined").addEventListener("change", ({ target }) => element("chip").classList.toggle("bare", !target.checked));
  for (const [select, value] of [[year, (track) => track.time.slice(0, 4)], [satellite, (track) => track.platform]]) {
    select.append(...[...new Set(tracks.map(value))].sort().map((text) => new Option(text)));
  }
  filters.forEach((input) => input.addEventListener("input", filter));
  new ResizeObserver(redraw).observe(frame);
  filter();
  fit(tracks);
}
