// The live table. The server holds the game, so a reload or a second tab shows the same one.

import { button, byId, fill, html, note } from "onze/dom";
import { card } from "onze/table";
import { goTo, helpButton, show, shown } from "onze/viewer";

const PACE = matchMedia("(prefers-reduced-motion)").matches ? 600 : 1100; // ms for each move
const BASE = location.pathname.replace(/\/?$/, "/");
const POLL = 1000;
const OFFLINE = "Onze does not answer. Is the command still running?";

let state = null;
let stateText = "";
let chosen = []; // the parts of a move that have been picked so far
let busy = null; // what the page is waiting for, in words
let queued = []; // a command from the menu, which waits for the running one
let requests = 0;
let timer = null;
let isFollowing = true; // whether the other seats' moves play by themselves
let hasLeft = false;

const isAtTheEnd = () => shown.step === shown.game.steps.length - 1;

function receive(text) {
  if (text === stateText) return;
  const before = state;
  [stateText, state] = [text, JSON.parse(text)];
  if (state.position !== before?.position) chosen = [];
  const isSameGame = state.id === before?.id && state.game.is_live === before.game.is_live;
  const step = isSameGame ? shown.step : state.game.first_step;
  if (!isSameGame) isFollowing = true;
  fill("title", state.game.title);
  fill("welcome", state.game.is_live && [html("h2", {}, "How to play"), state.game.rules]);
  const isOwnMove = isSameGame && before.choices && step === before.game.steps.length - 1;
  const hasMoved = state.game.steps.length > (before?.game.steps.length ?? 0);
  show(state.game, isOwnMove && hasMoved ? step + 1 : step, isSameGame ? shown.view : null);
}

async function refresh() {
  const asked = requests;
  try {
    const text = await (await fetch(BASE + "state")).text();
    if (byId("alert").dataset.offline) warn("");
    if (asked === requests && !busy) receive(text);
  } catch {
    if (!hasLeft) warn(OFFLINE, true);
  }
}

function warn(message, offline = false) {
  fill("alert", message);
  byId("alert").dataset.offline = offline ? "yes" : "";
}

async function send(command, waiting, more = {}) {
  if (busy) return;
  [busy, requests] = [waiting, requests + 1];
  warn("");
  drawTurn();
  try {
    const response = await fetch(BASE + command, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ position: state.position, ...more }),
    });
    const text = await response.text();
    if (response.ok) receive(text);
    else if (response.status !== 409 || command !== "advance") {
      warn(text); // unless another tab has only got there first
      isFollowing = response.status === 409;
    }
    hasLeft = response.ok && command === "leave";
  } catch {
    warn(OFFLINE, true);
    isFollowing = false;
  }
  busy = null;
  if (queued.length && !hasLeft) return send(...queued.splice(0));
  if (!hasLeft) await refresh();
  goOn();
}

// Shows the other seats' moves at one pace, and stops at the end of each round.
function goOn() {
  clearTimeout(timer);
  const waits = !isFollowing || busy || hasLeft || !state.game.is_live;
  if (!waits && !shown.game.steps[shown.step].ends_round) {
    if (!isAtTheEnd()) timer = setTimeout(stepForward, PACE);
    else if (state.waiting) send("advance", state.waiting);
  }
  drawTurn();
}

function stepForward() {
  isFollowing = true;
  goTo(shown.step + 1);
}

function pick(choice) {
  if (choice.choices) {
    chosen.push(choice);
    drawTurn();
  } else {
    isFollowing = true;
    send("move", "Playing your move", { action: choice.action });
  }
}

function question() {
  const { question: text, choices } = chosen.at(-1) ?? state.choices;
  const option = (choice) =>
    button(
      [
        choice.card && card(state.game, choice.card),
        html(
          "span",
          {},
          html("b", {}, choice.label),
          choice.note && html("small", {}, choice.note),
        ),
      ],
      () => pick(choice),
      { class: "choice", "data-key": `${chosen.length}-${choices.indexOf(choice)}` },
    );
  const back = () => {
    chosen.pop();
    drawTurn();
  };
  return [
    html("h2", {}, text),
    html("div", { class: chosen.length ? "choices" : "choices wide" }, choices.map(option)),
    note(!chosen.length && state.choices.note),
    html(
      "div",
      { class: "actions" },
      chosen.length > 0 && button("Back", back, { "data-key": "back" }),
      !shown.game.steps[shown.step].decision &&
        button("Hint", () => send("hint", "Working out the odds")),
    ),
  ];
}

function turn() {
  const action = (label, work) => button(label, work, { class: "primary", "data-key": "go" });
  const waiting = (text) => html("h2", { class: "waiting", role: "status" }, text);
  const step = shown.game.steps[shown.step];
  if (hasLeft) return html("h2", {}, "You have left the table, and can close this page.");
  if (busy) return waiting(busy);
  if (!state.game.is_live) return null;
  if (!isAtTheEnd() && step.ends_round) {
    return [html("h2", {}, state.round_results[shown.step]), action("Next round", stepForward)];
  }
  if (!isFollowing && (!isAtTheEnd() || state.waiting)) {
    const resume = () => {
      isFollowing = true;
      goTo(Infinity);
    };
    const text = isAtTheEnd() ? "The game waits for you." : "This is an earlier move.";
    return [html("h2", {}, text), action("Back to the game", resume)];
  }
  if (!isAtTheEnd() || state.waiting) return waiting(`Player ${step.mover} is to move`);
  if (state.choices) return question();
  return [
    html("h2", {}, state.round_results[shown.step]),
    note(state.farewell),
    html(
      "div",
      { class: "actions" },
      action("Review the game", () => send("review", "Grading the moves")),
      button("Play again", () => send("new", "Dealing")),
    ),
  ];
}

function drawTurn() {
  const panel = byId("turn");
  const hadFocus =
    panel.contains(document.activeElement) || document.activeElement === document.body;
  fill("turn", turn());
  byId("table").classList.toggle("choosing", Boolean(panel.querySelector(".choice")));
  if (hadFocus && !panel.contains(document.activeElement) && !byId("help").open) {
    panel.querySelector("button")?.focus({ preventScroll: true });
  }
}

let lastStep = 0;
document.addEventListener("stepped", () => {
  if (shown.step < lastStep && !isAtTheEnd() && shown.step !== state.game.first_step) {
    isFollowing = false;
  }
  lastStep = shown.step;
  goOn();
});
// The cards in the person's own hand can be clicked too.
byId("table").addEventListener("click", (event) => {
  const value = event.target.closest(".choosing > .seat .hand .card")?.dataset.value;
  const choice = state.choices?.choices.find((each) => String(each.card) === value);
  if (!choice || event.detail > 1) return;
  chosen = [];
  pick(choice);
});
// A key that is held down must not play one move after another.
byId("turn").addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter") event.preventDefault();
});
function fromMenu(question, command, waiting) {
  if (hasLeft || !(state.farewell || confirm(question))) return;
  if (!busy) return send(command, waiting);
  [queued, busy] = [[command, waiting], waiting];
  drawTurn();
}
fill(
  "menu",
  helpButton(),
  button("New game", () => fromMenu("Give this game up?", "new", "Dealing")),
  button("Leave", () => fromMenu("Leave this game?", "leave", "Leaving")),
);
byId("link").hidden = true;
await refresh();
if (state?.notices.length) warn(state.notices.join(" "));
setInterval(() => hasLeft || refresh(), POLL);
