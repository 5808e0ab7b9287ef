// A valve's daily figures, which the monitor keeps. Their days run from midnight UTC.

const LISTED_DAYS = 14;

function dailyBars(days, name, title, canvas) {
  const [x, top] = [days.map(({ start }) => start + DAY / 2), days.map((one) => one[name])];
  const plot = newPlot({
    height: 150,
    x_axis_type: "datetime",
    x_range: new Bokeh.Range1d(extent(x, 0, DAY)),
    y_range: new Bokeh.Range1d({ start: 0, end: 1.1 * Math.max(...top, 1) }),
  });
  plot.yaxis.ticker = new Bokeh.BasicTicker({ desired_num_ticks: 4 });
  plot.xgrids[0].ticker = timeAxis(plot.xaxes[0], 4);
  plot.vbar({ x, top, width: 0.7 * DAY, color: days.map(({ cycle }) => (cycle ? INK : FAINT)) });
  const legend = days.some(({ cycle }) => cycle) && key(["solid", "days on which it cycled"]);
  return element("section.card", element("h3", title), legend, canvas.place(plot));
}

function dailyTable(days, pv) {
  const percent = (share) => `${Math.round(100 * share)}%`;
  const columns = {
    "Day (UTC)": ({ start }) => utcDay(start),
    "In use": ({ hours }) => `${figure(hours, 2)} h`,
    Travel: ({ travel }) => percent(travel / 100),
    Reversals: ({ reversals }) => `${Math.round(reversals)}`,
    Cycle: ({ cycle, cycling }) =>
      cycle ? `${duration(1000 * cycle)}, for ${percent(cycling)}` : "–",
    Automatic: ({ automatic }) => percent(automatic),
    "At low stop": ({ at_low }) => percent(at_low),
    "At high stop": ({ at_high }) => percent(at_high),
    [`Mean error (${pv?.unit || NO_UNIT})`]: ({ error }) => figure(error, 2),
  };
  const row = (name, texts) =>
    element(
      "tr",
      texts.map((text) => element(name, text)),
    );
  const line = (one) =>
    row(
      "td",
      Object.values(columns).map((text) => text(one)),
    );
  const lines = days.slice(-LISTED_DAYS).reverse().map(line);
  return element(
    "details.card.days",
    element("summary", `The last ${plural(lines.length, "day")} in figures`),
    element("table.small", row("th", Object.keys(columns)), lines),
  );
}

function wear({ days, loop }, canvas) {
  const about = "Of the command, for 24 hours of use, in its history and since.";
  return [
    element("div.bar", element("h2", "Duty"), element("span.quiet.small", about)),
    element(
      "div.grid.daily",
      dailyBars(days, "travel", "Travel a day (% of the full stroke)", canvas),
      dailyBars(days, "reversals", "Reversals a day", canvas),
    ),
    dailyTable(days, loop.find(({ target }) => target.role === "setpoint")?.target),
  ];
}
