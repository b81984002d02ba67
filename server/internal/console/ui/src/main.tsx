import { render } from "preact";
import { useEffect } from "preact/hooks";
import { call, hasCode, isBadCredential, session, setToken, tokenAccount } from "./api";
import { ClusterPage } from "./cluster/page";
import { Button, Problem } from "./controls";
import { AccountsPage } from "./data/accounts";
import { TablePage } from "./data/table";
import { TablesPage } from "./data/tables";
import { useLoad } from "./hooks";
import { clusterLink, dataLink, useRoute } from "./route";
import { SignIn } from "./sign_in";
import { ignoreStrayClicks } from "./stray_clicks";
import "uplot/dist/uPlot.min.css";
import "./style.css";

interface Viewer {
  role: "developer" | "operator" | "account";
  account: string;
  credential: string;
  roles: string[];
}

const describe = (viewer: Viewer) =>
  viewer.role === "developer" ? "Development" : [viewer.account || "Operator", viewer.credential, ...viewer.roles].join(" · ");

function Console({ viewer }: { viewer: Viewer }) {
  const { section, query, ...place } = useRoute();
  const inCluster = section === "cluster" || (section !== "data" && viewer.role === "operator");
  const account = place.account || (viewer.role === "account" || section !== "data" ? viewer.account : "");
  const seesAll = viewer.role !== "account";
  useEffect(() => {
    document.title = `${inCluster ? "Cluster" : place.table || account || "Accounts"} · Trestle`;
  });

  const page = () => {
    if (inCluster) return <ClusterPage />;
    if (!account) return <AccountsPage linked={viewer.role === "developer"} />;
    if (!place.table) return <TablesPage key={account} account={account} />;
    return <TablePage key={`${account}/${place.table}`} place={place} query={query} />;
  };
  return (
    <>
      <header>
        <Brand />
        <nav aria-label="Sections">
          <a href={dataLink(viewer.account)} aria-current={inCluster ? undefined : "page"}>
            {viewer.role === "operator" ? "Accounts" : "Data"}
          </a>
          {seesAll && (
            <a href={clusterLink} aria-current={inCluster ? "page" : undefined}>
              Cluster
            </a>
          )}
        </nav>
        <span class="muted who" title={describe(viewer)}>
          {describe(viewer)}
        </span>
        {viewer.role !== "developer" && <Button onClick={() => setToken(null)}>Sign out</Button>}
      </header>
      <main>
        {!inCluster && account && (
          <nav class="trail" aria-label="Path">
            {seesAll && <a href={dataLink()}>Accounts</a>}
            {place.table && <a href={dataLink(account)}>{account}</a>}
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
  const { value: viewer, error, reload } = useLoad(() => call<Viewer>("session", { account: tokenAccount() }), []);
  useEffect(() => session.addEventListener("change", reload), []);
  if (!error) return viewer ? <Console viewer={viewer} /> : null;
  return (
    <main class="entrance">
      <Brand />
      {isBadCredential(error) ? (
        <SignIn />
      ) : (
        <>
          <Problem error={error} />
          <Button onClick={reload}>Try again</Button>
          {hasCode(error, "AuthorizationPermissionMismatch") && <Button onClick={() => setToken(null)}>Sign out</Button>}
        </>
      )}
    </main>
  );
}

ignoreStrayClicks();
render(<App />, document.body);
