// The list of valves, most urgent first.

const selection = { group: "", area: "", search: "", page: 1 };

function select(changes) {
  Object.assign(selection, { page: 1 }, changes);
  return refresh();
}

/** Bars of the peak score, which reach the dotted line at the alarm bound. */
function scoreChart({ scores, group }) {
  if (!scores.some((score) => score !== null)) return null;
  const [width, height] = [2.5 * scores.length, 22];
  const bars = (keep) =>
    scores
      .map((score, at) =>
        score !== null && keep(score)
          ? `M${2.5 * at + 1} ${height}v${-1 - 10 * Math.min(score, 2.1)}`
          : "",
      )
      .join("");
  return drawing(
    "svg",
    {
      width,
      height,
      viewBox: `0 0 ${width} ${height}`,
      role: "img",
      "aria-label": `Peak score ${Math.max(...scores)}`,
    },
    drawing("path", { d: bars((score) => score <= 1), stroke: FAINT, "stroke-width": 2 }),
    drawing("path", {
      d: bars((score) => score > 1),
      stroke: ALARMED.includes(group) ? `var(--${group})` : INK,
      "stroke-width": 2,
    }),
    drawing("path", { d: `M0 11H${width}`, stroke: GREY, "stroke-dasharray": "1 3" }),
  );
}

function findingCell(episode, others, remarks, end) {
  const { latest, cleared, actions } = episode;
  const noted = actions.findLast(({ note }) => note);
  const remarked = noted?.action === "shelved" && episode.state === "shelved";
  const about = [
    sharing(episode),
    sureness(episode),
    age(episode, end),
    others && plural(others, "more alarm"),
  ];
  return element(
    "td.finding",
    element("b", diagnosis(latest)),
    cleared && " (cleared)",
    element("div.small", capital(latest.size) || latest.message),
    element("div.quiet.small", joined(about)),
    remarks,
    noted && !remarked && element("div.small.note", `${noted.by}: ${noted.note}`),
  );
}

function episodeCells({ latest, cleared, verdict }, end) {
  const { since, limit_at, limit_earliest, limit_latest, outlook, check } = latest;
  const near = (time) => (new Date(time) - new Date(end) < 180 * DAY ? shortUtcDay : utcDay)(time);
  const interval =
    limit_earliest && `${near(limit_earliest)} to ${limit_latest ? near(limit_latest) : "later"}`;
  const soon = limit_at
    ? [`Limit about ${near(limit_at)}`, element("div.quiet", interval)]
    : capital(outlook);
  const length = cleared ? `lasted ${lasting(since, cleared)}` : `for ${lasting(since, end)}`;
  return [
    element("td.when.small", moment(since), element("div.quiet", length)),
    element("td.outlook.small", { title: outlook }, !cleared && !verdict && soon),
    element("td.check.small", !verdict && check),
  ];
}

/** All that is to be said of a valve, its alarms aside. */
function remarksOn(entry) {
  const { repair, notes, suppressions } = entry;
  const open = repair && !["confirmed", "relearned"].includes(repair.check);
  return [
    entry.status !== "out-of-service" && statusText(entry),
    open && repair.outcome,
    findingsText(entry),
    ...notes.map(capital),
    ...suppressions.map(suppressionText),
  ].filter(Boolean);
}

/** A valve with no alarm has room for the worst that the survey found. */
function calmCells(entry, remarks) {
  const [worst] = entry.findings;
  const finding = element(
    "td.finding",
    { colSpan: worst ? 3 : 4 },
    remarks,
    worst && element("div.small", worst.evidence),
    !worst && element("div.small.quiet", sensitivityText(entry)),
    element("div.small.quiet", joined(passedText(entry))),
  );
  return [finding, worst && element("td.check.small", worst.next_step)];
}

function scoreCell(entry) {
  const wear = entry.wear ? wearTexts(entry.wear).filter(Boolean) : [];
  const lines = wear.map((line) => element("div.small.quiet", line));
  return element("td.score", scoreChart(entry), wear.length && element("div.wear", lines));
}

function listRow(entry, fleet) {
  const episode = entry.pressing ? entry.episodes[0] : null;
  const remarks = remarksOn(entry).map((text) => element("div.small.remark", text));
  const fresh = episode?.state.endsWith("unacknowledged");
  // A shelf that has outlasted its alarm has no other button to end it.
  const shelf = episode?.state !== "shelved" && entry.suppressions[0];
  const { description } = entry.details;
  return element(
    "tr",
    { onclick: () => getSelection().isCollapsed && (location.hash = linkTo(entry.valve)) },
    element(
      "td.valve",
      valveLink(entry.valve),
      description && element("div.small.remark", description),
      element("div.small.quiet", placeText(entry.details)),
    ),
    element(
      "td.group",
      stateOf(entry.group),
      episode?.state && element(fresh ? "div.small" : "div.small.quiet", handling(episode)),
    ),
    episode
      ? [
          findingCell(episode, entry.pressing - 1, remarks, fleet.end),
          episodeCells(episode, fleet.end),
        ]
      : calmCells(entry, remarks),
    scoreCell(entry),
    LIVE &&
      element(
        "td.actions",
        episode &&
          actionButtons(episode, ["acknowledge", "shelve", "unshelve", "close", "reclose"]),
        shelf && endButton(shelf),
      ),
  );
}

function headline({ counts, feeds = [] }) {
  const among = (...groups) => sum(groups.map((group) => counts[group]));
  const [total, alarmed] = [among(...Object.keys(GROUPS)), among(...FAILING, "data")];
  const judged = total - among("unjudged", "unmonitored");
  const alarms = joined([
    feeds.length && (feeds.length > 1 ? "Feeds have failed" : "The feed has failed"),
    alarmed &&
      `${count(alarmed)} of ${plural(total, "valve")} ${alarmed === 1 ? "needs" : "need"} attention`,
    counts.process && `${plural(counts.process, "valve")} in a process alarm`,
  ]);
  const calm = judged
    ? `No alarm to act on among ${plural(total, "valve")}`
    : "No valve is being judged";
  const rest = {
    unjudged: "not judged",
    known: "with a known problem",
    unmonitored: "unmonitored",
    advisory: "with advice",
    weak: "weakly watched",
    "set-aside": "set aside",
  };
  const counted = ([group, words]) => counts[group] && `${count(counts[group])} ${words}`;
  return joined([alarms || calm, ...Object.entries(rest).map(counted)]);
}

/** Say so whenever the list is not the whole fleet, on paper too. */
function extentOfList({ counts, entries, matching, first, pages }) {
  const { group, area, search } = selection;
  const filters = joined(
    [GROUPS[group], area && `area ${area}`, search.trim() && `matching “${search.trim()}”`],
    ", ",
  );
  const clear = () => ((byId("search").value = ""), select({ group: "", area: "", search: "" }));
  const total = plural(sum(Object.values(counts)), "valve");
  const text = joined(
    [
      filters && `Only ${count(matching)} of ${total}: ${filters}.`,
      pages > 1 &&
        `Lines ${count(first + 1)} to ${count(first + entries.length)} of ${count(matching)}.`,
    ],
    " ",
  );
  return [text && element("b", text), filters && element("button", { onclick: clear }, "Show all")];
}

function pager({ page, pages }, turn) {
  const button = (label, to) =>
    element(
      "button",
      { value: to, disabled: to < 1 || to > pages, onclick: () => (scrollTo(0, 0), turn(to)) },
      label,
    );
  const where = element("span", `Page ${count(page)} of ${count(pages)}`);
  return (
    pages > 1 &&
    element("div.buttons.pager", button("← Previous", page - 1), where, button("Next →", page + 1))
  );
}

function showFleet(fleet) {
  const { counts, areas, entries } = fleet;
  const tile = (group, number, label) =>
    element(
      "button",
      { ariaPressed: selection.group === group, onclick: () => select({ group }) },
      element("b", count(number)),
      label,
    );
  const groups = Object.keys(GROUPS).filter((group) => counts[group] || group === selection.group);
  renew(
    byId("groups"),
    tile("", sum(Object.values(counts)), element("span.state", "All valves")),
    groups.map((group) => tile(group, counts[group] ?? 0, stateOf(group))),
  );
  fill(byId("headline"), headline(fleet));
  renew(byId("area"), areaOptions(areas));
  Object.assign(byId("area"), { hidden: !areas.length, value: selection.area });
  renew(byId("extent"), extentOfList(fleet));
  renew(
    byId("list").tBodies[0],
    entries.map((entry) => listRow(entry, fleet)),
  );
  byId("list").hidden = !entries.length;
  const none = !entries.length && groups.length && element("p", "No valve matches.");
  renew(
    byId("rest"),
    none,
    pager(fleet, (page) => select({ page })),
  );
}

const areaOptions = (areas) =>
  ["", ...areas].map((value) => element("option", { value }, value || "All areas"));
