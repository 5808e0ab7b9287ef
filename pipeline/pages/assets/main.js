// Takes the data from the page itself or from its server, and shows what the address asks for.

const REFRESH = 10e3;
const OVERDUE = 15e3; // for an answer, after which the page doubts what it shows
let fleet = null; // one page of the list, with the counts of the whole
let opened = null; // the valve on show
let [listScroll, looks] = [0, 0];

const selectionQuery = () => ({ ...selection, zone: zoneName() });

async function evidenceOn(name) {
  if (LIVE) return ask("valve", { name });
  if (!Object.hasOwn(EMBEDDED.valves, name)) return { episodes: [] };
  return decompressed(EMBEDDED.valves[name]);
}

async function show() {
  const asked = askedFor();
  const view = LIVE && Object.hasOwn(RECORDS, asked.view) ? asked.view : "";
  const entry = !view && fleet.opened?.entry.valve === asked.valve && fleet.opened?.entry;
  const [part, listed] = [view ? "records" : entry ? "valve" : "fleet", !byId("fleet").hidden];
  if (listed) listScroll = scrollY;
  for (const main of document.querySelectorAll("main")) main.hidden = main.id !== part;
  for (const link of document.querySelectorAll("header nav a"))
    link.ariaCurrent = link.hash === (view && addressOf({ view })) ? "page" : null;
  const alarmed = sum(ALARMED.map((group) => fleet.counts[group]));
  document.title = entry
    ? `${entry.valve} · valvewatch`
    : `${alarmed ? `(${alarmed}) ` : ""}valvewatch`;
  const end = fleet.end ? moment(fleet.end) : "–";
  fill(byId("period"), LIVE ? `Readings up to ${end}` : `${moment(fleet.start)} to ${end}`);
  if (LIVE && !view) lastSeen = fleet.seen;
  // Whoever waits for the page to be renewed need not wait for its plots.
  if (entry) return void showValve(entry).catch(reportError);
  canvas.clear();
  opened = null;
  if (view) return showRecords(asked);
  fill(byId("unknown"), asked.valve !== undefined && element("p.card", whyNot(asked.valve)));
  showFleet(fleet);
  if (!listed) scrollTo(0, listScroll);
}

function whyNot(name) {
  if (!LIVE) return `There is no valve “${name}” in this report.`;
  if (fleet.stale) return `${name} cannot be opened without the server.`;
  const history = element("a", { href: addressOf({ view: "history", text: name }) }, "history");
  return [`There is no valve “${name}”. If it was renamed or removed, the `, history, " says so."];
}

async function showValve(entry) {
  if (opened?.name !== entry.valve) {
    const deviations = opened?.deviations ?? false;
    opened = { name: entry.valve, view: LIVE ? 1 : 0, deviations, most: MOST_EPISODES };
    canvas.clear();
    fill(
      byId("valve"),
      element("div", { id: "verdict" }),
      element("div", { id: "evidence", ariaBusy: true }),
    );
    scrollTo(0, 0);
  }
  const [mine, { episodes = [], version: model }] = [opened, fleet.opened];
  const verdict = () =>
    showVerdict(fleet.opened.entry, fleet.opened.episodes ?? mine.episodes ?? [], mine, fleet);
  verdict();
  // The plots wait for ten more minutes of readings, or a change in the alarms or the model.
  const read = Math.floor(new Date(entry.seen) / (10 * MINUTE));
  const version = JSON.stringify([read, model, zoneName(), episodes.map((one) => one.cleared)]);
  if (version === mine.version) return;
  mine.version = version;
  const valve = await evidenceOn(entry.valve).catch((error) => ((mine.version = null), { error }));
  if (mine !== opened || fleet.opened?.entry.valve !== mine.name) return;
  if (valve.error) {
    const failure = element("p.card", `The plots cannot be drawn: ${valve.error.message}`);
    return canvas.views.length || fill(byId("evidence"), failure);
  }
  Object.assign(mine, { episodes: valve.episodes, capacity: valve.capacity });
  verdict();
  await showEvidence(valve, mine);
  if (mine === opened) byId("evidence").ariaBusy = false;
}

/** Take the list afresh. Of several looks that overlap, only the last counts. */
async function refresh() {
  const [{ valve }, look] = [askedFor(), ++looks];
  const chosen = { ...selectionQuery(), ...(valve !== undefined && { valve }) };
  if (!LIVE) return ((fleet = listing(EMBEDDED.fleet, chosen)), show());
  const fail = (error) => {
    if (look !== looks) return;
    showBanners(fleet, error);
    if (fleet) return (doubt(Object.assign(fleet, { stale: true })), show());
  };
  const overdue = setTimeout(fail, OVERDUE, new Error("the server has not answered"));
  const [answer] = await Promise.allSettled([ask("fleet", chosen)]);
  clearTimeout(overdue);
  if (answer.reason) return fail(answer.reason);
  if (look !== looks) return;
  showBanners((fleet = answer.value));
  return show();
}

async function poll() {
  await refresh().catch(reportError);
  setTimeout(poll, REFRESH);
}

addEventListener("hashchange", refresh);
// A browser slows the timers of a page that is out of sight.
addEventListener("visibilitychange", () => LIVE && !document.hidden && refresh());
byId("search").oninput = debounced(() => select({ search: byId("search").value }));
byId("area").onchange = () => select({ area: byId("area").value });
byId("export").onclick = async () => {
  if (!LIVE) return exportList(selected(EMBEDDED.fleet, selection), fleet.end);
  const failed = (error) => tell(`Not exported: ${error.message}`);
  await ask("entries", selectionQuery()).then((all) => exportList(all, fleet.end), failed);
};
fill(byId("zone"), zoneSwitch(refresh));
if (LIVE) poll();
else refresh();
