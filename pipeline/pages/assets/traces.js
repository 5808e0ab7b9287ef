// Turns stretches into the lines and areas of a trend.

const TRACES = [
  "time",
  "measured",
  "expected",
  "low",
  "high",
  "least",
  "most",
  "score",
  "unjudged",
  "reason",
];

/** Put a finer series in the place of the stretches that it covers, cutting those at its ends. */
function spliced(whole, finer, period) {
  const [first, last] = [finer.start[0] - period, finer.start.at(-1) + period];
  const before = whole.start.findLastIndex((start) => start <= first) + 1;
  const after = whole.start.findLastIndex((start, at) => start + whole.length[at] < last) + 1;
  const join = ([name, own]) => [
    name,
    [...own.slice(0, before), ...finer[name], ...own.slice(after)],
  ];
  const series = Object.fromEntries(Object.entries(whole).map(join));
  const { start, length } = series;
  const [previous, next] = [before - 1, before + finer.start.length];
  if (before) length[previous] = Math.min(length[previous], first - start[previous]);
  if (start[next] < last) [start[next], length[next]] = [last, start[next] + length[next] - last];
  return series;
}

/**
 * Make a point of each stretch, and break the lines wherever there were no readings.
 * A `sparse` series also lacks the stretches in which its comparison did not apply.
 */
function traced(series, period, deviations, [first, last], sparse) {
  const points = Object.fromEntries(TRACES.map((name) => [name, []]));
  const unjudged = { left: [], right: [], share: [] };
  const push = (columns, row) =>
    Object.keys(columns).forEach((name) => columns[name].push(row[name] ?? NaN));
  let reached = first;
  const skipTo = (start) => {
    if (start - reached <= period) return;
    push(points, { time: (reached + start) / 2, unjudged: +!sparse });
    if (!sparse) push(unjudged, { left: reached, right: start, share: 1 });
  };
  series.start.forEach((start, at) => {
    skipTo(start);
    reached = start + series.length[at] + period;
    const of = (name) => series[name]?.[at] ?? NaN; // a tag of the loop has only its readings
    const measured = deviations ? of("deviation") : of("measured");
    const expected = measured - of("deviation");
    // The extremes of a deviation are not kept, so its spread stands for them.
    const [dip, peak] = deviations ? [2 * of("spread"), 2 * of("spread")] : [of("dip"), of("peak")];
    push(points, {
      time: start + series.length[at] / 2,
      measured,
      expected,
      low: expected - of("below"),
      high: expected + of("above"),
      least: measured - dip,
      most: measured + peak,
      score: of("score"),
      unjudged: of("unjudged"),
      reason: of("reason"),
    });
    const share = of("unjudged");
    if (unjudged.right.at(-1) === start && unjudged.share.at(-1) === share)
      unjudged.right.splice(-1, 1, reached);
    else if (share) push(unjudged, { left: start, right: reached, share });
  });
  skipTo(last);
  return { points, unjudged };
}
