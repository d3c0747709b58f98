// The live table. The server holds the game, so a reload or a second tab shows the same one.

import { button, byId, fill, html, note } from "onze/dom";
import { card } from "onze/table";
import { goTo, helpButton, keys, show, shown } from "onze/viewer";

const PACE = matchMedia("(prefers-reduced-motion)").matches ? 600 : 1100; // ms for each move
const POLL = 1000;
const BASE = location.pathname.replace(/\/?$/, "/"); // the address may lack its last slash
const OFFLINE = "Onze does not answer. Is the command still running?";
const LOST = "That request got no answer from Onze. If the game has not moved on, try again.";

let state = null;
let stateText = "";
let reached = 0; // the latest step that the person has seen
let chosen = []; // the parts of a move that have been picked so far
let busy = null; // what the page is waiting for, in words
let queued = []; // a command from the menu, which waits for the running one
let failure = ""; // of the last command; it stays until the person acts again
let finished = 0; // commands; a state that was asked for before the latest ended may be outdated
let timer = null;
let isPaused = false;
let hasLeft = false;

const isAtTheEnd = () => shown.step === shown.game.steps.length - 1;

// Gives Onze's own answer or refusal, and null for a lost request or for a proxy's page.
async function ask(name, options) {
  try {
    const response = await fetch(BASE + name, options);
    const isOwn = /^(application\/json|text\/plain)/.test(response.headers.get("Content-Type"));
    return isOwn ? { status: response.status, text: await response.text() } : null;
  } catch {
    return null;
  }
}

function receive(text) {
  if (text === stateText) return;
  const before = state;
  [stateText, state] = [text, JSON.parse(text)];
  const { game } = state;
  if (state.position !== before?.position) chosen = [];
  fill("title", game.title);
  fill("notices", state.notices.join(" "));
  fill("welcome", game.is_live && [html("h2", {}, "How to play"), game.rules]);
  document.body.className = game.is_live ? "at-table" : "in-review";
  shown.seat = game.you;
  if (state.id === before?.id && game.is_live === before.game.is_live) {
    const wasOwnTurn = before.choices && isAtTheEnd();
    show(game, wasOwnTurn ? shown.step + 1 : shown.step);
  } else {
    const isReloaded = game.is_live && history.state?.id === state.id;
    [reached, isPaused] = [-1, false];
    show(game, isReloaded ? history.state.reached : game.first_step, null);
    scrollTo(0, 0);
  }
}

async function refresh() {
  const asked = finished;
  const answer = await ask("state");
  if (hasLeft) return;
  const isGood = answer?.status === 200;
  warn(isGood ? failure : (answer?.text ?? OFFLINE));
  if (isGood && asked === finished && !busy) receive(answer.text);
}

// A screen reader would read the same words out again.
const warn = (text) => text === byId("alert").textContent || fill("alert", text);

function setFailure(text) {
  failure = text;
  warn(text);
}

async function send(command, waiting, more = {}) {
  if (busy) return;
  busy = waiting;
  const isAutomatic = command === "advance";
  if (!isAutomatic) setFailure("");
  drawTurn();
  const answer = await ask(command, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ position: state.position, ...more }),
  });
  const isDoneElsewhere = isAutomatic && answer?.status === 409; // by another tab
  if (answer?.status === 200) {
    hasLeft = command === "leave";
    receive(answer.text);
  } else if (!isDoneElsewhere) {
    setFailure(answer?.text ?? LOST);
    isPaused ||= isAutomatic;
  }
  [busy, finished] = [null, finished + 1];
  if (queued.length && !hasLeft) return send(...queued.splice(0));
  if (answer?.status !== 200) await refresh();
  goOn();
}

// Shows the other seats' moves at one pace, and stops at the end of each round.
function goOn() {
  clearTimeout(timer);
  const waits = isPaused || shown.step < reached || busy || hasLeft || !state.game.is_live;
  if (!waits && !shown.game.steps[shown.step].ends_round) {
    if (!isAtTheEnd()) timer = setTimeout(keys.ArrowRight, PACE);
    else if (state.waiting) send("advance", state.waiting);
  }
  drawTurn();
}

function togglePause() {
  isPaused = !isPaused;
  if (!isPaused) setFailure("");
  goOn();
}

function pick(choice) {
  if (choice.choices) {
    chosen.push(choice);
    drawTurn();
    byId("turn").scrollIntoView({ block: "nearest" });
  } else {
    send("move", "Playing your move", { action: choice.action });
  }
}

async function hint() {
  await send("hint", "Working out the odds");
  byId("moves").scrollIntoView({ block: "nearest" });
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
          choice.warning && html("small", { class: "caution" }, choice.warning),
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
      !shown.game.steps[shown.step].decision && button("Hint", hint),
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
  if (shown.step < reached) {
    const resume = action("Back to the game", () => goTo(reached));
    return [html("h2", {}, "This is an earlier move."), resume];
  }
  if (!isAtTheEnd() && step.ends_round) {
    return [html("h2", {}, state.round_results[shown.step]), action("Next round", keys.ArrowRight)];
  }
  if (isPaused && (!isAtTheEnd() || state.waiting)) {
    return [html("h2", {}, "The game waits for you."), action("Go on", togglePause)];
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
  fill("pause", state.game.is_live && !hasLeft && (isPaused ? "Go on" : "Pause"));
  // Tab then reaches the first choice. With the focus on a choice, Space would play it.
  if (hadFocus && !panel.contains(document.activeElement)) panel.focus({ preventScroll: true });
}

document.addEventListener("stepped", () => {
  if (shown.step > reached) {
    reached = shown.step;
    history.replaceState({ id: state.id, reached }, ""); // for a reload
  }
  goOn();
});
keys.p = togglePause;
byId("pause").addEventListener("click", togglePause);
// The cards in the person's own hand can be clicked too.
byId("table").addEventListener("click", (event) => {
  const value = event.target.closest(".choosing > .seat .hand .card")?.dataset.value;
  const choice = state.choices?.choices.find((each) => String(each.card) === value);
  if (!choice || event.detail > 1) return;
  chosen = [];
  pick(choice);
});
function fromMenu(question, command, waiting) {
  if (!state || hasLeft || !(state.farewell || confirm(question))) return;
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
setInterval(() => hasLeft || refresh(), POLL);
