// The ranked list of a survey, and each valve's findings and figures.

const SURVEY = JSON.parse(byId("data").textContent);
const GRAVITY = { stuck: "grave", saturated: "grave", stiction: "worn", leak: "worn", changed: "worn" };

const known = (write) => (value) => (value === null ? "–" : write(value));
const percent = known((share) => `${Math.round(100 * share)}%`);
const number = known((value) => value.toLocaleString("en", { maximumSignificantDigits: 3 }));
const every = known((seconds) => duration(1000 * seconds));
const named = (name) => element(`span.named.${GRAVITY[name] ?? "plain"}`, name);
const link = (valve) => element("a", { href: linkTo(valve) }, valve);
const between = (items, glue) => items.flatMap((item, at) => (at ? [glue, item] : [item]));

/** The full travel, with the part that the valve works in for nine tenths of the time. */
function works({ works_from: from, works_at: at, works_to: to }) {
  if (at === null) return "–";
  const bar = (x, width, fill, y = 2) => drawing("rect", { x, y, width, height: 12 - 2 * y, fill });
  const size = { width: 102, height: 12, viewBox: "0 0 102 12", class: "works", role: "img" };
  const said = `${Math.round(from)} to ${Math.round(to)}%`;
  const parts = [bar(0, 102, BAND), bar(from, to - from + 2, FAINT), bar(at, 2, INK, 0)];
  return drawing("svg", size, drawing("title", {}, said), parts);
}

const COLUMNS = [
  ["Automatic", (valve) => percent(valve.automatic)],
  ["At a stop", (valve) => percent(valve.at_low === null ? null : valve.at_low + valve.at_high)],
  ["Travel a day", (valve) => known((travel) => `${number(Math.round(travel))}%`)(valve.travel)],
  ["Reversals a day", (valve) => known((count) => number(Math.round(count)))(valve.reversals)],
  ["Cycle", (valve) => every(valve.cycle)],
  ["Works, 0 to 100%", works],
];

function row(valve) {
  const nothing = element("span.quiet", valve.in_use ? "none" : "not judged");
  return element(
    "tr",
    { onclick: () => (location.hash = linkTo(valve.valve)) },
    element("td", link(valve.valve)),
    element("td", element("div.names", valve.findings.length ? valve.findings.map(named) : nothing)),
    element("td.why", valve.details[0]?.evidence ?? element("span.quiet", valve.note)),
    COLUMNS.map(([, cell]) => element("td.figure", cell(valve))),
  );
}

function sharedCycle({ period, valves: [source, ...others], reason }) {
  return element(
    "p",
    element("b", `Every ${every(period)}: `),
    [link(source), ` is the likeliest source, since ${reason}. In step with it: `],
    between(others.map(link), ", "),
    ".",
  );
}

function list(unknown) {
  const { valves, cycles } = SURVEY;
  const bad = valves.filter((valve) => valve.findings.length).length;
  const headings = ["Valve", "Findings", "Evidence"].map((text) => element("th", text));
  const figures = COLUMNS.map(([text]) => element("th.figure", text));
  return [
    unknown !== null && element("p.card", `There is no valve “${unknown}” in this survey.`),
    element("div.bar", element("h1", `Valves with findings: ${bad} of ${valves.length}`)),
    cycles.length &&
      element("section.card", { id: "cycles" }, element("h2", "Shared cycles"), cycles.map(sharedCycle)),
    element(
      "table",
      { id: "ranked" },
      element("thead", element("tr", headings, figures)),
      element("tbody", valves.map(row)),
    ),
  ];
}

function figuresOf(valve, units = {}) {
  const measured = known((value) => `${number(value)} ${units.pv ?? units.setpoint ?? ""}`);
  const pairs = [
    ["In use", valve.in_use ? duration(valve.in_use * DAY) : "never"],
    ["At the low stop", percent(valve.at_low)],
    ["At the high stop", percent(valve.at_high)],
    ["Mean error from setpoint", measured(valve.error)],
    ...COLUMNS.filter(([name]) => name !== "At a stop").map(([name, cell]) => [name, cell(valve)]),
    ["Cycle, trough to crest", measured(valve.cycle_size)],
    ["Cycle's regularity, 0 to 1", known((value) => value.toFixed(2))(valve.cycle_regularity)],
  ];
  const pair = ([name, value]) => element("div", element("dt", name), element("dd", value));
  return element("section.card", element("dl.figures", pairs.map(pair)));
}

function findingsOf(valve) {
  const found = ({ name, evidence, next_step: next }) =>
    element("div.found", element("p", named(name), " ", evidence), element("p.quiet", `Next: ${next}`));
  return element(
    "section.card",
    valve.details.map(found),
    !valve.findings.length && !valve.note && element("p", "No findings."),
    valve.note && element("div.found", element("p.quiet", valve.note)),
    SURVEY.cycles.filter(({ valves }) => valves.includes(valve.valve)).map(sharedCycle),
  );
}

async function show() {
  const [main, hash] = [byId("survey"), location.hash];
  const name = new URLSearchParams(hash.slice(1)).get("valve");
  const at = SURVEY.valves.findIndex(({ valve }) => valve === name);
  canvas.clear();
  main.ariaBusy = true;
  if (at < 0) fill(main, list(name));
  else {
    const valve = SURVEY.valves[at];
    const loop = Object.hasOwn(SURVEY.samples, name) && (await decompressed(SURVEY.samples[name]));
    if (location.hash !== hash) return;
    const steps = valveSteps(SURVEY.valves, at, `${at + 1} of ${SURVEY.valves.length}`);
    const heading = element("div.bar", element("h1", name), steps);
    const pictures = loop && picturesOf(valve, { ...loop, series: unpacked(loop.series) });
    fill(main, heading, findingsOf(valve), pictures, figuresOf(valve, loop.units));
    scrollTo(0, 0);
    if (loop) await canvas.draw();
  }
  if (SURVEY.start) fill(byId("period"), `${moment(SURVEY.start)} to ${moment(SURVEY.end)}`);
  main.ariaBusy = false;
}

fill(byId("zone"), zoneSwitch(show));
addEventListener("hashchange", show);
show();
