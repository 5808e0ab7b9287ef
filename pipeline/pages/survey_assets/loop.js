// One loop's pictures: pv and setpoint, command and position, and pv against command.

const [COMMAND, POSITION] = ["#1665c1", "#d9730d"];
const MOST_DOTS = 250; // in view, for each sample to get its own
const canvas = new Canvas();

async function samplesOf(packed) {
  const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const loop = await new Response(stream).json();
  return { ...loop, series: unpacked(loop.series) };
}

/** A range for the values that a few spikes do not flatten. */
function frameOf(values) {
  const [low, high] = [quantile(values, 0.005), quantile(values, 0.995)];
  const near = (value) => Math.abs(value - (low + high) / 2) <= 2 * (high - low);
  return extent(high > low ? values.filter(near) : values);
}

function picturesOf(valve, { series, period, whole, manual, units }) {
  const { time } = series;
  const has = (role) => role in series;
  const drive = has("command") ? "command" : "position";
  const answer = ["pv", "flow", "position"].find((role) => has(role) && role !== drive);
  const [all, dots, path] = [source(series), source(), source({ x: [], y: [] })];
  const xRange = new Bokeh.Range1d({ start: time[0], end: time.at(-1) });
  const showAll = () => show(time[0], time.at(-1));
  const rows = [["pv", "setpoint"], ["command", "position"], ["flow"]]
    .map((roles) => (has("pv") || roles[0] !== "flow" ? roles : ["flow", "setpoint"]))
    .map((roles) => roles.filter(has))
    .filter((roles) => roles.length && roles[0] !== "setpoint");
  const looks = {
    command: ["command", { line_color: COMMAND }],
    position: ["position", { line_color: POSITION }],
    setpoint: ["dashed", { line_color: GREY, line_dash: "dashed", line_width: 1.5 }],
  };
  const lookOf = (role) => looks[role] ?? ["line", { line_color: INK }];

  const trends = rows.map((roles) => {
    const plot = newPlot({ height: 210, x_range: xRange, y_range: new Bokeh.Range1d() });
    plot.xgrids[0].ticker = timeAxis(plot.xaxes[0]);
    for (const [left, right] of manual) {
      const shade = { fill_color: FAINT, fill_alpha: 0.3, line_color: null, level: "underlay" };
      plot.add_layout(new Bokeh.BoxAnnotation({ left, right, ...shade }));
    }
    for (const role of roles) {
      const [at, look] = [{ x: field("time"), y: field(role) }, lookOf(role)[1]];
      plot.line({ ...at, source: all, ...look });
      if (role !== "setpoint") plot.scatter({ ...at, source: dots, size: 4, color: look.line_color });
    }
    return { plot, roles };
  });
  const [across, up] = [new Bokeh.Range1d(), new Bokeh.Range1d()];
  const laps = newPlot({ height: 400, x_range: across, y_range: up });
  const lap = { x: field("x"), y: field("y"), source: path };
  const joins = laps.line({ ...lap, line_color: GREY, line_alpha: 0.6 });
  laps.scatter({ ...lap, size: 3, color: INK, alpha: 0.45 });
  const said = element("p.quiet.small", { id: "detail" });

  function follow() {
    const { start, end } = xRange;
    const from = Math.max(time.findLastIndex((one) => one <= start), 0);
    const to = time.findIndex((one) => one >= end) + 1 || time.length;
    const cut = ([role, values]) => [role, values.slice(from, to)];
    const seen = Object.fromEntries(Object.entries(series).map(cut));
    for (const { plot, roles } of trends)
      plot.y_range.setv(frameOf(roles.flatMap((role) => seen[role])));
    const few = to - from <= MOST_DOTS;
    dots.data = few ? seen : Object.fromEntries(Object.keys(series).map((role) => [role, []]));
    const complete = whole.some(([first, last]) => first <= start + period && end - period <= last);
    said.textContent = complete
      ? `Every sample is shown, ${duration(period)} apart.`
      : "Away from the evidence, only the highest and lowest samples are shown.";
    if (!answer) return;
    path.data = { x: seen[drive], y: seen[answer] };
    joins.visible = complete;
    across.setv(frameOf(seen[drive]));
    up.setv(frameOf(seen[answer]));
  }

  function show(start, end) {
    xRange.setv({ start: Math.max(start, time[0]), end: Math.min(end, time.at(-1)) });
    follow();
  }

  xRange.change.connect(follow);
  const spans = valve.details.map(({ start, end }) => [+new Date(start), +new Date(end)]);
  const views = [...spans, ...(spans.length ? [] : whole.slice(0, 1)), [time[0], time.at(-1)]];
  const labels = spans.length ? valve.findings.map((name) => `Evidence: ${name}`) : ["Latest"];
  show(...views[0]);
  const titleOf = (role) => (units[role] ? `${role} (${units[role]})` : role);
  const trend = ({ plot, roles }, at) =>
    element(
      "div.trend",
      key(
        ...roles.map((role) => [lookOf(role)[0], titleOf(role)]),
        !at && manual.length && ["peaks", "out of automatic"],
      ),
      canvas.place(plot, zoomable(plot, "width", showAll)),
    );
  return element(
    "div.pictures",
    element(
      "section.card",
      { id: "trends" },
      choices([...labels, "Whole record"], 0, (at) => show(...views[at])),
      trends.map(trend),
      said,
      element("p.quiet.small", "Drag to zoom in, and double-click for the whole record."),
    ),
    answer &&
      element(
        "section.card",
        { id: "laps" },
        element("h2", `${titleOf(answer)} against ${titleOf(drive)}`),
        element("p.quiet.small", "For the time in view. In a fast loop, stiction draws a box."),
        canvas.place(laps),
      ),
  );
}
