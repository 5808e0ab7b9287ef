// Selects a page of the report's list, which has no server to ask.

const PAGE = 500; // lines

/** Apply the server's rules of search to the index that it made of each line. */
function lookUp(search, [rewrites, likeTime]) {
  const rewrite = (text, [from, to]) => text.replace(RegExp(from, "g"), to);
  const typed = search.normalize("NFKD").toUpperCase().split(/\s+/);
  const sought = typed.map((word) => [word, RegExp(rewrites.reduce(rewrite, word))]);
  const when = (word, times) => word.match(likeTime) && times.map(instant).join(" ").includes(word);
  return ([words, times]) => sought.every(([word, form]) => form.test(words) || when(word, times));
}

function selected({ entries, areas, indexes, rules }, { group, area, search }) {
  const finds = lookUp(search, rules);
  return entries.filter(
    (entry, at) =>
      ["", entry.group].includes(group) &&
      (!area || areas[area].includes(entry.details.area)) &&
      finds(indexes[at]),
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
    areas: Object.keys(report.areas),
    matching: entries.length,
    first: (page - 1) * PAGE,
    entries: entries.slice((page - 1) * PAGE, page * PAGE),
    opened: entry && { entry },
  };
}
