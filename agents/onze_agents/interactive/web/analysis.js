// What Python worked out for one decision: the moves, the hidden cards' odds, and every hand.

import { bar, button, byId, fill, headings, html, note, percent } from "onze/dom";

const SHOWN_MOVES = 7;
const GLYPHS = { inaccuracy: "?!", mistake: "?", blunder: "??" };

export const glyph = (mark) => GLYPHS[mark];
export const badge = (mark, text = "") =>
  mark && html("span", { class: `mark ${mark}`, title: mark }, `${glyph(mark)} ${text}`.trim());

export function drawAnalysis(game, decision) {
  drawMoves(game, decision);
  drawOdds(game, decision?.odds);
  drawHands(decision?.hands);
}

function drawMoves(game, decision, inFull = false) {
  if (!decision) return fill("moves");
  const { moves, policy, measure } = decision;
  const mover = game.players[decision.seat];
  const shown = moves.filter(
    (move, place) =>
      inFull || place < SHOWN_MOVES || move.tags.length || (move.probability ?? 0) >= 0.1,
  );
  const row = (move) =>
    html(
      "tr",
      { class: move.tags.includes("played") && "played" },
      html(
        "th",
        { scope: "row" },
        move.words,
        move.tags.map((tag) => [" ", html("span", { class: "tag" }, tag)]),
      ),
      measure && html("td", {}, move.value, move.interval && html("small", {}, move.interval)),
      policy && html("td", { class: "share" }, bar(move.probability), percent(move.probability)),
    );
  const label = inFull ? "Show fewer moves" : `Show all ${moves.length} moves`;
  fill(
    "moves",
    html("h2", {}, decision.title, mover && ` (${mover})`),
    decision.verdict &&
      html("p", { class: "verdict" }, badge(decision.mark, decision.mark), " ", decision.verdict),
    html(
      "table",
      {},
      headings(
        ["Move", measure, policy && `${policy} would play it`].map(
          (name) => name && html("th", { scope: "col" }, name),
        ),
      ),
      shown.map(row),
    ),
    (inFull || shown.length < moves.length) &&
      button(label, () => drawMoves(game, decision, !inFull), {
        class: "plain",
        "data-key": "all",
      }),
    decision.notes.map(note),
  );
}

function drawOdds(game, odds) {
  if (!odds) return fill("odds");
  const values = Object.keys(game.cards);
  const cell = (share) =>
    html("td", { style: `--share:${share ?? 0}` }, share ? percent(share).slice(0, -1) : "·");
  fill(
    "odds",
    html("h2", {}, "What the others hold, in percent"),
    html(
      "table",
      {},
      headings(["Card", ...values].map((value) => html("th", { scope: "col" }, value))),
      odds.seats.map(({ name, shares }) =>
        html(
          "tr",
          {},
          html("th", { scope: "row" }, name),
          values.map((value) => cell(shares[value])),
        ),
      ),
    ),
    note(odds.note),
  );
}

function drawHands(hands, chosen = hands?.cells.find((cell) => cell.is_held)) {
  if (!hands) return fill("hands");
  const sorted = (values) => [...new Set(values)].sort((a, b) => a - b);
  const columns = sorted(hands.cells.map((cell) => cell.cards.at(-1)));
  const rows = sorted(hands.cells.map((cell) => cell.cards.at(-2) ?? 0));
  const placeOf = ({ cards }) => [rows.indexOf(cards.at(-2) ?? 0), columns.indexOf(cards.at(-1))];
  const area = (row, column) => `grid-area:${row + 2}/${column + 2}`;

  function onkeydown(event) {
    const way = { ArrowUp: [0, -1], ArrowDown: [0, 1], ArrowLeft: [1, -1], ArrowRight: [1, 1] };
    if (!way[event.key]) return;
    event.preventDefault();
    const [axis, step] = way[event.key];
    const line = hands.cells.filter(
      (cell) => placeOf(cell)[1 - axis] === placeOf(chosen)[1 - axis],
    );
    drawHands(hands, line[line.indexOf(chosen) + step] ?? chosen);
    byId("hands").querySelector('[aria-pressed="true"]').focus();
  }

  const square = (cell) =>
    button(
      [
        cell.mix.map((share, kind) => html("i", { class: `kind-${kind}`, style: `flex:${share}` })),
        html("b", {}, cell.label),
      ],
      () => drawHands(hands, cell),
      {
        class: cell.is_held && "held",
        style: area(...placeOf(cell)),
        tabindex: cell === chosen ? 0 : -1,
        "aria-pressed": String(cell === chosen),
        "aria-label": `Holding ${cell.cards.join(" and ")}`,
        "data-key": cell.cards.join("-"),
      },
    );
  fill(
    "hands",
    html("h2", {}, hands.title),
    html(
      "div",
      { class: "grid", style: `--columns:${columns.length}`, onkeydown },
      columns.map((value, column) => html("span", { style: area(-1, column) }, value)),
      rows.map((value, row) => html("span", { style: area(row, -1) }, value || "")),
      hands.cells.map(square),
    ),
    html(
      "ul",
      { class: "legend" },
      hands.kinds.map((words, kind) => html("li", {}, html("i", { class: `kind-${kind}` }), words)),
      html("li", {}, html("i", { class: "held" }), "the real hand"),
    ),
    html(
      "div",
      { class: "chosen", "aria-live": "polite" },
      html("b", {}, `Holding ${chosen.cards.join(" and ")}, on average`),
      chosen.moves.map(([action, share]) =>
        html("p", {}, html("span", {}, percent(share)), hands.words[action] ?? "other moves"),
      ),
    ),
    note(hands.note),
  );
}

export function drawSummary(summaries, goTo) {
  const move = ({ step, mark, words, loss }) => {
    const open = () => {
      goTo(step);
      byId("moves").querySelector(".verdict").scrollIntoView({ block: "nearest" });
    };
    const link = button(words, open, { class: "plain", "data-key": step });
    return html("li", {}, link, ` ${loss} `, badge(mark, mark));
  };
  fill(
    "summary",
    summaries.map(({ title, worst, rows }) => [
      html("h2", {}, title),
      html("ol", { "aria-label": "The worst moves" }, worst.map(move)),
      html(
        "dl",
        {},
        Object.entries(rows).map(([name, text]) => [html("dt", {}, name), html("dd", {}, text)]),
      ),
    ]),
  );
}
