// @ts-check
import { renderApps } from "./apps.js";
import { badge, byId, element, note, show, table } from "./dom.js";
import { duration, number } from "./format.js";
import { poll } from "./poll.js";

const search = /** @type {HTMLInputElement} */ (byId("search"));

/** @type {Record<Standing, string>} */
const tones = { failing: "critical", unknown: "warning", faltering: "warning", recovering: "warning", waiting: "info", passing: "ok", inactive: "info" };

let [page, lastPage] = [0, 0];

/** Keeps the table and the apps' card current. The daemon searches, sorts and pages. */
export function watchProbes() {
  const refresh = poll("assets/probes.json", 2000, render, () => ({ search: search.value, page: String(page) }));
  /** @param {number} wanted */
  const turnTo = (wanted) => {
    page = Math.max(0, Math.min(wanted, lastPage));
    refresh();
  };
  search.addEventListener("input", () => turnTo(0));
  byId("previous").addEventListener("click", () => turnTo(page - 1));
  byId("next").addEventListener("click", () => turnTo(page + 1));
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === search || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    search.focus();
  });
}

/** @param {ProbeTable} body */
function render(body) {
  const { rows, first, found, total } = body;
  [page, lastPage] = [body.page, body.last_page];
  renderApps({ probes: body });
  // A button that is really disabled would drop the keyboard's focus.
  byId("previous").setAttribute("aria-disabled", String(page === 0));
  byId("next").setAttribute("aria-disabled", String(page === lastPage));
  show(byId("range"), found > 0 ? `${number(first + 1)}–${number(first + rows.length)} of ${number(found)}.` : "0 found.");
  show(byId("probe-list"), found === 0 ? note(total > 0 ? "No probe matches." : "nolinger runs no probe of its own.")
    : table([["State", "short"], ["Probe", "wide"], ["Last run", "wide"], ["Blame", "short"], ["Took", "number"], ["Failed runs", "number"]], rows.map(cells)));
}

/** @param {Probe} probe */
function cells({ standing, name, kind, target, last, counts, inactive }) {
  return [
    [badge(tones[standing], standing)],
    [element("b", "", name), note(`${kind} · ${target}`), ...(last?.engine_note ? [note(`Not on the packet engine: ${last.engine_note}`)] : [])],
    last && !inactive ? [last.reason, note(last.message)] : [note(inactive ?? "Not run yet")],
    [last && last.blame !== "none" ? element("b", "", last.blame) : "–"],
    [last ? duration(last.duration_seconds) : "–"],
    [`${number(counts.failure)} of ${number(counts.success + counts.failure + counts.unknown)}`],
  ];
}
