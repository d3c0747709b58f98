// Draws a scene: the description of the table that Onze's text and pictures are made from too.

import { fill, html } from "onze/dom";

export function card(game, value) {
  const face = game.cards[value];
  if (!face) return html("span", { class: "card back", role: "img", "aria-label": "hidden card" });
  return html(
    "span",
    {
      class: "card",
      "data-value": value,
      role: "img",
      "aria-label": face.words,
      title: `${face.words}: ${face.rule}`,
    },
    html("b", {}, value),
    html("i", { class: `flag ${face.label.toLowerCase()}` }),
    html("small", {}, face.label),
  );
}

function knownCard(game, value) {
  const title = `face down, but known to be ${game.cards[value].words}`;
  const attributes = { class: "card back known", role: "img", "aria-label": title, title };
  return html("span", attributes, html("b", {}, value));
}

function cards(game, kind, caption, values, known = null) {
  const shown = values.map((value) => card(game, value));
  if (known) shown[0] = knownCard(game, known);
  return html(
    "figure",
    { class: kind },
    html("figcaption", {}, caption),
    html("div", {}, shown.length ? shown : html("span", { class: "card empty" })),
  );
}

function seat(game, scene, number) {
  const { name, score, hand, known, pile, status } = scene.seats[number];
  const classes = status.map((word) => word.replace(" ", "-"));
  return html(
    "div",
    { class: `seat ${classes.join(" ")}` },
    html(
      "div",
      { class: "who" },
      html("b", {}, name),
      game.players[number] && html("span", { class: "player" }, game.players[number]),
      html(
        "span",
        { class: "statuses" },
        status.map((word, place) => html("span", { class: `status ${classes[place]}` }, word)),
      ),
      scene.target_score &&
        html("span", { class: "score" }, html("b", {}, score), ` of ${scene.target_score}`),
    ),
    cards(game, "hand", "Hand", hand, known),
    cards(game, "pile", "Pile", pile),
  );
}

// The seat `near` sits at the bottom, and the others follow it from left to right.
export function tableParts(game, scene, near) {
  const players = scene.seats.length;
  const others = scene.seats.slice(1).map((_, place) => (near + place + 1) % players);
  return [
    html(
      "div",
      { class: `others of-${others.length}` },
      others.map((number) => seat(game, scene, number)),
    ),
    html(
      "div",
      { class: "middle" },
      html("p", {}, html("b", {}, scene.title), html("span", {}, scene.viewpoint)),
      cards(game, "aside", "Set aside", scene.aside),
      cards(game, "deck", `Deck: ${scene.deck_size}`, scene.deck_size ? [null] : []),
      scene.deck.length > 0 &&
        html("p", { class: "rest" }, html("span", {}, "In no order"), scene.deck.join(", ")),
    ),
    seat(game, scene, near),
  ];
}

export function drawRules(game) {
  fill(
    "rules",
    html("p", {}, game.rules),
    html(
      "ul",
      {},
      Object.entries(game.cards).map(([value, face]) =>
        html("li", {}, card(game, value), html("span", {}, face.rule)),
      ),
    ),
  );
}
