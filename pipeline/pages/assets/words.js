// Says in plant terms what the data holds.

const EMBEDDED = JSON.parse(byId("data").textContent);
const LIVE = EMBEDDED.fleet === null;
const [GROUPS, STATUSES, UNNAMED] = EMBEDDED.words;
const MARKS = {
  failure: "✕",
  "out-of-specification": "?",
  "maintenance-required": "M",
  unrepaired: "✕",
  process: "P",
  data: "D",
  unjudged: "?",
  cleared: "✓",
  checking: "…",
  relearning: "…",
  known: "!",
  unmonitored: "–",
  advisory: "i",
  weak: "~",
  "set-aside": "‖",
  off: "○",
  healthy: "·",
};
const FAILING = Object.keys(GROUPS).slice(0, 4);
const ALARMED = [...FAILING, "process", "data"];
const KINDS = ["failure", "process", "data"];
const NO_UNIT = "unit not given";

const rankOf = ({ latest }) => KINDS.indexOf(latest.kind);
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const spaced = (name) => name.replace(/[-_]/g, " ");
const count = (number) => number.toLocaleString("en");
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const sum = (numbers) => numbers.reduce((total, number) => total + (number ?? 0), 0);
const joined = (parts, between = " · ") => parts.filter(Boolean).join(between);

/** A value with its unit. Below `step` there is only the dust of rounding. */
function quantity(value, { unit, step }, digits = 4) {
  const rounded = step ? Math.round(value / step) * step + 0 : value;
  return figure(rounded, digits) + (unit && Number.isFinite(value) ? ` ${unit}` : "");
}

const unitOf = ({ unit, role }) =>
  unit || (["opened", "closed"].includes(role) ? "limit switch" : NO_UNIT);

function tagTitle({ label, role }) {
  if (label !== role) return label;
  return role === "pv" ? "PV" : capital(spaced(role));
}

/** The likeliest cause stands out, since the size, the check and the confidence are its own. */
function diagnosis({ causes, kind }) {
  const [first, ...others] = causes.map(spaced);
  return [
    capital(first ?? UNNAMED[kind]),
    others.length && element("span.quiet", ` or ${others.join(", ")}`),
  ];
}

/** A diagnosis is renewed only when it changes much, so an old one says how old it is. */
const age = ({ latest, cleared }, end) =>
  !cleared &&
  latest.size &&
  new Date(end) - new Date(latest.time) > DAY &&
  `as of ${shortDay(latest.time)}`;

const sureness = ({ latest }) => latest.confidence && `${capital(latest.confidence)} confidence`;
const sharing = ({ sharers }) => sharers && `Shared by ${plural(sharers, "valve")}`;

function statusText({ status, judged, seen, silent, group }) {
  // Readings from before the work say nothing of a repair.
  if (status === "closed" && ["checking", "relearning"].includes(group)) return "";
  if (silent) {
    const before = status === "off" ? ", while the unit was down" : "";
    return `Its readings stopped at ${moment(seen)}${before}`;
  }
  if (status === "seldom-judged") return `Judged for only ${Math.floor(judged * 100)}% of the time`;
  const last =
    seen && ["bad-data", "stopped"].includes(status) ? ` (last sample ${moment(seen)})` : "";
  return (STATUSES[status] ?? "") + last;
}

const findingsText = ({ findings }) =>
  findings.length && `Found in its history: ${findings.map(({ name }) => name).join(", ")}`;

/** The smallest faults that a valve's model would notice. */
const sensitivityText = ({ sensitivity }) => sensitivity && capital(sensitivity[0]);

const wearTexts = ({ travel, reversals, cycle }) => [
  `${count(Math.round(travel))}% travel`,
  plural(Math.round(reversals), "reversal"),
  cycle && "cycling",
];

const passedText = ({ passed }) =>
  KINDS.map((kind) => passed[kind] && `${plural(passed[kind], `${kind} alarm`)} came and went`);

const placeText = ({ area, criticality }) =>
  joined([area, criticality && `criticality ${criticality}`]);

function handling({ state, until, verdict }) {
  if (state === "closed" && verdict) return `Closed as ${spaced(verdict.verdict)}`;
  const name = state === "returned-unacknowledged" ? "unacknowledged" : state;
  return capital(spaced(name)) + (until ? ` until ${moment(until)}` : "");
}

function suppressionText({ state, until, kind, causes, since, by, note }) {
  const what = causes[0] ? spaced(causes[0]) : kind;
  const title =
    state === "shelved"
      ? `${capital(what)} alarms shelved until ${moment(until)}`
      : `Taken out of service on ${day(since)}`;
  return `${title} by ${by}${note && `: ${note}`}`;
}

function stateOf(group) {
  const mark = element("span.mark", { ariaHidden: true }, MARKS[group]);
  return element(`span.state.${group}`, mark, GROUPS[group]);
}
