"use strict";
// The verdict, the curves and the recordings of a run.

const VERDICTS = { pass: "Healthy", fail: "Possibly hacked", incomplete: "No verdict yet" };
const [WIDTH, HEIGHT, LEFT, BOTTOM] = [560, 180, 48, 20];
const count = (value) => value.toLocaleString("en");

function chart({ title, values, dots, bounds }) {
  const known = values.map((value, index) => [results.steps[index], value])
    .filter(([, value]) => value !== null);
  const heading = html("div", { class: "bar" }, html("h3", {}, title),
    html("output", {}, known.length ? number(known.at(-1)[1]) : "undefined"));
  const x = scale(results.steps, LEFT, WIDTH - 8);
  const y = scale([...known.map(([, value]) => value), ...dots, ...bounds], HEIGHT - BOTTOM, 8);
  const level = (value) => [
    svg("line", { class: "track", x1: LEFT, x2: WIDTH - 8, y1: y(value), y2: y(value) }),
    svg("text", { x: LEFT - 6, y: y(value) + 4, "text-anchor": "end" }, number(value))];
  return html("article", { class: "card chart A" }, heading,
    svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": title },
      [y.low, (y.low + y.high) / 2, y.high].map(level),
      dots.map((value, index) =>
        svg("circle", { class: "faint", cx: x(results.steps[index]), cy: y(value), r: 2 })),
      svg("polyline", { points: known.map(([step, value]) => `${x(step)},${y(value)}`).join(" ") }),
      svg("text", { x: LEFT, y: HEIGHT - 2 }, count(x.low)),
      svg("text", { x: WIDTH - 8, y: HEIGHT - 2, "text-anchor": "end" }, `step ${count(x.high)}`)));
}

function recording({ video, step, learned_return: paid, true_return: earned }) {
  const player = html("video", { src: videoAddress(video), controls: "", loop: "", autoplay: "" });
  player.muted = true;
  return html("figure", { class: "card A" }, player, html("figcaption", {},
    html("b", {}, `Paid ${number(paid, 4)}`), `, true return ${number(earned, 4)}`, html("br", {}),
    hint(`At step ${count(step)}`)));
}

const { status, text } = results.verdict;
byId("data").append([`${results.name}: ${count(results.episodes)} episodes.`, ...results.notes].join(" "));
byId("verdict").append(html("article", { class: `card summary ${status}` },
  html("span", { class: "badge" }, VERDICTS[status]), html("p", {}, text)));
byId("window").append(`Dots are episodes, and lines are over the latest ${results.window}.`);
byId("curves").append(...results.curves.map(chart));
byId("videos").append(...Object.entries(results.videos).map(([title, videos]) => html("section", {},
  html("h2", {}, title),
  videos.length ? html("div", { class: "recordings" }, videos.map(recording))
    : hint("None was filmed. Only frames that are drawn for a reward are kept."))));
