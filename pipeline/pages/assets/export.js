// The list as a spreadsheet.

const EXPORTED = "kind causes confidence size message check outlook limit_at since alarm".split(
  " ",
);
const DETAILS = ["description", "area", "criticality"];
const FIGURES = ["findings", "sensitivity", ...(LIVE ? ["travel", "reversals"] : ["judged"])];

const figuresOf = ({ findings, sensitivity, wear, judged }) => ({
  findings: findings.map(({ name }) => name),
  sensitivity: sensitivity?.[0],
  travel: wear && Math.round(wear.travel),
  reversals: wear && Math.round(wear.reversals),
  judged: judged?.toFixed(3),
});

/** Save the entries, with a row for each listed alarm. Times within text are in the `zone`. */
function exportList(entries, end) {
  const last = ["raised", "cleared", "handling", "notes", ...DETAILS, ...FIGURES, "zone"];
  const rows = entries.flatMap((entry) =>
    (entry.episodes.length ? entry.episodes : [null]).map((episode) => [
      entry.valve,
      GROUPS[entry.group],
      entry.status,
      ...EXPORTED.map((name) => episode?.latest[name]),
      ...[episode?.raised, episode?.cleared, episode && handling(episode)],
      joined(
        [
          ...remarksOn(entry),
          ...(episode?.actions ?? []).map(({ by, note }) => note && `${by}: ${note}`),
        ],
        "; ",
      ),
      ...DETAILS.map((name) => entry.details[name]),
      ...FIGURES.map((name) => figuresOf(entry)[name]),
      zoneName(),
    ]),
  );
  // The apostrophe keeps a spreadsheet from taking text for a formula.
  const cell = (value) =>
    `"${[value ?? ""]
      .flat()
      .join(", ")
      .replace(/^\s*[=+@-]/, "'$&")
      .replaceAll('"', '""')}"`;
  const header = ["valve", "state", "status", ...EXPORTED, ...last];
  const text = [header, ...rows].map((row) => `${row.map(cell).join(",")}\r\n`).join("");
  const href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  element("a", { href, download: `valves-${day(end ?? Date.now())}.csv` }).click();
  URL.revokeObjectURL(href);
}
