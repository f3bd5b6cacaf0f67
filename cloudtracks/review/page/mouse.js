// Choosing, drawing and mending lines with the mouse. Bokeh itself moves and zooms the picture.

import { frame, pointAt, scale, showDraft } from "./plot.js";

// In the screen's pixels.
const CLICK_PX = 4;
const HANDLE_PX = 10;

const distance = ([x, y], [otherX, otherY]) => Math.hypot(x - otherX, y - otherY);

/** The leg of a line that is nearest to a point: its `index`, its `distance`, and how far `along` it, in legs. */
export function nearestLeg(points, [x, y]) {
  const legs = points.slice(1).map(([endX, endY], index) => {
    const [startX, startY] = points[index];
    const [across, down] = [endX - startX, endY - startY];
    const along = ((x - startX) * across + (y - startY) * down) / (across ** 2 + down ** 2 || 1);
    const share = Math.min(Math.max(along, 0), 1);
    return { index, along, distance: distance([x, y], [startX + share * across, startY + share * down]) };
  });
  return legs.reduce((best, leg) => (leg.distance < best.distance ? leg : best));
}

/** The line that is being edited: its `points`, and its `number` if it is an old one. */
export let draft = null;

export function setDraft(value) {
  draft = value;
  showDraft(draft?.points ?? []);
}

/** A new line grows at its end. An old one grows at the nearer end, or bends where the click is beside it. */
function add(point) {
  const { points, number } = draft;
  let place = points.length;
  if (number !== null && points.length > 1) {
    const { index, along } = nearestLeg(points, point);
    place = index === 0 && along < 0 ? 0 : index === points.length - 2 && along > 1 ? points.length : index + 1;
  }
  points.splice(place, 0, point);
  setDraft(draft);
}

function handleAt(event) {
  const distances = (draft?.points ?? []).map((point) => distance(point, pointAt(event)));
  const least = Math.min(...distances);
  return least < HANDLE_PX * scale() ? distances.indexOf(least) : null;
}

export function listen({ onClick, onDoubleClick }) {
  let pressed = null;
  let held = null;
  const first = { capture: true };
  frame.addEventListener(
    "pointerdown",
    (event) => {
      if (event.button !== 0) return;
      pressed = [event.clientX, event.clientY];
      held = handleAt(event);
      if (held !== null) event.stopPropagation(); // Bokeh would move the picture.
    },
    first,
  );
  const hasMoved = (event) => distance(pressed, [event.clientX, event.clientY]) > CLICK_PX;
  addEventListener(
    "pointermove",
    (event) => {
      if (held === null || !draft || !(hasMoved(event) || draft.moved)) return;
      draft.points[held] = pointAt(event);
      setDraft({ ...draft, moved: true });
    },
    first,
  );
  addEventListener(
    "pointerup",
    (event) => {
      if (pressed && held === null && !hasMoved(event)) (draft ? add : onClick)(pointAt(event));
      if (draft) draft.moved = false;
      pressed = held = null;
    },
    first,
  );
  frame.addEventListener("dblclick", () => draft && onDoubleClick(), first);
  frame.addEventListener(
    "contextmenu",
    (event) => {
      if (!draft) return;
      event.preventDefault();
      const index = handleAt(event);
      if (index !== null) setDraft({ ...draft, points: draft.points.toSpliced(index, 1) });
    },
    first,
  );
}
