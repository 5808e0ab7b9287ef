// The plots without a time axis: characteristics, and how well each model fits.

const FAMILIES = {
  trend: "Physics alone",
  gp: "Gaussian process",
  pca: "PCA",
  pls: "PLS",
  mlp: "Neural network",
};
const withUnit = (tag) => tagTitle(tag) + (tag.unit ? ` (${tag.unit})` : "");

function against(series, keep = () => true) {
  const rows = [...series.start.keys()].filter((at) => keep(series.start[at] + series.length[at]));
  return {
    x: rows.map((at) => series.opening[at]),
    y: rows.map((at) => series.expected[at] + series.deviation[at] + series.correction[at]),
  };
}

function scatterCard(title, relation, legend, [x, measured], draw, canvas) {
  const curve = unpacked(relation.baseline);
  const { start, end } = extent(x);
  const y = [
    ...measured,
    ...curve.value.filter((_, at) => curve.opening[at] >= start && curve.opening[at] <= end),
  ];
  const ranges = [x, y].map((values) => new Bokeh.Range1d(extent(values, 0.12)));
  const plot = newPlot({ height: 270, x_range: ranges[0], y_range: ranges[1] });
  const [left, right] = relation.baseline.learned;
  plot.vstrip({ x0: [left], x1: [right], fill_color: BAND, fill_alpha: 0.45, line_color: null });
  draw(plot);
  plot.line({ x: curve.opening, y: curve.value, color: GREY, line_dash: "7 3", line_width: 2 });
  const reset = () => [x, y].forEach((values, axis) => ranges[axis].setv(extent(values, 0.12)));
  const corrected = relation.kind === "position" ? "" : ", at usual conditions";
  return element(
    "section.card",
    element("h3", title),
    key(["dashed", "baseline"], ...legend, ["band", "learned range"]),
    element("p.quiet.small", withUnit(relation.target) + corrected),
    canvas.place(plot, zoomable(plot, "both", reset)),
    element("p.quiet.small", { align: "right" }, withUnit(relation.driver)),
  );
}

function characteristic(relation, valve, canvas) {
  const earlier = against(relation.whole, (time) => time < valve.now);
  const now = against(relation.whole, (time) => time >= valve.now);
  // A rare trip to the end of travel must not squeeze the working range into a corner.
  const usual = (axis) =>
    [earlier, now].flatMap((dots) => [0.02, 0.98].map((share) => quantile(dots[axis], share)));
  const all = [[...usual("x"), ...relation.baseline.learned], usual("y")];
  const draw = (plot) => {
    plot.scatter({ ...earlier, color: "#b4bac1", size: 4, line_color: null });
    plot.scatter({ ...now, color: INK, size: 4.5, line_color: null, fill_alpha: 0.8 });
  };
  const title =
    relation.kind === "flow"
      ? "Flow characteristic"
      : `${tagTitle(relation.target)} against ${relation.driver.label}`;
  const legend = [
    ["dot", `since ${shortDay(valve.now)} ${moment(valve.now).slice(11)}`],
    ["faint", "earlier"],
  ];
  return scatterCard(title, relation, legend, all, draw, canvas);
}

/** The path of the last samples, where stiction shows as steps and backlash as a loop. */
function signature(relation, canvas) {
  const path = against(relation.finer.at(-1));
  if (!path.y.some(Number.isFinite)) return null;
  const draw = (plot) => plot.line({ ...path, color: INK, line_alpha: 0.7 });
  const title = `${tagTitle(relation.target)} against command, sample by sample`;
  const legend = [["line", `last ${plural(path.x.length, "sample")}`]];
  return scatterCard(title, relation, legend, [path.x, path.y], draw, canvas);
}

function characteristics(valve, canvas) {
  return valve.relations
    .filter((relation) => relation.driver)
    .flatMap((relation) => [
      characteristic(relation, valve, canvas),
      relation.driver.role === "command" && relation.finer.at(-1) && signature(relation, canvas),
    ]);
}

/** The mean of the present deviations, and their standard deviation. */
function presentDeviation({ start, length, deviation, spread }, since) {
  const rows = [...start.keys()].filter(
    (at) => start[at] + length[at] >= since && !isNaN(deviation[at]),
  );
  const mean = (value) => rows.reduce((sum, at) => sum + value(at), 0) / rows.length;
  const centre = mean((at) => deviation[at]);
  return [centre, Math.sqrt(mean((at) => spread[at] ** 2 + (deviation[at] - centre) ** 2))];
}

function histogram(relation, valve, canvas) {
  const [x, top] = [0, 1].map((column) => relation.validation.histogram.map((bin) => bin[column]));
  const [centre, width] = presentDeviation(relation.whole, valve.now);
  const [ends, most] = [[centre - 2 * width, centre + 2 * width], Math.max(...top)];
  const plot = newPlot({
    height: 130,
    min_border_left: 5,
    y_axis_type: null,
    x_range: new Bokeh.Range1d(extent([...x, ...ends])),
    y_range: new Bokeh.Range1d({ start: 0, end: 1.25 * most }),
  });
  plot.vbar({ x, top, width: x[1] - x[0], color: FAINT });
  plot.line({ x: ends, y: [1.12 * most, 1.12 * most], color: INK, line_width: 2 });
  plot.scatter({ x: [centre], y: [1.12 * most], color: INK, size: 7 });
  const now = !isNaN(centre) && ["dot", `now: ${figure(centre, 2)} ± ${figure(2 * width, 2)} (2σ)`];
  return [key(["bars", "residuals in the healthy history"], now), canvas.place(plot)];
}

function validation(relation, valve, canvas) {
  const { errors, chosen, final_error, pruned } = relation.validation;
  const rows = Object.entries(errors).map(([family, error]) => {
    const bar = element("i");
    bar.style.width = `${(100 * error) / Math.max(...Object.values(errors))}%`;
    const name = (FAMILIES[family] ?? capital(family)) + (family === chosen ? " (chosen)" : "");
    return element(
      family === chosen ? "tr.chosen" : "tr",
      element("td", name),
      element("td", figure(error, 3)),
      element("td", bar),
    );
  });
  return element(
    "section.card",
    element("h3", withUnit(relation.target)),
    histogram(relation, valve, canvas),
    element(
      "table.errors.small",
      element(
        "tr",
        element("th", "Model"),
        element("th", { colSpan: 2 }, "Mean error in cross-validation"),
      ),
      rows,
    ),
    element(
      "p.quiet.small",
      rows.length > 1 &&
        "The simplest model that is not clearly worse is chosen, unless one was asked for. ",
      `Error on the held-out last block: ${figure(final_error, 3)}.`,
      pruned.length && ` Inputs dropped: ${pruned.join(", ")}.`,
    ),
  );
}
