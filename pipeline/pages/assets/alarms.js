// One alarm as a card, with what people did about it.

const valveLink = (valve) => element("a", { href: linkTo(valve) }, valve);
const valveLinks = (valves) => valves.flatMap((valve, at) => [at && ", ", valveLink(valve)]);

function loggedAction({ time, action, by, note, until }) {
  const what = capital(spaced(action)) + (until ? ` until ${moment(until)}` : "");
  return element(
    "li",
    element("span.quiet", `${moment(time)} · ${what} by ${by}`),
    note && `  ${note}`,
  );
}

function sharersOf({ latest: { valves }, sharers }) {
  if (!sharers) return null;
  const rest = sharers > valves.length && ` and ${count(sharers - valves.length)} more`;
  return [valveLinks(valves), rest];
}

function factList(facts) {
  const fact = ([name, text]) => text && element("div", element("dt", name), element("dd", text));
  return element("dl", Object.entries(facts).map(fact));
}

/** `subject` goes before the diagnosis, where the cards are of several valves. */
function episodeCard(episode, end, subject) {
  const { latest, raised, cleared, actions, verdict } = episode;
  const standing = episode.state !== "closed" && `standing for ${lasting(raised, end ?? raised)}`;
  const facts = {
    Size: capital(latest.size),
    Outlook: !cleared && !verdict && capital(latest.outlook),
    "Next check": !subject && !verdict && latest.check,
    Evidence: latest.message,
    Began: !subject && `About ${moment(latest.since)}`,
    Raised: joined(
      [instant(raised), cleared ? `cleared after ${lasting(raised, cleared)}` : standing],
      ", ",
    ),
    "Shared by": sharersOf(episode),
    "Back in service": verdict?.verdict === "repaired" && moment(verdict.at),
    "After the verdict": verdict?.outcome,
  };
  const about = [
    latest.kind === "process" && latest.causes.length && "Process alarm",
    sureness(episode),
    age(episode, end),
    cleared && "Cleared",
    handling(episode),
  ];
  return element(
    "section.card.episode",
    element(
      "div.bar",
      element(
        "div.title",
        element("h2", subject && [subject, ": "], diagnosis(latest)),
        element("span.quiet", joined(about)),
      ),
      LIVE && actionButtons(episode),
    ),
    factList(facts),
    actions.length && element("ul.log", actions.map(loggedAction)),
  );
}
