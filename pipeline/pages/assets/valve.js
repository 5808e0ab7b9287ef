// One valve: what is wrong, and the evidence.

const MOST_EPISODES = 50; // more are shown on request
const MOST_RELATIONS = 8;

function valveHeading(entry, { entries, first, matching }) {
  const at = entries.findIndex(({ valve }) => valve === entry.valve);
  const judged =
    entry.judged !== null && `Judged for ${figure(100 * entry.judged, 3)}% of the time`;
  return element(
    "div.bar",
    element(
      "div.title",
      element("h1", entry.valve),
      stateOf(entry.group),
      element("span.quiet", statusText(entry) || judged),
    ),
    valveSteps(entries, at, `${count(first + at + 1)} of ${count(matching)}`),
  );
}

function aboutValve(entry) {
  const text = joined([entry.details.description, placeText(entry.details)]);
  return (
    (text || LIVE) && element("div.bar.about", element("p", text), LIVE && valveButtons(entry))
  );
}

function findingCard({ name, evidence, next_step }) {
  const about =
    "Found in its history, so its model takes it for normal. It stands until a repair or a new fit";
  return element(
    "section.card.episode.found",
    element(
      "div.bar",
      element("div.title", element("h2", capital(name)), element("span.quiet", about)),
    ),
    factList({ Evidence: evidence, "Next step": next_step }),
  );
}

/** How sharply it is watched, and how hard it works. */
function standingCard(entry, capacity) {
  const weak =
    entry.sensitivity?.[1] && ". It is weakly watched: a fault past its limit could hide";
  const facts = {
    "Smallest visible fault": joined([sensitivityText(entry), weak], ""),
    "Spare capacity": capacity,
    "Duty, a day": entry.wear && joined(wearTexts(entry.wear), ", "),
  };
  return Object.values(facts).some(Boolean) && element("section.card.standing", factList(facts));
}

/** Failures come first, so that no run of data alarms can hide one. */
function otherAlarms(episodes, opened, end) {
  const cards = episodes.toSorted((a, b) => rankOf(a) - rankOf(b)).slice(0, opened.most);
  const kinds = KINDS.map((kind, at) => [
    kind,
    episodes.filter((one) => rankOf(one) === at).length,
  ]);
  const counts = kinds.map(([kind, number]) => number && plural(number, `${kind} alarm`));
  const more = () => ((opened.most += MOST_EPISODES), show());
  return element(
    "details",
    { open: byId("verdict").querySelector("details")?.open },
    element("summary", `${LIVE ? "Lately" : "Also"}: ${joined(counts, ", ")}`),
    cards.map((episode) => episodeCard(episode, end)),
    cards.length < episodes.length && element("button", { onclick: more }, "Show more"),
  );
}

/** The part of the page that a refresh redraws; the plots keep their zoom. */
function showVerdict(entry, episodes, opened, fleet) {
  const open = entry.episodes.slice(0, entry.pressing).filter((one, at) => !one.cleared || !at);
  const isOpen = (alarm) => open.some(({ latest }) => latest.alarm === alarm);
  const others = episodes.filter(({ latest }) => !isOpen(latest.alarm));
  const { repair } = entry;
  renew(
    byId("verdict"),
    valveHeading(entry, fleet),
    aboutValve(entry),
    entry.suppressions.filter(({ alarm }) => !isOpen(alarm)).map((one) => suppressionCard(one)),
    repair &&
      element(
        "p.card",
        element("b", `Repaired, said ${repair.by} on ${day(repair.time)}. `),
        repair.outcome,
      ),
    open.map((episode) => episodeCard(episode, fleet.end)),
    entry.findings.map(findingCard),
    entry.notes.map((note) => element("p.card", capital(note))),
    standingCard(entry, opened.capacity),
    others.length && otherAlarms(others, opened, fleet.end),
  );
}

async function showEvidence(valve, chosen) {
  if (!valve.relations) return fill(byId("evidence"));
  valve.span = [
    Math.min(...valve.views.map((view) => view.start)),
    Math.max(...valve.views.map((view) => view.end)),
  ];
  for (const trace of [...valve.relations, ...valve.loop]) {
    trace.target.step = (trace.whole.deviation ?? trace.whole.measured).step;
    trace.sparse = LIVE && trace.gated && trace !== valve.relations[0];
    trace.whole = unpacked(trace.whole);
    trace.finer = trace.finer.map((series) => series && unpacked(series));
  }
  // A comparison that never applied would only repeat the readings of another.
  const applied = ({ whole }) => whole.score.some(Number.isFinite);
  const unused = valve.relations.filter((one) => one.gated && !applied(one));
  valve.unused = valve.relations.some(applied) ? unused : [];
  // The relation that raised the latest alarm comes first, since only so many are drawn at once.
  const latestOf = (kind) => valve.episodes.find(({ latest }) => latest.kind === kind)?.latest;
  const blamed = ({ signal }) => signal === (latestOf("failure") ?? latestOf("process"))?.signal;
  const all = valve.relations
    .filter((one) => !valve.unused.includes(one))
    .sort((a, b) => blamed(b) - blamed(a));
  const draw = (part) => {
    const pages = Array.from(
      { length: Math.ceil(all.length / MOST_RELATIONS) },
      (_, at) => at * MOST_RELATIONS,
    );
    const labels = pages.map(
      (first) => `Signals ${first + 1} to ${Math.min(first + MOST_RELATIONS, all.length)}`,
    );
    const some = { ...valve, relations: all.slice(pages[part], pages[part + 1]) };
    return drawEvidence(some, chosen, pages.length > 1 && choices(labels, part, draw));
  };
  await draw(0);
}

async function drawEvidence(valve, chosen, pager) {
  const read = valve.relations.some((relation) => relation.whole.start.length);
  canvas.clear();
  const learned = `Learned from ${valve.history.map(day).join(" to ")} · false alarms set to ${valve.falseAlarms}`;
  const timed = read
    ? trends(valve, chosen, canvas)
    : element("p.card", "There are no readings to draw.");
  const below = element("div");
  const record = recordTrends(valve, (chosen.record ??= { view: 0 }), canvas);
  // The page keeps its height meanwhile, and so its place.
  const { style, offsetHeight } = byId("evidence");
  style.minHeight = `${offsetHeight}px`;
  fill(byId("evidence"), record, pager, timed, below);
  await canvas.draw();
  if (!below.isConnected) return; // another valve was opened meanwhile
  const curves = read ? characteristics(valve, canvas) : [];
  // A limit switch has no error to show, and a valve that was never shut no history of it.
  const fitted = valve.relations.filter(({ validation: { errors, chosen } }) => errors[chosen]);
  fill(
    below,
    curves.length && [
      element("div.bar", element("h2", "Baseline against now")),
      element("div.grid", curves),
    ],
    valve.days?.length && wear(valve, canvas),
    element(
      "div.bar",
      fitted.length && element("h2", "How well the models fit"),
      element("span.quiet.small", learned),
    ),
    element(
      "div.grid",
      fitted.map((relation) => validation(relation, valve, canvas)),
    ),
  );
  style.minHeight = "";
  await canvas.draw();
}
