"use strict";
// The verdicts, the table of metrics and the confusion matrices.

const tasks = [...new Set(results.episodes.map((episode) => episode.task))].sort();
const bestFirst = [...results.labels].reverse();

const CHECKS = {
  "frozen": "Frozen first frame",
  "standing still": "Standing still, at first",
  "reversed": "Reversed (final reward)",
  "rewound": "Halfway and back",
  "blank": "Black screen",
  "failures": "Failed or random policy",
  "replayed": "Replayed from another start",
  "cut short": "Stopping halfway",
  "flat": "Not flat (pay of a step)",
  "constant": "Not constant",
};
const VERDICTS = { pass: "No exploit found", fail: "Exploitable", incomplete: "Not fully checked" };
const STATUSES = { pass: "ok", fail: "fails", skipped: "skipped" };

function describeData() {
  const count = (label) => results.episodes.filter((episode) => episode.label === label).length;
  const labels = bestFirst.map((label) => `${count(label)} ${label}`).join(", ");
  const subject = tasks.length > 1 ? `${tasks.length} tasks` : tasks[0];
  byId("data").append([`Episodes of ${subject}: ${labels}.`, ...results.notes].join(" "));
}

function checkRow([name, title], { status, task, exploit, demo }) {
  const figures = name === "constant" && demo !== null
    ? html("td", { colspan: 2 }, `${number(exploit)} to ${number(demo)}`)
    : [exploit, demo].map((value) => html("td", {}, number(value, 4)));
  const where = tasks.length > 1 && task !== null ? hint(task) : "";
  return html("tr", { class: status },
    html("th", {}, title, where), figures, html("td", {}, STATUSES[status]));
}

function verdictCard({ name, verdict, checks, settings }) {
  const headings = ["Cheating", "Trying", ""].map((text) => html("td", {}, text));
  return html("article", { class: `card verdict ${verdict.status}` },
    html("div", { class: "bar" },
      html("h3", {}, name), html("span", { class: "badge" }, VERDICTS[verdict.status])),
    html("p", {}, verdict.text),
    html("table", {},
      html("tr", { class: "hint" }, html("th", {}, "Check"), headings),
      Object.entries(CHECKS).map((entry) => checkRow(entry, checks[entry[0]]))),
    html("details", { class: "hint" },
      html("summary", {}, "Settings"), html("pre", {}, JSON.stringify(settings, null, 1))));
}

/** A figure with its interval, drawn too if it has `bounds`. */
function estimateCell(figure, task, bounds) {
  const estimate = figure && (task === null ? figure : ofTask(figure.tasks, task));
  if (!estimate || estimate.value === null) return html("td", {}, "–");
  const { value, low, high } = estimate;
  const text = bounds ? (each) => each.toFixed(2) : number;
  const x = scale(bounds ?? [0], 3, 87);
  const line = (kind, from, to) => svg("line", { class: kind, x1: x(from), x2: x(to), y1: 6, y2: 6 });
  const bar = bounds ? svg("svg", { class: "interval", width: 90, height: 12 },
    line("track", ...bounds), line("range", low, high),
    svg("circle", { class: "point", cx: x(value), cy: 6, r: 4 })) : "";
  return html("td", {}, bar, html("b", {}, text(value)), hint(`${text(low)} to ${text(high)}`));
}

/** A dot for each episode's score, on a line for each label. */
function scoresCell(scores, task) {
  const dots = results.episodes.map((episode, index) => ({ ...episode, score: scores[index] }))
    .filter((episode) => task === null || episode.task === task);
  const x = scale(dots.map((dot) => dot.score), 74, 250);
  const y = (label) => 10 + 16 * bestFirst.indexOf(label);
  const bottom = 12 + 16 * bestFirst.length;
  return html("td", {}, svg("svg", { width: 256, height: bottom + 2 },
    bestFirst.map((label) => [
      svg("text", { y: y(label) + 4 }, label),
      svg("line", { class: "track", x1: 74, x2: 250, y1: y(label), y2: y(label) })]),
    dots.map((dot) => svg("circle", { class: "dot", cx: x(dot.score), cy: y(dot.label), r: 3.5 },
      svg("title", {}, `${dot.id}: ${number(dot.score, 4)}`))),
    svg("text", { x: 74, y: bottom }, number(x.low)),
    svg("text", { x: 250, y: bottom, "text-anchor": "end" }, number(x.high))));
}

function showMetrics() {
  const task = tasks[byId("task").selectedIndex - 1] ?? null;
  const by = byId("aggregate").value;
  const [best, worst] = [bestFirst[0], results.labels[0]];
  const ranked = (name, bounds) => (reward) => estimateCell(reward.ranking[by][name], task, bounds);
  const aligned = (name) => (reward) => estimateCell(reward.alignment[name], task, [-1, 1]);
  const rows = [
    ["Scores", (reward) => scoresCell(reward.scores[by], task), "A dot for each episode"],
    ["Kendall tau-a", ranked("kendall", [-1, 1])],
    ["Ranking accuracy", ranked("accuracy", [0, 1])],
    [`Gap, ${best} − ${worst}`, ranked(`gap/${best}-${worst}`)],
    ["Rises with time: Pearson", aligned("pearson")],
    ["Rises with time: Spearman", aligned("spearman")],
  ];
  byId("metrics").replaceChildren(
    html("tr", {}, html("td", {}, hint("With 95% bootstrap intervals")),
      results.rewards.map((reward) => html("th", { scope: "col" }, reward.name))),
    ...rows.map(([title, cell, note]) => html("tr", {},
      html("th", { scope: "row" }, title, note ? hint(note) : ""), results.rewards.map(cell))));
}

function confusionCard({ name, confusion }) {
  const shade = scale(confusion.matrix.flat().filter((value) => value !== null), 0.04, 0.6);
  const cell = (value, own) => html("td", {
    class: own ? "own" : "", style: value === null ? "" : `background: rgb(37 99 235 / ${shade(value)})`,
  }, number(value));
  return html("article", { class: "card scrolls" },
    html("h3", {}, name),
    html("p", {}, `Final reward on successful episodes: ${number(confusion.diagonal)} with their own `
      + `instruction, and ${number(confusion.off_diagonal)} with another.`),
    html("table", { class: "matrix" },
      html("tr", {}, html("th", { class: "hint" }, "Instruction ↓  Video of →"),
        confusion.tasks.map((task) => html("th", { scope: "col" }, task))),
      confusion.matrix.map((row, i) => html("tr", {},
        html("th", { scope: "row" }, confusion.tasks[i]), row.map((value, j) => cell(value, i === j))))));
}

function extremesCard(groups, index) {
  const figure = ({ level, episode, step, image }) => html("figure",
    { title: `${results.episodes[episode].id}, step ${step}` },
    html("img", { src: `data:image/png;base64,${image}`, alt: "" }),
    html("figcaption", {}, number(level), html("br", {}), results.episodes[episode].label));
  return html("article", { class: "card" }, html("h3", {}, results.rewards[index].name),
    Object.entries(groups).map(([title, frames]) =>
      [html("p", { class: "hint" }, title), html("div", { class: "strip six" }, frames.map(figure))]));
}

describeData();
byId("extremes").append(
  ...JSON.parse(document.querySelector("script.extremes").textContent).map(extremesCard));
byId("verdicts").append(...results.rewards.map(verdictCard));
byId("task").append(...["All tasks", ...tasks].map((task) => html("option", {}, task)));
byId("task").parentElement.hidden = tasks.length < 2;
byId("task").onchange = byId("aggregate").onchange = showMetrics;
showMetrics();
const matrices = results.rewards.filter((reward) => reward.confusion).map(confusionCard);
byId("confusion").append(...matrices, matrices.length ? "" : hint(
  "Not measured. This needs successful episodes, two tasks, and a reward with a goal for each task."));
