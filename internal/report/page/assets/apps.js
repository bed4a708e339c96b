// @ts-check
import { answer } from "./dom.js";
import { counted, number } from "./format.js";
import { troubled } from "./shield.js";

/** @type {{probes?: ProbeTable, shield?: Shield}} */
const known = {};

/**
 * Fills the apps' card from nolinger's own probes, or from the kubelet's if it has none.
 * @param {typeof known} news
 */
export function renderApps(news) {
  const { probes, shield } = Object.assign(known, news);
  if (!probes || !shield) return;
  if (probes.total > 0) fromOwnProbes(probes);
  else if (shield.mode !== "off" && shield.destinations.length > 0) fromKubelet(shield);
  else answer("apps-answer", "unknown", "No probes", "None is configured.");
}

/** @param {ProbeTable} probes */
function fromOwnProbes({ total, standings: { failing, faltering, unknown, passing } }) {
  const detail = [
    failing + faltering > 0 ? `${number(failing + faltering)} blamed on the target.` : "",
    unknown > 0 ? `${number(unknown)} unknown, blamed on the node.` : "",
    `${number(passing)} of ${number(total)} passing.`,
  ].filter(Boolean).join(" ");
  if (failing > 0) answer("apps-answer", "critical", `${counted(failing, "probe")} failing`, detail);
  else if (unknown > 0) answer("apps-answer", "warning", `The node hinders ${counted(unknown, "probe")}`, detail);
  else if (faltering > 0) answer("apps-answer", "warning", `${counted(faltering, "probe")} faltering`, detail);
  else answer("apps-answer", passing > 0 ? "ok" : "unknown", passing > 0 ? "None failing" : "No verdict yet", detail);
}

/**
 * Never green: the shield sees that a reply came, but not what it said.
 * @param {Shield} shield
 */
function fromKubelet({ destinations }) {
  const [seen, unreached] = [destinations.filter((d) => d.last_attempt).length, destinations.filter(troubled).length];
  const detail = `The kubelet's last attempt reached ${number(seen - unreached)} of ${counted(destinations.length, "destination")}. It alone judges the replies.`;
  if (unreached > 0) answer("apps-answer", "warning", `${counted(unreached, "destination")} not reached`, detail);
  else answer("apps-answer", "unknown", "Probed by the kubelet", detail);
}
