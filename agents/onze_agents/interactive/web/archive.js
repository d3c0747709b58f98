// The page of a file: its list of games, and the link to each move.

import { button, byId, fill, headings, html, reveal } from "onze/dom";
import { helpButton, keys, show, shown } from "onze/viewer";

const ADDRESS_DELAY = 150; // ms, since browsers refuse a hundred changes in quick succession

const read = (id) => JSON.parse(byId(id).textContent);
const { games, players, ...index } = read("index");
const isEmbedded = parent !== window; // as in a notebook, where it has no address of its own
const hasList = games.length > 1 && players.length > 0;
const list = { player: players[0], column: "number", direction: 1, open: 0 };

const rowOf = (place) => games[place].by_player.find(({ name }) => name === list.player);
const inList = (selector) => byId("games").querySelector(selector);

// Each game is read only when it is opened, so that a long file opens at once.
function open(place, link = null, view = shown.view) {
  const game = read(`game-${place}`);
  const step = game.steps.findIndex((each) => each.link === link);
  list.open = place;
  fill("title", game.title);
  document.title = `Onze: ${game.title}`;
  if (hasList) {
    const { name, seat } = rowOf(place) ?? games[place].by_player[0];
    [list.player, shown.seat] = [name, seat];
    drawList(inList(".scroll")?.scrollTop);
    reveal(inList(".scroll"), inList("[aria-current]"));
  }
  show(game, step < 0 ? game.first_step : step, view);
}

function follow(address) {
  const asked = new URLSearchParams(address.replace("#", ""));
  const place = games.findIndex((game) => String(game.number) === asked.get("game"));
  const kind = ["move", "after"].find((name) => asked.has(name));
  const link = kind && `${kind}=${asked.get(kind)}`;
  open(Math.max(place, 0), link, asked.get("view") ?? index.view);
  const missing = [
    asked.has("game") && place < 0 && `game ${asked.get("game")}`,
    link && shown.game.steps[shown.step].link !== link && `move ${asked.get(kind)} in this game`,
    asked.has("view") && shown.view !== asked.get("view") && `view ${asked.get("view")}`,
  ].find(Boolean);
  const instead = `game ${games[list.open].number}, ${shown.game.steps[shown.step].heading}`;
  if (missing) fill("alert", `This page has no ${missing}, so it shows ${instead.toLowerCase()}.`);
}

function inOrder() {
  const rows = games.map(({ number }, place) => ({
    place,
    number,
    result: 0,
    loss: 0,
    ...rowOf(place),
  }));
  const own = rows.filter((row) => row.name);
  return own.sort((a, b) => list.direction * (a[list.column] - b[list.column]));
}

function heading(column, label, firstDirection) {
  const isSorted = list.column === column;
  const sort = () => {
    list.direction = isSorted ? -list.direction : firstDirection;
    list.column = column;
    drawList();
  };
  return html(
    "th",
    { scope: "col", "aria-sort": isSorted && (list.direction > 0 ? "ascending" : "descending") },
    button(label, sort, { class: "plain", "data-key": column }),
  );
}

function playerButton(name, number) {
  const choose = () => {
    list.player = name;
    drawList();
    if (rowOf(list.open)) open(list.open, shown.game.steps[shown.step].link);
    else open(inOrder()[0].place);
  };
  const attributes = { "aria-pressed": String(name === list.player), "data-key": `for-${number}` };
  return button(name, choose, attributes);
}

function row({ place, number, result_text, loss_text }) {
  const isOpen = place === list.open;
  const attributes = {
    type: "button",
    class: "plain",
    "data-key": place,
    tabindex: isOpen ? 0 : -1,
  };
  return html(
    "tr",
    { "aria-current": isOpen, onclick: () => open(place) },
    html("th", { scope: "row" }, html("button", attributes, number)),
    html("td", {}, result_text),
    index.has_losses && html("td", {}, loss_text),
  );
}

function drawList(scrolled = 0) {
  const playersScrolled = inList(".players")?.scrollTop ?? 0;
  fill(
    "games",
    html("h2", {}, `${games.length} ${index.are_leaks ? "leaks" : "games"}`),
    html("div", { class: "players" }, "For", players.map(playerButton)),
    html(
      "div",
      { class: "scroll", onkeydown: moveInList },
      html(
        "table",
        {},
        headings(
          heading("number", "Game", 1),
          index.are_leaks ? html("th", {}, "Decision") : heading("result", "Result", 1),
          index.has_losses && heading("loss", "Thrown away", -1),
        ),
        inOrder().map(row),
      ),
    ),
  );
  inList(".players").scrollTop = playersScrolled;
  inList(".scroll").scrollTop = scrolled;
}

function openNeighbour(step) {
  const order = inOrder().map((each) => each.place);
  const place = order[order.indexOf(list.open) + step];
  if (place !== undefined) open(place);
}

function moveInList(event) {
  const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (!step) return;
  event.preventDefault();
  openNeighbour(step);
  inList("[aria-current] button").focus({ preventScroll: true });
}

let addressTimer = null;
document.addEventListener("stepped", () => {
  const { game, step, view } = shown;
  const address = `#game=${games[list.open].number}&${game.steps[step].link}&view=${view}`;
  byId("link").href = address;
  fill("alert");
  clearTimeout(addressTimer);
  if (!isEmbedded) {
    addressTimer = setTimeout(() => history.replaceState(null, "", address), ADDRESS_DELAY);
  }
});
byId("link").hidden = isEmbedded;
byId("link").addEventListener("click", async (event) => {
  await navigator.clipboard?.writeText(event.target.href);
  if (navigator.clipboard) byId("link").textContent = "Link copied";
  setTimeout(() => byId("link").replaceChildren("Link to this move"), 1500);
});
addEventListener("hashchange", () => follow(location.hash));

// The report holds this page in a frame. Browser extensions post messages too.
addEventListener("message", ({ source, data }) => {
  if (source !== parent || typeof data?.onzeLink !== "string") return;
  follow(data.onzeLink);
  scrollTo(0, 0);
});
if (isEmbedded) keys.Escape = () => parent.postMessage("onze-close", "*");
keys.n = () => openNeighbour(1);
keys.p = () => openNeighbour(-1);
fill("menu", helpButton());
follow(location.hash);
