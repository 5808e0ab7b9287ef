// A valve's hourly opening, against what the plant's other tags predict.

function openingCard({ title, start, actual, predicted }, canvas) {
  const x = actual.map((_, hour) => start + ((hour + 0.5) * DAY) / 24);
  const plot = newPlot({
    height: 200,
    x_axis_type: "datetime",
    x_range: new Bokeh.Range1d(extent(x, 0, DAY / 24)),
    y_range: new Bokeh.Range1d(extent([...actual, ...predicted])),
  });
  plot.xgrids[0].ticker = timeAxis(plot.xaxes[0], 4);
  const gapped = (values) => values.map((value) => value ?? NaN);
  plot.line({ x, y: gapped(actual), color: INK });
  plot.line({ x, y: gapped(predicted), ...DASHED });
  return element(
    "section.card",
    element("h3", `${title}: opening (% of travel)`),
    key(["line", "actual"], ["dashed", "predicted"]),
    canvas.place(plot),
  );
}

function witnesses({ text, plots }, canvas) {
  return (
    text &&
    element(
      "div.witnesses",
      element("div.bar", element("h2", "Against the rest of the plant")),
      element("p.card", `${text}.`),
      plots.map((one) => openingCard(one, canvas)),
    )
  );
}
