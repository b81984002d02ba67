// The whole route is in the URL's fragment, which a browser sends to no server, and so to no log.
import { useLayoutEffect, useState } from "preact/hooks";

export interface Query {
  filter: string;
  select: string;
  orderBy: string;
  /** An exact time, for a table as it was then. */
  asOf?: string;
}

/** A page of a query's result: its number, and the token that the page before gave. Both are empty for the first. */
export interface Position {
  page: string;
  from: string;
}

/** Leaves out the parameters that are empty. */
export function linkWith(path: string, all: object = {}) {
  const parameters = new URLSearchParams(Object.entries(all).filter(([, value]) => value)).toString();
  return parameters ? `${path}?${parameters}` : path;
}

/** Returns a parameter of the page's address, or "". */
export const parameter = (name: string) => new URLSearchParams(location.hash.replace(/^[^?]*/, "")).get(name) ?? "";

export const dataLink = (account = "", table = "", query?: Query & Partial<Position>) =>
  linkWith(["#/data", ...[account, table].filter(Boolean).map(encodeURIComponent)].join("/"), query);

export const clusterLink = "#/cluster";
export const auditLink = "#/audit";
export const keysLink = (account: string) => `#/keys/${encodeURIComponent(account)}`;
export const changesLink = (account: string, table: string) =>
  `#/changes/${encodeURIComponent(account)}/${encodeURIComponent(table)}`;

function parse() {
  const [path = ""] = location.hash.split("?");
  const [, section = "", account = "", table = ""] = path.split("/");
  const query = {
    filter: parameter("filter"),
    select: parameter("select"),
    orderBy: parameter("orderBy"),
    asOf: parameter("asOf"),
  };
  return { section, account, table, query: { ...query, page: parameter("page"), from: parameter("from") } };
}

export function useRoute() {
  const [, redraw] = useState(0);
  // An ordinary effect runs after the next paint, and would miss a change before then.
  useLayoutEffect(() => {
    const follow = () => redraw((n) => n + 1);
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return parse();
}
