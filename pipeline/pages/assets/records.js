// The fleet page's other views: the history, what is set aside, the scorecard and the turnaround.

function suppressionCard(suppression, subject) {
  const breaks =
    suppression.state === "shelved" && "A graver category or another cause still breaks through.";
  return element(
    "div.card.bar.suppression",
    element(
      "p",
      subject && [element("b", subject), ": "],
      suppressionText(suppression),
      subject && element("span.small", valveLinks(suppression.valves)),
      element("span.quiet.small", breaks),
    ),
    endButton(suppression),
  );
}

function subjectOf({ valve, kind }) {
  if (valve) return valveLink(valve);
  return kind === "data" ? "The feed" : "Shared alarm";
}

async function historyView(asked) {
  const { of: valve, kind, from, to, text = "", page = 1 } = asked;
  const found = await ask("history", {
    ...{ text, page, zone: zoneName() },
    ...(valve && { valve }),
    ...(kind && { kind }),
    ...(from && { start: fromClock(`${from}T00:00`) }),
    ...(to && { end: fromClock(`${to}T24:00`) }),
  });
  const card = (one) =>
    one.latest
      ? episodeCard(one, fleet.end, subjectOf(one.latest))
      : element(
          "section.card.episode",
          element("h2", subjectOf(one)),
          element("ul.log", loggedAction(one)),
        );
  const filters = joined(
    [
      valve && `of ${valve}`,
      kind && byId("sought").elements.kind.selectedOptions[0]?.text.toLowerCase(),
      from && `from ${from}`,
      to && `to ${to}`,
      text && `matching “${text}”`,
    ],
    ", ",
  );
  const entries = `${count(found.total)} ${found.total === 1 ? "entry" : "entries"}`;
  const paged = found.pages > 1 && `, page ${found.page} of ${found.pages}`;
  return [
    element(
      "p.extent",
      element("b", entries, filters && ` (${filters})`, paged),
      filters && element("a.button", { href: addressOf({ view: "history" }) }, "Show all"),
    ),
    found.entries.map(card),
    pager(found, (page) => (location.hash = addressOf({ ...asked, page }))),
  ];
}

async function setAsideView() {
  const { suppressions, closed } = await ask("suppressions");
  const cards = [
    ...suppressions.map((one) => suppressionCard(one, subjectOf(one))),
    ...closed.map((one) => episodeCard(one, fleet.end, subjectOf(one.latest))),
  ];
  return cards.length
    ? cards
    : element("p.card", "No alarm is shelved, and every valve is in service.");
}

async function scorecardView() {
  const card = await ask("scorecard");
  const share = (part, whole) => (whole ? `${Math.round((100 * part) / whole)}%` : "–");
  const tile = (value, title, about) =>
    element(
      "section.card.score",
      element("b", value),
      element("h3", title),
      element("p.quiet", about),
    );
  const {
    alarms,
    judged,
    confirmed,
    causes_given,
    causes_right,
    median_time_to_repair: wait,
  } = card;
  const verdicts = {
    Repaired: card.repaired,
    "The process, not the valve": card.process,
    "False alarm": card.false_alarms,
    "No fault found": card.no_fault_found,
    "No verdict yet": alarms - judged,
  };
  const row = ([name, number]) => element("tr", element("td", name), element("td", count(number)));
  return [
    !judged &&
      element(
        "p.card",
        "No alarm has a verdict yet. Close each alarm with what you found, and this page says how far to trust them.",
      ),
    element(
      "div.tiles",
      tile(
        count(alarms),
        "Alarms",
        `${count(card.by_kind.failure)} failure and ${count(card.by_kind.process)} process; besides these, ${plural(card.by_kind.data, "data alarm")}`,
      ),
      tile(
        share(confirmed, judged),
        "Confirmed",
        `${count(confirmed)} of the ${count(judged)} with a verdict: a failure that was repaired, or a process alarm that was the process`,
      ),
      tile(
        share(causes_right, causes_given),
        "Cause right",
        `${count(causes_right)} of ${plural(causes_given, "repair")} with a known cause had it named first`,
      ),
      tile(
        wait === null ? "–" : duration(1000 * wait),
        "Time to repair",
        "The median, from the alarm",
      ),
    ),
    element(
      "section.card",
      element("h3", "Verdicts"),
      element("table.tally", Object.entries(verdicts).map(row)),
    ),
  ];
}

const turnaround = { by: day(Date.now() + 90 * DAY), area: "" }; // outlasts each renewal

async function turnaroundView() {
  const by = element("input", { type: "date", value: turnaround.by });
  const area = element("select", areaOptions(fleet.areas));
  area.value = turnaround.area;
  const forms = { html: "Open the list to print", xlsx: "Excel", csv: "CSV" };
  const links = element("div.buttons");
  const point = () => {
    Object.assign(turnaround, { by: by.value, area: area.value });
    const link = ([form, label]) => {
      const href = servedAt(`turnaround.${form}`, turnaround);
      return element("a.button", { href, target: form === "html" ? "_blank" : "" }, label);
    };
    fill(links, by.value ? Object.entries(forms).map(link) : element("span", "Choose a date."));
  };
  point();
  return element(
    "section.card.turnaround",
    { oninput: point },
    element("p", "Which valves should be pulled by a date, by area, with the evidence on each."),
    element("label", "Pull by ", by),
    fleet.areas.length && element("label", "Area ", area),
    links,
  );
}

const RECORDS = {
  history: historyView,
  "set-aside": setAsideView,
  scorecard: scorecardView,
  turnaround: turnaroundView,
};

let [shownAt, recordLooks] = ["", 0];

/** Of several looks that overlap, only the last counts. */
async function showRecords(asked) {
  const [address, holder, { seen }, look] = [location.hash, byId("entries"), fleet, ++recordLooks];
  if (address === shownAt && fleet.stale) return; // the banner says that it is out of date
  // What someone is typing is ahead of the address.
  for (const input of address === shownAt ? [] : byId("sought").elements)
    if (input !== document.activeElement) input.value = asked[input.name] ?? "";
  byId("sought").hidden = asked.view !== "history";
  if (holder.dataset.view !== asked.view) fill(holder).dataset.view = asked.view;
  fill(byId("records").querySelector("h1"), capital(spaced(asked.view)));
  // If the server is lost just now, what is shown stays, and the next look raises the banner.
  const failed = (error) =>
    address === shownAt && error instanceof TypeError
      ? [...holder.children]
      : element("p.card", `This cannot be shown: ${error.message}`);
  const cards = await RECORDS[asked.view](asked).catch(failed);
  if (look !== recordLooks || address !== location.hash) return;
  renew(holder, cards);
  [shownAt, lastSeen] = [address, seen];
}

byId("sought").oninput = debounced(() => {
  const { view, of } = askedFor();
  const given = [...byId("sought").elements].filter((one) => one.value && one.validity.valid);
  const sought = Object.fromEntries(given.map(({ name, value }) => [name, value]));
  if (view === "history") location.replace(addressOf({ view, ...(of && { of }), ...sought }));
});
