// @ts-check
// Silence must not read as health: while any part of the page is out of date, nothing is green and the title says so.
import { byId, show } from "./dom.js";

/** What is wrong with each route that has a fault. @type {Map<string, string>} */
const faults = new Map();
/** The routes that have not been read since the tab was last hidden. @type {Set<string>} */
const paused = new Set();
let title = "Loading";

/** @param {string} text the daemon's headline */
export function setTitle(text) {
  title = text;
  draw();
}

/** @param {string} route */
export function markFresh(route) {
  faults.delete(route);
  paused.delete(route);
  draw();
}

/**
 * @param {string} route
 * @param {string} why
 */
export function markStale(route, why) {
  faults.set(route, why);
  draw();
}

/** @param {string} route */
export function markPaused(route) {
  paused.add(route);
  draw();
}

function draw() {
  const [first] = faults.values();
  document.body.classList.toggle("stale", faults.size + paused.size > 0);
  document.title = `${first ? "Stale" : paused.size > 0 ? "Paused" : title} · nolinger`;
  show(byId("offline"), ...(first ? [first] : []));
}
