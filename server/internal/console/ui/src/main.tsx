import { render } from "preact";
import { useLayoutEffect } from "preact/hooks";
import { AuditPage } from "./access/audit";
import { KeysPage } from "./access/keys";
import { ClusterPage } from "./cluster/page";
import { Button } from "./controls";
import { AccountsPage } from "./data/accounts";
import { TablePage } from "./data/table";
import { TablesPage } from "./data/tables";
import { LivePage } from "./history/live";
import { auditLink, clusterLink, dataLink, useRoute } from "./route";
import { hideEarlierVisits, signOut, useSession, type Viewer } from "./session";
import { Resume, SignIn, SignInAgain } from "./sign_in";
import { ignoreStrayClicks } from "./stray_clicks";
import "uplot/dist/uPlot.min.css";
import "./style.css";

const describe = (viewer: Viewer) =>
  viewer.role === "developer" ? "Development" : [viewer.account || "Operator", viewer.credential, ...viewer.roles].join(" · ");

function Console({ viewer }: { viewer: Viewer }) {
  const { section, query, ...place } = useRoute();
  const inAudit = section === "audit";
  const atHome = !["cluster", "audit", "data", "keys", "changes"].includes(section);
  const inCluster = section === "cluster" || (atHome && viewer.role === "operator");
  const inData = !inCluster && !inAudit;
  const account = place.account || (viewer.role === "account" || atHome ? viewer.account : "");
  const seesAll = viewer.role !== "account";
  useLayoutEffect(() => {
    document.title = `${inCluster ? "Cluster" : inAudit ? "Audit" : place.table || account || "Accounts"} · Trestle`;
    return () => void (document.title = "Trestle");
  });

  const page = () => {
    if (inCluster) return <ClusterPage />;
    if (inAudit) return <AuditPage />;
    if (!account) return <AccountsPage linked={viewer.role === "developer"} />;
    if (section === "keys") return <KeysPage key={account} account={account} />;
    if (!place.table) return <TablesPage key={account} account={account} />;
    if (section === "changes") return <LivePage key={`${account}/${place.table}`} place={place} />;
    return <TablePage key={`${account}/${place.table}`} place={place} query={query} />;
  };
  return (
    <>
      <header>
        <Brand />
        <nav aria-label="Sections">
          <a href={dataLink(viewer.account)} aria-current={inData ? "page" : undefined}>
            {viewer.role === "operator" ? "Accounts" : "Data"}
          </a>
          {seesAll && (
            <a href={clusterLink} aria-current={inCluster ? "page" : undefined}>
              Cluster
            </a>
          )}
          {seesAll && (
            <a href={auditLink} aria-current={inAudit ? "page" : undefined}>
              Audit
            </a>
          )}
        </nav>
        <span class="muted who" title={describe(viewer)}>
          {describe(viewer)}
        </span>
        {viewer.role !== "developer" && <Button onClick={signOut}>Sign out</Button>}
      </header>
      <main>
        {inData && account && (
          <nav class="trail" aria-label="Path">
            {seesAll && <a href={dataLink()}>Accounts</a>}
            {(place.table || (section === "keys" && viewer.role !== "operator")) && <a href={dataLink(account)}>{account}</a>}
          </nav>
        )}
        {page()}
      </main>
    </>
  );
}

function Brand() {
  return (
    <span class="brand">
      <img src="icon.svg" alt="" width={24} height={24} />
      Trestle
    </span>
  );
}

function App() {
  const { round, viewer, lapse } = useSession();
  if (!viewer) {
    return (
      <main class="entrance">
        <Brand />
        {round === 0 ? <Resume reason={lapse} /> : <SignIn />}
      </main>
    );
  }
  return (
    <>
      <div key={round} hidden={Boolean(lapse)}>
        <Console viewer={viewer} />
      </div>
      {lapse && <SignInAgain viewer={viewer} reason={lapse} />}
    </>
  );
}

hideEarlierVisits();
ignoreStrayClicks();
render(<App />, document.body);
