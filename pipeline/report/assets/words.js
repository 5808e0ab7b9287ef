// Says in plant terms what the data holds.

const GROUPS = {
  failure: ["✕", "Failure"],
  "out-of-specification": ["?", "Out of specification"],
  "maintenance-required": ["M", "Maintenance required"],
  data: ["D", "Data fault"],
  unjudged: ["?", "Not judged"],
  cleared: ["✓", "Alarm cleared"],
  unmonitored: ["–", "Unmonitored"],
  advisory: ["i", "Advisory"],
  "set-aside": ["‖", "Set aside"],
  off: ["○", "Unit off"],
  healthy: ["·", "Healthy"],
};
const ALARMED = Object.keys(GROUPS).slice(0, 4);
const STATUSES = {
  "out-of-range": "Working outside the range of its history",
  "warming-up": "Warming up",
  "bad-data": "Its readings are missing or bad",
  off: "The unit is down",
  "no readings": "No readings",
  unmonitored: "No model",
  "out-of-service": "Out of service",
  stopped: "No monitor is watching it",
  unknown: "Its present state is not known",
};
const [MINUTE, HOUR, DAY] = [60e3, 3600e3, 86400e3];

const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const spaced = (name) => name.replace(/[-_]/g, " ");
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const instant = (time) => new Date(time).toISOString().slice(0, 19).replace("T", " ");
const moment = (time) => instant(time).slice(0, 16);
const day = (time) => instant(time).slice(0, 10);
const shortDay = (time) => new Date(time).toUTCString().slice(5, 11);
const figure = (value, digits = 4) =>
  Number.isFinite(value) ? `${+value.toPrecision(digits)}` : "–";

function lasting(from, to) {
  const length = Math.max(new Date(to) - new Date(from), 0);
  const units = [
    [DAY, "d"],
    [HOUR, "h"],
    [MINUTE, "min"],
  ];
  const [unit, name] = units.find(([size]) => length >= 2 * size) ?? [1000, "s"];
  return `${Math.round(length / unit)} ${name}`;
}

function tagTitle({ label, role }) {
  if (label !== role) return label;
  return role === "pv" ? "PV" : capital(spaced(role));
}

/** The likeliest cause stands out, since the size, the check and the confidence are its own. */
function diagnosis({ causes, kind }) {
  const [first, ...others] = causes.map(spaced);
  return [
    kind === "data" ? "Data fault" : capital(first ?? "cause not named"),
    others.length && element("span.quiet", ` or ${others.join(", ")}`),
  ];
}

/** A verdict is renewed only when it changes much, so an old one says how old it is. */
const age = ({ verdict, cleared }, end) =>
  !cleared &&
  verdict.size &&
  new Date(end) - new Date(verdict.time) > DAY &&
  `as of ${shortDay(verdict.time)}`;

function statusText({ status, judged, seen }) {
  if (status === "healthy" && judged !== null && judged < 0.5) {
    return `Judged for only ${Math.floor(judged * 100)}% of the time`;
  }
  const last =
    seen && ["bad-data", "stopped"].includes(status) ? ` (last sample ${moment(seen)})` : "";
  return (STATUSES[status] ?? "") + last;
}

const isEndedOutage = ({ cleared, verdict }) => cleared && verdict.kind === "data";

function handling({ state, until }) {
  const name = state === "returned-unacknowledged" ? "unacknowledged" : state;
  return capital(spaced(name)) + (until ? ` until ${moment(until)}` : "");
}
