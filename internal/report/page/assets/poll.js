// @ts-check
import { byId, show } from "./dom.js";
import { clock } from "./format.js";

const timeoutMs = 15_000;

/** What is wrong with each route that has a fault. @type {Map<string, string>} */
const faults = new Map();

function showFaults() {
  document.body.classList.toggle("stale", faults.size > 0);
  const [first] = faults.values();
  show(byId("offline"), ...(first ? [first] : []));
}

/** @returns {Promise<void>} */
async function visible() {
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

/** @param {string} route */
async function read(route) {
  // fetch refuses a URL with a password in it, as the page's own may have.
  const url = new URL(route, location.origin + location.pathname);
  const response = await fetch(url, { cache: "no-store", signal: AbortSignal.timeout(timeoutMs) });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return response.json();
}

/**
 * Reads a route for ever, one request at a time, while the tab can be seen.
 * @template Body
 * @param {string} route
 * @param {number} periodMs
 * @param {(body: Body) => void} render
 * @param {() => Record<string, string>} [parameters]
 * @returns {() => void} to be called when the parameters have changed
 */
export function poll(route, periodMs, render, parameters = () => ({})) {
  const wanted = () => `${route}?${new URLSearchParams(parameters())}`;
  let known = "";
  let wake = () => {};
  (async () => {
    for (;;) {
      await visible();
      const asked = wanted();
      try {
        const body = await read(asked);
        if (asked !== wanted()) continue;
        render(body);
        known = ` What is shown is from ${clock(new Date())}.`;
        faults.delete(route);
      } catch (error) {
        faults.set(route, `The daemon cannot be reached (${error instanceof Error ? error.message : error}).${known} Trying again.`);
      }
      showFaults();
      await new Promise((resolve) => {
        wake = () => resolve(null);
        setTimeout(wake, periodMs);
      });
    }
  })();
  return () => wake();
}
