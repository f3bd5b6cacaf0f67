// The keys, and the scene as the server last gave it. The server saves each action before it answers.

import { draft, listen, nearestLeg, setDraft } from "./mouse.js";
import * as plot from "./plot.js";

const MARKS = { accepted: "✓", rejected: "✗", doubted: "?" };
const LINE_MARGIN_PX = 50;
const REACH_PX = 16;
const byId = (id) => document.getElementById(id);

let scene = { granule_id: null, lines: [] };
let chosen = null;
let changingScene = true;
const look = { channel: "composite", fit: null };
const view = { hidden: false, startHidden: false, following: false };

async function post(path, body) {
  const response = await fetch(path, { method: "POST", body: JSON.stringify(body) }).catch(() => {
    throw new Error("That was not saved, as `cloudtracks review` has stopped. Run it again to go on.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

// Pictures. The next scene's is fetched ahead, which also has the server read that scene.

const pictures = new Map();
let wanted = null;

function lookAt(granule_id, fit) {
  const [contrast, brightness] = ["contrast", "brightness"].map((id) => byId(id).valueAsNumber);
  return { granule_id, channel: look.channel, fit, contrast, brightness };
}

function fetchPicture(asked) {
  const key = JSON.stringify(asked);
  const picture = pictures.get(key) ?? post("picture", asked).then(async (response) => {
    const image = Object.assign(new Image(), { src: URL.createObjectURL(await response.blob()) });
    return image.decode().then(() => image);
  });
  pictures.delete(key);
  pictures.set(key, picture);
  picture.catch(() => pictures.delete(key));
  for (const [old, stale] of [...pictures].slice(0, -6)) {
    pictures.delete(old);
    stale.then((image) => URL.revokeObjectURL(image.src), () => {});
  }
  return picture;
}

async function updatePicture() {
  const picture = (wanted = scene.granule_id && fetchPicture(lookAt(scene.granule_id, look.fit)));
  const image = await picture;
  if (picture !== wanted) return;
  plot.showPicture(image?.src, scene.width, scene.height);
  if (scene.next) fetchPicture(lookAt(scene.next, null));
}

// What the page says.

const isShown = (line) => !view.hidden || line.origin === "drawn";
const numbered = () => scene.lines.map((line, number) => ({ ...line, number, chosen: number === chosen }));
const unjudged = () => numbered().filter((line) => !line.verdict).map((line) => line.number);

function say(text, kind = "") {
  Object.assign(byId("message"), { textContent: text, className: kind });
}

function advice() {
  if (!scene.granule_id) return "No scene is left to deal. Stop the command with Ctrl+C.";
  if (draft?.number === null) return "Click along the track, from the ship's end. Enter keeps it, U takes back a point, and Esc cancels.";
  if (draft) return "Drag a point, click to add one, or right-click to remove one. Enter keeps the line, and Esc cancels.";
  if (view.hidden) return "The detector's lines are hidden. Draw what you see with N, or show them with H.";
  const line = scene.lines[chosen];
  const about = line ? `Line ${chosen + 1}: ${line.km} km, ${line.verdict ?? "not judged"}. ` : "";
  if (unjudged().length) return `${about}${unjudged().length} left to judge with A, R or D.`;
  const state = scene.lines.length ? "Every line is judged." : "The detector found nothing here.";
  return `${about}${state} Draw any missed track with N, then finish the scene with Enter.`;
}

function lineButton(line) {
  const button = Object.assign(document.createElement("button"), {
    textContent: `${line.number + 1} ${MARKS[line.verdict] ?? ""}`,
    className: line.verdict ?? "",
    ariaPressed: line.chosen,
  });
  button.onclick = () => inTurn(() => draft || choose(line.number));
  return button;
}

function render() {
  const lines = numbered().filter(isShown);
  plot.showLines(lines.filter((line) => line.number !== draft?.number));
  byId("lines").replaceChildren(...lines.map(lineButton));
  byId("lines").querySelector("[aria-pressed=true]")?.scrollIntoView({ block: "nearest" });
  byId("granule").textContent = scene.granule_id ?? "Review ship tracks";
  byId("about").textContent = `${scene.about ?? ""}${scene.dealt === false ? ". Opened by hand, so it counts in no estimate." : ""}`;
  byId("progress").textContent = `${scene.reviewer} has finished ${scene.done} scene${scene.done === 1 ? "" : "s"}.`;
  byId("deal").hidden = scene.dealt !== false;
  const pressed = { h: view.hidden, b: view.startHidden, z: view.following, c: look.channel === "green", f: !!look.fit };
  for (const [key, on] of Object.entries(pressed)) document.querySelector(`[data-key=${key}]`).ariaPressed = on;
  say(advice(), draft ? "editing" : "");
}

// Actions.

const showWhole = () => plot.zoomTo([[0, 0], [scene.width ?? 1, scene.height ?? 1]]);

/** Once every line is judged, the whole scene is shown, so that missed tracks can be seen. */
function choose(number) {
  chosen = number ?? null;
  if (!view.following || view.hidden) return;
  if (chosen === null) showWhole();
  else plot.zoomTo(scene.lines[chosen].points, LINE_MARGIN_PX);
}

async function act(what, details = {}) {
  changingScene = ["show", "deal", "open", "finish"].includes(what);
  const answer = await (await post("act", { do: what, granule_id: scene.granule_id, ...details })).json();
  const isNew = "done" in answer;
  scene = isNew ? answer : { ...scene, ...answer };
  if (!isNew) return;
  changingScene = true;
  const askedFor = scene.asked_for ?? null;
  look.fit = null;
  view.hidden = view.startHidden && askedFor === null && unjudged().length === scene.lines.length;
  await updatePicture().catch((error) => {
    plot.showPicture(null); // Not the last scene's.
    throw error;
  });
  showWhole();
  choose(askedFor ?? unjudged()[0]);
  if (askedFor !== null) plot.zoomTo(scene.lines[askedFor].points, LINE_MARGIN_PX);
}

function chosenLine() {
  if (!scene.lines[chosen] || !isShown(scene.lines[chosen])) {
    throw new Error(view.hidden ? "Show the lines with H first." : "Choose a line first, with a click or an arrow key.");
  }
  return scene.lines[chosen];
}

async function judge(verdict) {
  chosenLine();
  await act("judge", { numbers: [chosen], text: verdict });
  choose(unjudged().find((number) => number > chosen) ?? unjudged()[0]);
}

function step(by) {
  const numbers = numbered().filter(isShown).map((line) => line.number);
  const place = numbers.indexOf(chosen);
  choose(numbers.at(place < 0 ? Math.min(by, 0) : (place + by) % numbers.length));
}

async function keepDraft() {
  const { number, points } = draft;
  await act(number === null ? "draw" : "mend", { numbers: [number ?? 0], points });
  setDraft(null);
  chosen = number ?? scene.lines.length - 1;
}

async function undo() {
  const { granule_id, lines } = scene;
  await act("undo");
  if (scene.granule_id !== granule_id) return;
  const changed = scene.lines.findIndex((line, number) => JSON.stringify(line) !== JSON.stringify(lines[number]));
  choose(changed < 0 ? unjudged()[0] : changed);
}

function slide(id, steps) {
  byId(id).stepUp(steps);
  return updatePicture();
}

const LOOKING = {
  z: () => ((view.following = !view.following) ? choose(chosen) : showWhole()),
  w: showWhole,
  h: () => (view.hidden = !view.hidden) || choose(unjudged()[0] ?? chosen),
  b: () => (view.startHidden = !view.startHidden),
  c: () => updatePicture((look.channel = look.channel === "green" ? "composite" : "green")),
  f: () => updatePicture((look.fit = `${look.fit}` === `${plot.inView()}` ? null : plot.inView())),
  1: () => slide("contrast", -1),
  2: () => slide("contrast", 1),
  3: () => slide("brightness", -1),
  4: () => slide("brightness", 1),
};
const EDITING = {
  ...LOOKING,
  enter: keepDraft,
  escape: () => setDraft(null),
  u: () => draft.number === null && setDraft({ ...draft, points: draft.points.slice(0, -1) }),
};
const JUDGING = {
  ...LOOKING,
  a: () => judge("accepted"),
  r: () => judge("rejected"),
  d: () => judge("doubted"),
  y: async () => {
    if (view.hidden) throw new Error("Show the lines with H first.");
    if (unjudged().length) await act("judge", { numbers: unjudged(), text: "accepted" });
    choose(null);
  },
  t: () => chosenLine() && act("turn", { numbers: [chosen] }),
  m: () => setDraft({ number: chosen, points: structuredClone(chosenLine().points) }),
  n: () => scene.granule_id && setDraft({ number: null, points: [] }),
  u: undo,
  arrowleft: () => step(-1),
  arrowright: () => step(1),
  enter: () => (view.hidden && unjudged().length ? LOOKING.h() : act("finish")),
};

// One action waits for the last, so keys can be typed quickly. None is kept for a scene not yet seen.

let last = Promise.resolve();
let waiting = 0;

function inTurn(action) {
  const seen = scene.granule_id;
  document.body.ariaBusy = ++waiting > 0;
  last = last
    .then(async () => {
      if (scene.granule_id !== seen) return;
      await action();
      render();
    })
    .catch((error) => say(error.message, "error"))
    .finally(() => {
      changingScene = false;
      document.body.ariaBusy = --waiting > 0;
    });
}

function press(key) {
  if (!changingScene) inTurn(() => (draft ? EDITING : JUDGING)[key]?.());
}

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (event.target === byId("open") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (!(key in JUDGING || key in EDITING)) return;
  event.preventDefault();
  if (!event.repeat) press(key);
});
for (const button of document.querySelectorAll("[data-key]")) button.onclick = () => press(button.dataset.key);
for (const id of ["contrast", "brightness"]) byId(id).oninput = () => waiting < 2 && inTurn(updatePicture);
byId("deal").onclick = () => inTurn(() => act("deal").then(() => setDraft(null)));
byId("open").onkeydown = ({ key, target }) =>
  key === "Enter" &&
  inTurn(async () => {
    await act("open", { text: target.value });
    setDraft(null);
    target.value = "";
    target.blur();
  });
// A click on the plot leaves the focus where it was, and keys would be typed into the box.
plot.frame.addEventListener("pointerdown", () => byId("open").blur(), { capture: true });

listen({
  onDoubleClick: () => inTurn(() => draft && keepDraft()),
  onClick: (point) =>
    inTurn(() => {
      const away = numbered().map((line) => (isShown(line) ? nearestLeg(line.points, point).distance : Infinity));
      const least = Math.min(...away);
      if (least < REACH_PX * Math.max(plot.scale(), 1)) chosen = away.indexOf(least);
    }),
});
inTurn(() => act("show"));
