// What keeps the whole fleet from being judged: the server, a monitor or a feed.

const STILL_TRUE = [...ALARMED, "cleared", "unmonitored", "set-aside", "unjudged"];

const banner = (title, text) => element("p", element("b", `⚠ ${title} `), text);

function feedBanner(episode) {
  const { latest, actions } = episode;
  const noted = actions.at(-1);
  const text = [
    `${latest.message} (since ${moment(latest.since)})`,
    handling(episode),
    noted && `${noted.by}: ${noted.note}`,
  ];
  return element("div.title", banner("Feed fault.", joined(text, ". ")), actionButtons(episode));
}

/** A new store needs models first, and then a monitor. */
function nextStep(counts, monitors) {
  if (Object.keys(counts).every((group) => group === "unmonitored"))
    return banner("No valve has a model.", "Run “valvewatch fit FILES” on a healthy history.");
  return (
    !monitors.length &&
    banner("No monitor has run yet.", "No valve is judged until you start “valvewatch monitor”.")
  );
}

/** A plant that is scored from exports has no monitor to miss, but its readings age. */
function ageBanner(end) {
  const text = "This page speaks of that time. Give “valvewatch monitor --once” a newer export.";
  const age = end && `The newest readings are ${lasting(end, Date.now())} old, of ${moment(end)}. `;
  return age && element("p.age", element("b", age), text);
}

function showBanners(fleet, trouble) {
  const { monitors = [], feeds = [], suppressions, counts = {} } = fleet ?? {};
  const running = monitors.filter((monitor) => monitor.running);
  const stopped = ({ host, heartbeat }) =>
    banner(
      running.length ? `The monitor on ${host} is stopped.` : "The monitor is stopped.",
      `It was last seen at ${instant(heartbeat)}. New faults go unnoticed until it runs again.`,
    );
  const state = running.length
    ? `${plural(running.length, "monitor")} running, seen ${instant(running[0].heartbeat).slice(11)}`
    : monitors[0]?.finished
      ? `Files last scored ${moment(monitors[0].heartbeat)}`
      : "No monitor running";
  fill(byId("monitor"), trouble ? "No connection" : state);
  fill(byId("suppressed"), suppressions && ` (${count(suppressions)})`);
  renew(
    byId("banners"),
    trouble &&
      banner(
        "This page is out of date.",
        `It cannot get the state of the fleet: ${trouble.message}`,
      ),
    !trouble && nextStep(counts, monitors),
    !running.length && monitors.some(({ finished }) => finished) && ageBanner(fleet.end),
    monitors
      .filter((monitor) => !monitor.running && !monitor.finished)
      .slice(0, 3)
      .map(stopped),
    feeds
      .filter(({ state }) => state !== "shelved")
      .slice(0, 3)
      .map(feedBanner),
  );
}

/** What was healthy a while ago is not known to be healthy now. */
function doubt(fleet) {
  for (const entry of [...fleet.entries, fleet.opened?.entry].filter(Boolean)) {
    if (!STILL_TRUE.includes(entry.group))
      Object.assign(entry, { group: "unjudged", status: "unknown", silent: false });
  }
  for (const group of Object.keys(fleet.counts).filter((one) => !STILL_TRUE.includes(one))) {
    fleet.counts.unjudged = (fleet.counts.unjudged ?? 0) + fleet.counts[group];
    delete fleet.counts[group];
  }
}
