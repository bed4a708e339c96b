// @ts-check
import { renderApps } from "./apps.js";
import { renderIncidents } from "./incidents.js";
import { renderNode } from "./node.js";
import { poll } from "./poll.js";
import { watchProbes } from "./probes.js";
import { renderShield } from "./shield.js";

poll("api/v1/node", 2000, renderNode);
poll("api/v1/incidents", 5000, renderIncidents);
poll("api/v1/shield", 2000, (/** @type {Shield} */ shield) => {
  renderShield(shield);
  renderApps({ shield });
});
watchProbes();
