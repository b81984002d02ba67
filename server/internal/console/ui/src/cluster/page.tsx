import type { ComponentChildren } from "preact";
import { EventsPage } from "./events";
import { NodePage, NodesPage } from "./nodes";
import { Protection } from "./protection";
import { RangePage } from "./range";
import { RangesPage } from "./ranges";
import { clusterRoute, linkTo } from "./route";
import { Summary } from "./summary";
import { Workload } from "./workload";
import "./page.css";

/** The cluster's pages, in the order of their tabs. Each is at #/cluster/PATH, and one thing of it at #/cluster/PATH/ID. */
const pages: { path: string; title: string; show: (id: string) => ComponentChildren }[] = [
  { path: "", title: "Overview", show: () => <Summary /> },
  { path: "nodes", title: "Nodes", show: (id) => (id ? <NodePage key={id} id={id} /> : <NodesPage />) },
  { path: "ranges", title: "Ranges", show: (id) => (id ? <RangePage key={id} id={id} /> : <RangesPage />) },
  { path: "events", title: "Events", show: () => <EventsPage /> },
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
      {current?.show(route.id)}
    </>
  );
}
