// The page of a file: its list of games, and the link to each move.

import { button, byId, fill, html, reveal } from "onze/dom";
import { helpButton, keys, show, shown } from "onze/viewer";

const read = (id) => JSON.parse(byId(id).textContent);
const { games, players, loss_heading: lossHeading, view: firstView } = read("index");
const isEmbedded = location.protocol === "about:"; // as in a notebook, where it has no address
const list = { player: players[0], column: "number", direction: 1, open: 0 };

// Each game is read only when it is opened, so that a long file opens at once.
function open(index, link = null, view = shown.view) {
  list.open = index;
  const game = read(`game-${index}`);
  const step = game.steps.findIndex((each) => each.link === link);
  fill("title", game.title);
  document.title = `Onze: ${game.title}`;
  drawList();
  reveal(byId("games").querySelector(".scroll"), byId("games").querySelector("[aria-current]"));
  show(game, step < 0 ? game.first_step : step, view);
}

function follow(address) {
  const asked = new URLSearchParams(address.replace("#", ""));
  const index = games.findIndex((game) => String(game.number) === asked.get("game"));
  const kind = ["move", "after"].find((name) => asked.has(name));
  open(Math.max(index, 0), `${kind}=${asked.get(kind)}`, asked.get("view") ?? firstView);
}

function inOrder() {
  const rows = games.map((game, index) => ({
    index,
    number: game.number,
    ...game.by_player.find(({ name }) => name === list.player),
  }));
  const own = rows.filter((row) => row.name);
  return own.sort((a, b) => list.direction * (a[list.column] - b[list.column]));
}

function drawList() {
  if (games.length < 2 || !players.length) return;
  const heading = (column, label, firstDirection) => {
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
  };
  const row = ({ index, number, result_text, loss_text }) =>
    html(
      "tr",
      { "aria-current": index === list.open, onclick: () => open(index) },
      html(
        "th",
        { scope: "row" },
        html(
          "button",
          {
            type: "button",
            class: "plain",
            "data-key": index,
            tabindex: index === list.open ? 0 : -1,
          },
          number,
        ),
      ),
      html("td", {}, result_text),
      lossHeading && html("td", {}, loss_text),
    );
  const onchange = (event) => {
    list.player = event.target.value;
    drawList();
  };
  const scrolled = byId("games").querySelector(".scroll")?.scrollTop ?? 0;
  fill(
    "games",
    html("h2", {}, `${games.length} games`),
    html(
      "label",
      {},
      "For ",
      html(
        "select",
        { onchange, "data-key": "player" },
        players.map((name) =>
          html("option", { value: name, selected: name === list.player }, name),
        ),
      ),
    ),
    html(
      "div",
      { class: "scroll" },
      html(
        "table",
        {},
        html(
          "tr",
          {},
          heading("number", "Game", 1),
          heading("result", "Result", 1),
          lossHeading && heading("loss", lossHeading, -1),
        ),
        inOrder().map(row),
      ),
    ),
  );
  byId("games").querySelector(".scroll").scrollTop = scrolled;
}

function openNeighbour(step) {
  const order = inOrder().map((row) => row.index);
  const index = order[order.indexOf(list.open) + step];
  if (index !== undefined) open(index);
}

if (isEmbedded) keys.Escape = () => parent.postMessage("close", "*");
keys.n = () => openNeighbour(1);
keys.p = () => openNeighbour(-1);
document.addEventListener("stepped", () => {
  const { game, step, view } = shown;
  const address = `#game=${games[list.open].number}&${game.steps[step].link}&view=${view}`;
  byId("link").href = address;
  if (!isEmbedded) history.replaceState(null, "", address);
});
byId("link").hidden = isEmbedded;
byId("link").addEventListener("click", async (event) => {
  await navigator.clipboard?.writeText(event.target.href);
  if (navigator.clipboard) byId("link").textContent = "Link copied";
  setTimeout(() => byId("link").replaceChildren("Link to this move"), 1500);
});
addEventListener("hashchange", () => follow(location.hash));
addEventListener("message", (event) => event.source === parent && follow(String(event.data)));
fill("menu", helpButton());
follow(location.hash);
