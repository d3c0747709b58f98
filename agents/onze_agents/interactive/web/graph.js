// Each seat's prospects at its own decisions, with a drop wherever a move threw some away.

import { glyph } from "onze/analysis";
import { byId, fill, html, note, svg } from "onze/dom";

const [HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [150, 44, 14, 20, 22];

export function drawGraph(game, isInView, present, goTo) {
  const lines = game.graph?.lines.filter((line) => isInView(line.seat)) ?? [];
  if (!lines.some((line) => line.points.length)) return fill("graph");
  const { title, ticks } = game.graph;
  byId("graph").hidden = false;
  const width = Math.max(byId("graph").clientWidth - 30, 200);
  const gap = (width - LEFT - RIGHT) / Math.max(game.steps.length - 1, 1);
  const [lowest, highest] = [ticks[0][0], ticks.at(-1)[0]];
  const x = (step) => LEFT + gap * step;
  const y = (value) => TOP + ((highest - value) / (highest - lowest)) * (HEIGHT - TOP - BOTTOM);
  const upright = (step, kind) =>
    svg("path", { class: kind, d: `M${x(step)} ${TOP}V${HEIGHT - BOTTOM}` });

  const course = ({ seat, points }) =>
    svg(
      "g",
      { class: `line seat-${seat}` },
      svg("polyline", {
        points: points
          .map((at) => `${x(at.step)},${y(at.best)} ${x(at.step)},${y(at.made)}`)
          .join(" "),
      }),
      points.map((at) => [
        at.mark && svg("path", { class: "drop", d: `M${x(at.step)} ${y(at.best)}V${y(at.made)}` }),
        at.mark &&
          svg("text", { class: "glyph", x: x(at.step), y: y(at.best) - 6 }, glyph(at.mark)),
        svg("circle", { cx: x(at.step), cy: y(at.made), r: 3.5 }, svg("title", {}, at.text)),
      ]),
    );
  const key = ({ seat, name }) =>
    html(
      "li",
      {},
      svg(
        "svg",
        { class: `line seat-${seat}`, width: 30, height: 10, "aria-hidden": true },
        svg("polyline", { points: "0,5 30,5" }),
      ),
      name,
    );
  const onclick = (event) =>
    goTo(
      Math.round((event.clientX - event.currentTarget.getBoundingClientRect().left - LEFT) / gap),
    );

  fill(
    "graph",
    html("h2", {}, title),
    svg(
      "svg",
      { class: "plot", width, height: HEIGHT, role: "img", "aria-label": title, onclick },
      ticks.map(([value, text]) => [
        svg("path", { class: "rule", d: `M${LEFT} ${y(value)}H${width - RIGHT}` }),
        svg("text", { class: "tick", x: LEFT - 8, y: y(value) + 4 }, text),
      ]),
      game.steps.map((step, place) => step.ends_round && upright(place, "rule")),
      upright(present, "present"),
      game.steps.slice(0, -1).some((step) => step.ends_round) &&
        svg("text", { class: "axis", x: LEFT, y: HEIGHT - 4 }, "Upright lines end the rounds."),
      lines.map(course),
    ),
    html(
      "ul",
      { class: "legend" },
      lines.map(key),
      html("li", {}, "?! inaccuracy, ? mistake, ?? blunder"),
    ),
    note(game.graph.note),
  );
}
