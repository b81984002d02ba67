/** Names the browser's time zone, which the charts and events are in, since the nodes' logs may be in another. */
export const zone = () =>
  new Intl.DateTimeFormat("en-GB", { timeZoneName: "shortOffset" })
    .formatToParts()
    .find(({ type }) => type === "timeZoneName")
    ?.value.replace("GMT", "UTC");
