// @ts-check
import { renderIncidents } from "./incidents.js";
import { renderNode } from "./node.js";
import { poll } from "./poll.js";
import { watchProbes } from "./probes.js";

poll("api/v1/node", 2000, renderNode);
poll("api/v1/incidents", 5000, renderIncidents);
watchProbes();
