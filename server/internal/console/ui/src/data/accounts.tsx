import { call } from "../api";
import { Problem, Sheet } from "../controls";
import { rate, size, whole } from "../format";
import { useLoad } from "../hooks";
import { dataLink, keysLink } from "../route";
import { useSearch } from "./search";

interface Account {
  name: string;
  tables: number;
  bytes: number | null;
  rateLimit: number;
}

export function AccountsPage({ linked }: { linked: boolean }) {
  const { value, error } = useLoad((signal) => call<Account[] | null>("accounts", {}, { signal }), [], 5000);
  const { box, found, note } = useSearch("Find an account", value ?? []);
  const head = (
    <>
      <th>Account</th>
      <th class="number">Tables</th>
      <th class="number">Size</th>
      <th class="number">Rate limit</th>
      <th class="number">Access</th>
    </>
  );
  return (
    <>
      <div class="bar">
        <h1>Accounts</h1>
        {box}
      </div>
      <Problem error={error} />
      {value === undefined && !error && <p class="card blank">Reading…</p>}
      {value === null && <p class="card blank">Unknown without a quorum. This node has not heard from one since it started.</p>}
      {value?.length === 0 && <p class="card blank">The cluster has no accounts.</p>}
      {found.length > 0 && (
        <Sheet label="Accounts" head={head}>
          {found.map((account) => (
            <tr key={account.name}>
              <td>{linked ? <a href={dataLink(account.name)}>{account.name}</a> : account.name}</td>
              <td class="number">{whole(account.tables)}</td>
              <td class="number">{size(account.bytes)}</td>
              <td class="number">{account.rateLimit ? rate(account.rateLimit) : "none"}</td>
              <td class="number">
                <a href={keysLink(account.name)} aria-label={`Keys of ${account.name}`}>
                  Keys
                </a>
              </td>
            </tr>
          ))}
        </Sheet>
      )}
      {note}
    </>
  );
}
