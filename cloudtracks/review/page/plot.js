// The Bokeh plot: what it shows, and where the mouse is in it. Points are [x, y] in the composite's pixels.

const DASHES = { rejected: "dashed", doubted: "dotted" };
const LEAST_VIEW_PX = 260;

export const frame = document.getElementById("plot");
await Bokeh.embed.embed_item(await (await fetch("plot")).json(), frame);
const model = (name) => Bokeh.documents[0].get_model_by_name(name);
const [columns, rows] = [model("columns"), model("rows")];
const colourOf = (line) => getComputedStyle(frame).getPropertyValue(`--${line.verdict ?? "open"}`).trim();
const axis = (points, index) => points.map((point) => point[index]);

/** The composite's pixels for each of the screen's. */
export const scale = () => (columns.end - columns.start) / frame.clientWidth;

export const inView = () => [columns.start, rows.end, columns.end, rows.start].map(Math.round);

export function pointAt(event) {
  const { left, top } = frame.getBoundingClientRect();
  return [columns.start + (event.clientX - left) * scale(), rows.end + (event.clientY - top) * scale()];
}

function centre(x, y, pixels) {
  const [across, down] = [(frame.clientWidth * pixels) / 2, (frame.clientHeight * pixels) / 2];
  columns.setv({ start: x - across, end: x + across });
  rows.setv({ start: y + down, end: y - down });
}

export function zoomTo(points, margin = 0) {
  const [[left, right], [top, bottom]] = [0, 1].map((index) =>
    [Math.min, Math.max].map((end) => end(...axis(points, index))),
  );
  const [width, height] = [right - left, bottom - top].map((size) => Math.max(size + 2 * margin, LEAST_VIEW_PX));
  centre((left + right) / 2, (top + bottom) / 2, Math.max(width / frame.clientWidth, height / frame.clientHeight));
}

// Pixels stay square when the window changes.
new ResizeObserver(() => centre((columns.start + columns.end) / 2, (rows.start + rows.end) / 2, scale())).observe(frame);

/** Takes the address of a decoded picture, or null. */
export function showPicture(url, width, height) {
  model("picture").data = url ? { url: [url], w: [width], h: [height] } : { url: [], w: [], h: [] };
}

/** Each line has its `number`, and whether it is `chosen`. */
export function showLines(lines) {
  const each = (value) => lines.map(value);
  const shape = (line) => (line.chosen ? line.outline : line.points);
  const width = (line) => (line.chosen ? 2.5 : 1.5);
  model("lines").data = {
    xs: each((line) => axis(shape(line), 0)),
    ys: each((line) => axis(shape(line), 1)),
    colour: each(colourOf),
    width: each(width),
    halo: each((line) => width(line) + 1.5),
    dash: each((line) => DASHES[line.verdict] ?? "solid"),
  };
  model("heads").data = {
    x: each((line) => line.points[0][0]),
    y: each((line) => line.points[0][1]),
    colour: each(colourOf),
    fill: each((line) => (line.head_known ? colourOf(line) : "transparent")),
    label: each((line) => `${line.number + 1}`),
  };
}

export function showDraft(points) {
  model("draft").data = { x: axis(points, 0), y: axis(points, 1) };
}
