// The plots without a time axis: characteristics, and how well each model fits.

const FAMILIES = {
  trend: "Physics alone",
  gp: "Gaussian process",
  pca: "PCA",
  pls: "PLS",
  mlp: "Neural network",
};
const withUnit = (tag) => `${tagTitle(tag)} (${unitOf(tag)})`;

function against(series, keep = () => true) {
  const rows = [...series.start.keys()].filter((at) => keep(series.start[at] + series.length[at]));
  return {
    x: rows.map((at) => series.opening[at]),
    y: rows.map((at) => series.measured[at] + series.correction[at]),
  };
}

/** A card with a plot of one tag against another, which holds the `values` of both axes. */
function scatterCard({ title, legend, tags, about = "", values, draw }, canvas) {
  const whole = tags.map((tag, at) => extent(values[at], 0.12, tag.resolution));
  const ranges = whole.map((ends) => new Bokeh.Range1d(ends));
  const plot = newPlot({ height: 270, x_range: ranges[0], y_range: ranges[1] });
  draw(plot);
  const reset = () => ranges.forEach((range, at) => range.setv(whole[at]));
  return element(
    "section.card",
    element("h3", title),
    key(...legend),
    element("p.quiet.small", withUnit(tags[1]), about),
    canvas.place(plot, zoomable(plot, "both", reset)),
    element("p.quiet.small", { align: "right" }, withUnit(tags[0])),
  );
}

function baselineCard(title, relation, legend, [x, measured], draw, canvas) {
  const curve = unpacked(relation.baseline);
  const { start, end } = extent(x);
  const seen = curve.value.filter(
    (_, at) => curve.opening[at] >= start && curve.opening[at] <= end,
  );
  const [left, right] = relation.baseline.learned;
  const card = {
    title,
    legend: [["dashed", "baseline"], ...legend, ["band", "learned range"]],
    tags: [relation.driver, relation.target],
    about: relation.target.role !== "position" && ", at usual conditions",
    values: [x, [...measured, ...seen]],
    draw(plot) {
      plot.vstrip({
        x0: [left],
        x1: [right],
        fill_color: BAND,
        fill_alpha: 0.45,
        line_color: null,
      });
      draw(plot);
      plot.line({ x: curve.opening, y: curve.value, color: GREY, line_dash: "7 3", line_width: 2 });
    },
  };
  return scatterCard(card, canvas);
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
    relation.target.role === "flow"
      ? "Flow characteristic"
      : `${tagTitle(relation.target)} against ${relation.driver.label}`;
  const legend = [
    ["dot", `since ${shortMoment(valve.now)}`],
    ["faint", "earlier"],
  ];
  return baselineCard(title, relation, legend, all, draw, canvas);
}

const moved = (values, tag) => quantile(values, 1) - quantile(values, 0) > tag.resolution;

/** The path of the last samples, where stiction shows as steps and backlash as a loop. */
function signature(relation, canvas) {
  const path = against(relation.finer.at(-1));
  if (!path.y.some(Number.isFinite) || !moved(path.x, relation.driver)) return null;
  const draw = (plot) => plot.line({ ...path, color: INK, line_alpha: 0.7 });
  const title = `${tagTitle(relation.target)} against command, sample by sample`;
  const legend = [["line", `last ${plural(path.x.length, "sample")}`]];
  return baselineCard(title, relation, legend, [path.x, path.y], draw, canvas);
}

/** For a valve with no position or flow: pv against command, where a sticking valve draws a box. */
function loopSignature({ loop }, canvas) {
  const [command, pv] = ["command", "pv"].map((role) =>
    loop.find((one) => one.target.role === role),
  );
  const [x, y] = [command, pv].map((one) => one?.finer.at(-1)?.measured);
  if (!x || !y?.some(Number.isFinite) || !moved(x, command.target)) return null;
  const card = {
    title: "PV against command, sample by sample",
    legend: [["line", `last ${plural(x.length, "sample")}`]],
    tags: [command.target, pv.target],
    values: [x, y],
    draw: (plot) => plot.line({ x, y, color: INK, line_alpha: 0.7 }),
  };
  return scatterCard(card, canvas);
}

function characteristics(valve, canvas) {
  const commanded = ({ driver, target }) => driver?.role === "command" && target.role !== "pv";
  const cards = valve.relations
    .filter((relation) => relation.driver)
    .flatMap((relation) => [
      characteristic(relation, valve, canvas),
      commanded(relation) && relation.finer.at(-1) && signature(relation, canvas),
    ]);
  return [...cards, !valve.relations.some(commanded) && loopSignature(valve, canvas)].filter(
    Boolean,
  );
}

/** The mean of the present deviations, and their standard deviation. */
function presentDeviation({ start, length, deviation, spread }, since) {
  const rows = [...start.keys()].filter(
    (at) => start[at] + length[at] >= since && !isNaN(deviation[at]),
  );
  const mean = (value) => sum(rows.map(value)) / rows.length;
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
    x_range: new Bokeh.Range1d(extent([...x, ...ends], 0.06, relation.target.step)),
    y_range: new Bokeh.Range1d({ start: 0, end: 1.25 * most }),
  });
  plot.vbar({ x, top, width: x[1] - x[0], color: FAINT });
  plot.line({ x: ends, y: [1.12 * most, 1.12 * most], color: INK, line_width: 2 });
  plot.scatter({ x: [centre], y: [1.12 * most], color: INK, size: 7 });
  const [mean, spread] = [centre, 2 * width].map((value) => quantity(value, relation.target, 2));
  const now = !isNaN(centre) && ["dot", `now: ${mean} ± ${spread} (2σ)`];
  return [key(["bars", "deviations in the healthy history"], now), canvas.place(plot)];
}

function validation(relation, valve, canvas) {
  const { errors, chosen, final_error, pruned } = relation.validation;
  const amount = (error) =>
    quantity(error, { ...relation.target, step: relation.target.step / 100 }, 3);
  const rows = Object.entries(errors).map(([family, error]) => {
    const bar = element("i");
    bar.style.width = `${(100 * error) / Math.max(...Object.values(errors))}%`;
    const name = (FAMILIES[family] ?? capital(family)) + (family === chosen ? " (chosen)" : "");
    return element(
      family === chosen ? "tr.chosen" : "tr",
      element("td", name),
      element("td", amount(error)),
      element("td", bar),
    );
  });
  return element(
    "section.card",
    element(
      "h3",
      withUnit(relation.target),
      element("span.quiet", `, against ${relation.against}`),
    ),
    histogram(relation, valve, canvas),
    rows.length > 1 &&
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
      rows.length > 1
        ? "The simplest model that is not clearly worse is chosen, unless one was asked for. "
        : `Mean error in cross-validation: ${amount(errors[chosen])}. `,
      `Error on the held-out last block: ${amount(final_error)}.`,
      pruned.length && ` Inputs dropped: ${pruned.join(", ")}.`,
    ),
  );
}
