// Steps through one game. The page of a file and the live table both show their games with this.

import { badge, drawAnalysis, drawSummary } from "onze/analysis";
import { button, byId, fill, html, reveal } from "onze/dom";
import { drawGraph } from "onze/graph";
import { drawRules, tableParts } from "onze/table";

// `seat` is the one that the reader follows, if any: their own, or that of the list's player.
export const shown = { game: null, step: 0, view: null, seat: null };
export const keys = {
  ArrowLeft: () => goTo(shown.step - 1),
  ArrowRight: () => goTo(shown.step + 1),
  Home: () => goTo(0),
  End: () => goTo(Infinity),
  m: toNextMistake,
  v: toNextView,
  "?": () => byId("help").showModal(),
};
export const helpButton = () => button("Rules and keys", keys["?"], { "data-key": "help" });

export function show(game, step, view = shown.view) {
  if (game.rules !== shown.game?.rules || !byId("rules").hasChildNodes()) drawRules(game);
  shown.game = game;
  shown.view = game.choices.some(([key]) => key === view) ? view : game.choices[0][0];
  fill(
    "view",
    game.choices.map(([value, name]) => html("option", { value }, name)),
  );
  byId("views").hidden = game.choices.length < 2;
  goTo(step);
}

export function goTo(step) {
  shown.step = Math.max(0, Math.min(step, shown.game.steps.length - 1));
  draw();
  document.dispatchEvent(new Event("stepped"));
}

const isInView = (seat) => ["all", "mover", String(seat)].includes(shown.view);
const decisionAt = (step) => (isInView(step.mover) ? step.decision : null);

const followedSeat = () =>
  ["all", "mover"].includes(shown.view) ? shown.seat : Number(shown.view);

function mistakes() {
  const counts = (step) => step.decision?.mark && [null, step.mover].includes(followedSeat());
  return shown.game.steps.flatMap((step, place) => (counts(step) ? [place] : []));
}

function mistakeLabel() {
  const seat = followedSeat();
  if (seat === null) return "Next mistake";
  return seat === shown.game.you ? "Your next mistake" : `Player ${seat}'s next mistake`;
}

function toNextMistake() {
  const places = mistakes();
  if (places.length) goTo(places.find((place) => place > shown.step) ?? places[0]);
}

function toNextView() {
  const views = shown.game.choices.map(([key]) => key);
  show(shown.game, shown.step, views[(views.indexOf(shown.view) + 1) % views.length]);
}

function draw() {
  const { game, step: place } = shown;
  const step = game.steps[place];
  const view = shown.view === "mover" ? String(step.mover) : shown.view;
  const frames = game.views[view];
  const { scene, news } = frames[place];
  fill("table", tableParts(game, scene, view === "all" ? (game.you ?? 0) : Number(view)));
  fill("news", news.map(([, text]) => text).join(" "));
  drawLog(game, game.is_live ? frames.slice(0, place + 1) : frames);
  drawAnalysis(game, decisionAt(step));
  drawCourse();
  const isLast = place === game.steps.length - 1;
  const isSummedUp = ({ seat }) => isInView(seat) && (isLast || seat === game.you);
  drawSummary(game.summaries.filter(isSummedUp), goTo);

  fill("place", step.heading);
  byId("view").value = shown.view;
  for (const id of ["first", "back"]) byId(id).ariaDisabled = place === 0;
  for (const id of ["next", "last"]) byId(id).ariaDisabled = isLast;
  fill("mistake", game.graph && mistakeLabel());
  byId("mistake").disabled = !mistakes().length;
}

const drawCourse = () => drawGraph(shown.game, isInView, shown.step, goTo);

// A frame's news starts with the move before it, so that line leads to the decision before.
function drawLog(game, frames) {
  const lines = frames.flatMap(({ news }, place) =>
    news.map(([kind, text]) => {
      const before = kind === "move" && place > 0;
      const classes = [
        `told-${kind}`,
        place === shown.step && "present",
        place > shown.step && "later",
      ];
      return html(
        "li",
        { class: classes.filter(Boolean).join(" "), onclick: () => goTo(place - before) },
        text,
        " ",
        before && badge(decisionAt(game.steps[place - 1])?.mark),
      );
    }),
  );
  fill("log", lines);
  reveal(byId("log"), [...byId("log").querySelectorAll(".present")].at(-1));
}

const BUTTONS = { first: "Home", back: "ArrowLeft", next: "ArrowRight", last: "End", mistake: "m" };
for (const [id, key] of Object.entries(BUTTONS)) byId(id).addEventListener("click", keys[key]);
byId("view").addEventListener("change", (event) =>
  show(shown.game, shown.step, event.target.value),
);
byId("close").addEventListener("click", () => byId("help").close());
addEventListener("resize", () => shown.game && drawCourse());
addEventListener("keydown", (event) => {
  const action = keys[event.key.length === 1 ? event.key.toLowerCase() : event.key];
  const isTaken = event.defaultPrevented || event.target.closest("dialog");
  if (!action || !shown.game || isTaken || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
});
