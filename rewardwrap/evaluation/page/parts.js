"use strict";
// What the page's sections share. Text only ever enters the page as text nodes.

const results = JSON.parse(document.querySelector("script.results").textContent);
const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat(2)) element.append(child);
  return element;
}

const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const hint = (text) => html("span", { class: "hint" }, text);
const number = (value, digits = 3) =>
  value === null ? "–" : String(Number(value.toPrecision(digits)));
const ofTask = (table, task) => (Object.hasOwn(table, task) ? table[task] : null);

function videoAddress(base64) {
  const bytes = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
  return URL.createObjectURL(new Blob([bytes], { type: "video/mp4" }));
}

/** Maps the range of `values` onto `from`..`to`. Equal values land in the middle. */
function scale(values, from, to) {
  const low = values.reduce((a, b) => Math.min(a, b));
  const high = values.reduce((a, b) => Math.max(a, b));
  const at = (value) => from + (to - from) * (high > low ? (value - low) / (high - low) : 0.5);
  return Object.assign(at, { low, high });
}
