import { call } from "../api";
import { Problem, Sheet } from "../controls";
import { rate, size, whole } from "../format";
import { useLoad } from "../hooks";
import { dataLink } from "../route";
import { useSearch } from "./search";

interface Account {
  name: string;
  tables: number;
  bytes: number | null;
  rateLimit: number;
}

export function AccountsPage({ linked }: { linked: boolean }) {
  const { value, error } = useLoad((signal) => call<Account[]>("accounts", {}, { signal }), [], 5000);
  const { box, found, note } = useSearch("Find an account", value);
  const head = (
    <>
      <th>Account</th>
      <th class="number">Tables</th>
      <th class="number">Size</th>
      <th class="number">Rate limit</th>
    </>
  );
  return (
    <>
      <div class="bar">
        <h1>Accounts</h1>
        {box}
      </div>
      <Problem error={error} />
      <Sheet label="Accounts" head={head}>
        {found.map((account) => (
          <tr key={account.name}>
            <td>{linked ? <a href={dataLink(account.name)}>{account.name}</a> : account.name}</td>
            <td class="number">{whole(account.tables)}</td>
            <td class="number">{size(account.bytes)}</td>
            <td class="number">{account.rateLimit ? rate(account.rateLimit) : "none"}</td>
          </tr>
        ))}
      </Sheet>
      {note}
    </>
  );
}
