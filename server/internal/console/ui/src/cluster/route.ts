import { clusterLink } from "../route";

/** The address of a page of the cluster, such as "nodes", or of one thing on it. */
export const linkTo = (...path: (string | number)[]) => [clusterLink, ...path.map(encodeURIComponent)].join("/");

export function clusterRoute() {
  const [path = "", ...search] = location.hash.split("?");
  const [, , page = "", id = ""] = path.split("/");
  return { page, id, parameters: new URLSearchParams(search.join("?")) };
}
