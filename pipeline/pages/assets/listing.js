// Selects a page of the report's list, which has no server to ask.

const PAGE = 500; // lines

/** Look typed words up in the index that the report carries for each line. */
function lookUp(search) {
  const unaccented = (word) => word.normalize("NFKD").toUpperCase().replace(/\p{M}/gu, "");
  const tests = search.split(/\s+/).map((word) => {
    const parts = unaccented(word).match(/\p{N}+|\p{L}+/gu) ?? [];
    const [pattern, likeTime] = [new RegExp(parts.join(" ?"), "iu"), /\d[-:]\d/.test(word)];
    return ([words, times]) =>
      pattern.test(words) || (likeTime && times.some((time) => instant(time).includes(word)));
  });
  return (index) => tests.every((test) => test(index));
}

function selected({ entries, areas, indexes }, { group, area, search }) {
  const finds = lookUp(search);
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
