import { clusterLink } from "../route";

/** The address of a page of the cluster, such as "nodes", or of one thing on it. */
export const linkTo = (...path: (string | number)[]) => [clusterLink, ...path.map(encodeURIComponent)].join("/");

export function clusterRoute() {
  const [path = "", ...search] = location.hash.split("?");
  const [, , page = "", id = ""] = path.split("/");
  return { page, id, parameters: new URLSearchParams(search.join("?")) };
}

/** Adds to an address those parameters that aren't empty. */
export function withParameters(link: string, parameters: Record<string, string>) {
  const search = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)).toString();
  return search ? `${link}?${search}` : link;
}

/** The address of the page in sight, with some of its parameters changed. */
export function linkHere(changes: Record<string, string>) {
  const { page, id, parameters } = clusterRoute();
  return withParameters(linkTo(...[page, id].filter(Boolean)), { ...Object.fromEntries(parameters), ...changes });
}
