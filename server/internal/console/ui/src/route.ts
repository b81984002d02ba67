// The whole route is in the URL's fragment, which a browser sends to no server, and so to no log.
import { useEffect, useState } from "preact/hooks";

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

export function dataLink(account = "", table = "", query?: Query & Partial<Position>) {
  const path = ["#/data", ...[account, table].filter(Boolean).map(encodeURIComponent)].join("/");
  const parameters = new URLSearchParams(Object.entries(query ?? {}).filter(([, value]) => value)).toString();
  return parameters ? `${path}?${parameters}` : path;
}

export const clusterLink = "#/cluster";
export const auditLink = "#/audit";
export const keysLink = (account: string) => `#/keys/${encodeURIComponent(account)}`;
export const changesLink = (account: string, table: string) =>
  `#/changes/${encodeURIComponent(account)}/${encodeURIComponent(table)}`;

function parse(hash: string) {
  const [path = "", ...search] = hash.split("?");
  const [, section = "", account = "", table = ""] = path.split("/");
  const parameters = new URLSearchParams(search.join("?"));
  const text = (name: string) => parameters.get(name) ?? "";
  const query = { filter: text("filter"), select: text("select"), orderBy: text("orderBy"), asOf: text("asOf") };
  return { section, account, table, query: { ...query, page: text("page"), from: text("from") } };
}

export function useRoute() {
  const [, redraw] = useState(0);
  useEffect(() => {
    const follow = () => redraw((n) => n + 1);
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return parse(location.hash);
}
