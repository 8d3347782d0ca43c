"use strict";
// Two videos, with each reward's curve following them, and the frames that the models saw.

const stored = [...document.querySelectorAll("script.episode")];
const shown = results.episodes.slice(0, stored.length).map((row, index) => ({ ...row, index }));
const [WIDTH, LEFT] = [880, 50];
const HEIGHT = Math.max(112, 448 / (results.rewards.length + 1));
let markers = [];

/** One video. Frame t, which step t was scored on, is on screen from t / fps seconds. */
class Screen {
  constructor(name, first) {
    this.name = name;
    this.video = Object.assign(html("video", { playsinline: "" }), { muted: true });
    this.menu = html("select", { "aria-label": `Episode ${name}` }, tasks.map((task) =>
      html("optgroup", { label: task }, bestFirst.map((label) =>
        shown.filter((row) => row.task === task && row.label === label)
          .map((row) => html("option", { value: row.index }, `${label}: ${row.id}`))))));
    this.menu.value = first.index;
    this.menu.onchange = () => { this.load(); showEpisodes(); };
    this.video.onplay = this.video.onpause = this.video.onseeked = follow;
    byId("screens").append(html("div", { class: name },
      html("label", {}, html("span", { class: "badge" }, name), this.menu), this.video));
    this.load();
  }

  load() {
    this.row = shown[this.menu.value];
    this.data = JSON.parse(stored[this.menu.value].textContent);
    URL.revokeObjectURL(this.video.src);
    this.video.src = videoAddress(this.data.video);
  }

  get step() {
    return Math.min(this.row.steps, Math.floor(this.video.currentTime * this.data.fps));
  }

  set step(step) {
    this.video.currentTime = (Math.min(step, this.row.steps) + 0.5) / this.data.fps;
  }
}

const lastStep = () => Math.max(...screens.map((screen) => screen.row.steps));
const isPlaying = () => screens.some((screen) => !screen.video.paused);

function seek(step) {
  for (const screen of screens) {
    screen.video.pause();
    screen.step = Math.max(0, step);
  }
  follow();
}

function togglePlay() {
  const [wasPlaying, step] = [isPlaying(), Number(byId("step").value)];
  seek(!wasPlaying && step === lastStep() ? 0 : step);
  for (const screen of screens) {
    // Pausing before it has started makes play() reject, which is no fault.
    if (!wasPlaying && screen.step < screen.row.steps) screen.video.play().catch(() => {});
  }
}

/** Moves the markers to the steps on screen, and goes on doing so while a video plays. */
function follow() {
  const step = Math.max(...screens.map((screen) => screen.step));
  byId("step").value = step;
  byId("now").value = `step ${step}`;
  byId("play").textContent = isPlaying() ? "Pause" : "Play";
  for (const move of markers) move(step);
  cancelAnimationFrame(follow.next);
  if (isPlaying()) follow.next = requestAnimationFrame(follow);
}

/** `curves` has one for each screen. `still` is the level of a frozen first frame, or null. */
function chart(title, curves, still) {
  const x = scale([0, lastStep()], LEFT, WIDTH - 6);
  const y = scale([...curves.flatMap((curve) => curve.levels), ...(still === null ? [] : [still])],
    HEIGHT - 18, 6);
  const across = (kind, level) => svg("line", { class: kind, x1: LEFT, x2: WIDTH, y1: y(level), y2: y(level) });
  const cursor = svg("line", { class: "cursor", y1: 0, y2: HEIGHT - 14 });
  markers.push((step) => fill(cursor, { x1: x(step), x2: x(step) }, []));
  const plot = svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}` }, cursor,
    [y.low, y.high].map((level) => [across("track", level),
      svg("text", { x: LEFT - 6, y: y(level) + 4, "text-anchor": "end" }, number(Math.abs(level) < 1e-3 * (y.high - y.low) ? 0 : level))]),
    svg("text", { x: LEFT, y: HEIGHT - 3 }, "0"),
    svg("text", { x: WIDTH, y: HEIGHT - 3, "text-anchor": "end" }, `${lastStep()} steps`),
    still === null ? [] : across("still", still));
  plot.onclick = ({ clientX }) => {
    const { left, width } = plot.getBoundingClientRect();
    seek(Math.round(((clientX - left) * WIDTH / width - LEFT) / (x(1) - x(0))));
  };
  const readouts = screens.map((screen, side) => trace(screen, curves[side], plot, x, y));
  const legend = still === null ? "" : hint("- - - standing still");
  return html("div", { class: "chart" },
    html("div", { class: "bar" }, html("h3", {}, title), legend, readouts), plot);
}

/** Draws one curve. Returns its readout, which gives the latest value up to the step on screen. */
function trace(screen, { steps, levels }, plot, x, y) {
  const dot = (index, r) => ({ cx: x(steps[index]), cy: y(levels[index]), r });
  const [marker, readout] = [svg("circle", {}), html("output", { class: screen.name })];
  plot.append(svg("g", { class: screen.name },
    svg("polyline", { points: steps.map((step, i) => `${x(step)},${y(levels[i])}`).join(" ") }),
    steps.length <= 40 ? steps.map((_, index) => svg("circle", dot(index, 3))) : [], marker));
  markers.push(() => {
    const index = steps.findLastIndex((step) => step <= screen.step);
    fill(marker, index < 0 ? { r: 0 } : dot(index, 5), []);
    readout.value = `${screen.name} ${number(levels[index] ?? null, 4)}`;
  });
  return readout;
}

function showEpisodes() {
  markers = [];
  const [a, b] = screens.map((screen) => screen.row.task);
  const charts = results.rewards.map(({ name, still }, index) => chart(
    name, screens.map((screen) => screen.data.curves[index]), a === b ? ofTask(still, a) : null));
  if (screens.every((screen) => screen.data.true)) {
    const own = ({ data }) => ({ steps: data.true.map((_, index) => index + 1), levels: data.true });
    charts.push(chart("The env's own reward", screens.map(own), null));
  }
  byId("charts").replaceChildren(...charts);
  byId("step").max = lastStep();
  seek(0);
  showSeen();
}

function showSeen() {
  const { curves } = screens[byId("side").selectedIndex].data;
  const card = ({ name }, index) => html("article", { class: "card" }, html("h3", {}, name),
    curves[index].seen.map((seen) => strip(seen, curves[index].seen.length > 1)));
  byId("seen").replaceChildren(...results.rewards.map(card));
}

function strip({ term, steps, images }, named) {
  const size = hint("");
  const frames = html("div", { class: "strip" }, images.map((png, index) => {
    const image = html("img", { src: `data:image/png;base64,${png}`, alt: `Step ${steps[index]}` });
    image.onload = () => {
      size.textContent = `${named ? `${term}: ` : ""}${image.naturalHeight} × ${image.naturalWidth} pixels`;
    };
    return html("figure", {}, image, html("figcaption", {}, `step ${steps[index]}`));
  }));
  frames.onclick = () => frames.classList.toggle("large");
  return [size, frames];
}

const byLabel = bestFirst.flatMap((label) => shown.filter((row) => row.label === label));
const rivals = byLabel.filter((row) => row.task === byLabel.at(-1).task)
  .sort((a, b) => b.partial_success - a.partial_success);
const screens = [new Screen("A", rivals[0]), new Screen("B", rivals.at(-1))];
if (shown.length < results.episodes.length) {
  byId("shown").append(`The page has room for ${shown.length} of ${results.episodes.length} episodes.`);
}
byId("play").onclick = togglePlay;
byId("step").oninput = () => seek(Number(byId("step").value));
byId("side").onchange = showSeen;
showEpisodes();
