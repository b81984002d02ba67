import type { ComponentChildren } from "preact";
import { Protection } from "./protection";
import { clusterRoute, linkTo } from "./route";
import { Summary } from "./summary";
import { Workload } from "./workload";
import "./page.css";

/** The cluster's pages, in the order of their tabs. Each is at #/cluster/PATH. */
const pages: { path: string; title: string; show: () => ComponentChildren }[] = [
  { path: "", title: "Overview", show: () => <Summary /> },
  { path: "workload", title: "Workload", show: () => <Workload /> },
  { path: "protection", title: "Protection", show: () => <Protection /> },
];

export function ClusterPage() {
  const route = clusterRoute();
  const current = pages.find(({ path }) => path === route.page) ?? pages[0];
  return (
    <>
      <nav class="cluster-tabs" aria-label="Cluster">
        {pages.map((page) => (
          <a key={page.path} href={page.path ? linkTo(page.path) : linkTo()} aria-current={page === current ? "page" : undefined}>
            {page.title}
          </a>
        ))}
      </nav>
      {current?.show()}
    </>
  );
}
