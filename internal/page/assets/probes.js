// @ts-check
import { answer, badge, byId, element, note, show, table } from "./dom.js";
import { clock, counted, duration, number } from "./format.js";

const pageSize = 50;
const search = /** @type {HTMLInputElement} */ (byId("search"));

/** How a probe can stand, in the order of the table. */
const tones = { failing: "critical", unknown: "warning", faltering: "warning", recovering: "warning", waiting: "info", passing: "ok", inactive: "info" };

/** @typedef {{probe: Probe, standing: keyof typeof tones, text: string}} Row */

/** @type {Row[]} */
let rows = [];
let page = 0;

search.addEventListener("input", () => turnTo(0));
byId("previous").addEventListener("click", () => turnTo(page - 1));
byId("next").addEventListener("click", () => turnTo(page + 1));
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === search || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  search.focus();
});

/**
 * A state lags the last run by a threshold, so both count.
 * @param {Probe} probe
 * @returns {Row["standing"]}
 */
function standingOf({ state, last, inactive }) {
  if (inactive) return "inactive";
  if (!last) return "waiting";
  if (last.result === "unknown") return "unknown";
  if (last.result === "failure") return state === "failure" ? "failing" : "faltering";
  return state === "success" ? "passing" : "recovering";
}

/** @param {{probes: Probe[]}} body */
export function renderProbes({ probes }) {
  const order = Object.keys(tones);
  // The daemon sorts by name, and this sort is stable.
  rows = probes.map((probe) => {
    const { name, kind, target, state, last } = probe;
    const standing = standingOf(probe);
    return { probe, standing, text: [name, kind, target, standing, state, last?.reason, last?.blame, last?.message].join(" ").toLowerCase() };
  }).sort((a, b) => order.indexOf(a.standing) - order.indexOf(b.standing));
  summarize();
  show(byId("probes-read"), `Read at ${clock(new Date())}.`);
  turnTo(page);
}

function summarize() {
  /** @param {Row["standing"]} standing */
  const count = (standing) => rows.filter((row) => row.standing === standing).length;
  const [failing, faltering, unknown, passing] = [count("failing"), count("faltering"), count("unknown"), count("passing")];
  const detail = [
    failing + faltering > 0 ? `${number(failing + faltering)} blamed on the target.` : "",
    unknown > 0 ? `${number(unknown)} unknown, blamed on the node.` : "",
    `${number(passing)} of ${number(rows.length)} passing.`,
  ].filter(Boolean).join(" ");
  if (rows.length === 0) answer("apps-answer", "unknown", "No probes", "None is configured.");
  else if (failing > 0) answer("apps-answer", "critical", `${counted(failing, "probe")} failing`, detail);
  else if (unknown > 0) answer("apps-answer", "warning", `The node hinders ${counted(unknown, "probe")}`, detail);
  else if (faltering > 0) answer("apps-answer", "warning", `${counted(faltering, "probe")} faltering`, detail);
  else answer("apps-answer", passing > 0 ? "ok" : "unknown", passing > 0 ? "None failing" : "No verdict yet", detail);
}

/** @param {number} wanted */
function turnTo(wanted) {
  const words = search.value.toLowerCase().split(/\s+/);
  const found = rows.filter(({ text }) => words.every((word) => text.includes(word)));
  const lastPage = Math.max(0, Math.ceil(found.length / pageSize) - 1);
  page = Math.max(0, Math.min(wanted, lastPage));
  // A button that is really disabled would drop the keyboard's focus.
  byId("previous").setAttribute("aria-disabled", String(page === 0));
  byId("next").setAttribute("aria-disabled", String(page === lastPage));
  const first = page * pageSize;
  const shown = found.slice(first, first + pageSize);
  show(byId("range"), shown.length > 0 ? `${number(first + 1)}–${number(first + shown.length)} of ${number(found.length)}.` : "0 found.");
  show(byId("probe-list"), shown.length === 0 ? note(rows.length > 0 ? "No probe matches." : "No probes are configured.")
    : table([["State", "short"], ["Probe", "wide"], ["Last run", "wide"], ["Blame", "short"], ["Took", "number"], ["Failed runs", "number"]], shown.map(cells)));
}

/** @param {Row} row */
function cells({ standing, probe: { name, kind, target, last, counts, inactive } }) {
  return [
    [badge(tones[standing], standing)],
    [element("b", "", name), note(`${kind} · ${target}`)],
    last && !inactive ? [last.reason, note(last.message)] : [note(inactive ?? "Not run yet")],
    [last && last.blame !== "none" ? element("b", "", last.blame) : "–"],
    [last ? duration(last.duration_seconds) : "–"],
    [`${number(counts.failure)} of ${number(counts.success + counts.failure + counts.unknown)}`],
  ];
}
