// Selects a page of the report's list, as live/fleet.py and live/search.py do for the fleet page.

const PAGE = 500; // lines
const TIMES = /\d{4}-\d\d-\d\d( \d\d:\d\d)?/g;
let searchable = new Map(); // by entry; it holds times, so another zone needs another

const folded = (text) =>
  text
    .normalize("NFKD")
    .toUpperCase()
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]/gu, "");

/** What an entry's line shows, and what its other alarms would. */
function textsOf(entry, report) {
  const walker = document.createTreeWalker(listRow(entry, report), NodeFilter.SHOW_TEXT);
  const texts = entry.episodes.flatMap(({ latest }) => [...latest.causes, latest.message]);
  while (walker.nextNode()) texts.push(walker.currentNode.data);
  return {
    words: [entry.valve, ...texts.map((text) => text.replace(TIMES, ""))].map(folded).join(" "),
    times: texts.join(" ").match(TIMES)?.join(" ") ?? "",
  };
}

function selected(report, { group, area, search }) {
  const words = search.split(/\s+/).filter(folded);
  const found = (entry) => {
    if (!searchable.has(entry)) searchable.set(entry, textsOf(entry, report));
    const texts = searchable.get(entry);
    const isTime = (word) => /\d[-:]\d/.test(word) && texts.times.includes(word);
    return words.every((word) => texts.words.includes(folded(word)) || isTime(word));
  };
  return report.entries.filter(
    (entry) =>
      ["", entry.group].includes(group) &&
      ["", entry.details.area].includes(area) &&
      (!words.length || found(entry)),
  );
}

function listing(report, chosen) {
  const [entries, counts] = [selected(report, chosen), {}];
  for (const { group } of report.entries) counts[group] = (counts[group] ?? 0) + 1;
  const pages = Math.max(Math.ceil(entries.length / PAGE), 1);
  const page = Math.min(chosen.page, pages);
  const entry = report.entries.find(({ valve }) => valve === chosen.valve);
  return {
    ...{ start: report.start, end: report.end, counts, page, pages },
    areas: [...new Set(report.entries.map(({ details }) => details.area))].filter(Boolean).sort(),
    matching: entries.length,
    first: (page - 1) * PAGE,
    entries: entries.slice((page - 1) * PAGE, page * PAGE),
    opened: entry && { entry },
  };
}
