import { useLayoutEffect, useState } from "preact/hooks";
import { Button, Check, Field, Form } from "../controls";
import { counted, whole } from "../format";
import type { Holder, PlacedRange } from "./overview";
import { Polled } from "./polled";
import { BoundText, RangeMap } from "./range_map";
import { clusterRoute, linkHere } from "./route";

interface Found {
  ranges: PlacedRange[];
  holders: Holder[];
  found: number;
  page: number;
  pages: number;
}

function searchInLink() {
  const { parameters } = clusterRoute();
  return {
    text: parameters.get("text") ?? "",
    partitionKey: parameters.has("empty") ? "" : parameters.get("key"),
    node: parameters.get("node") ?? "",
    sort: parameters.get("sort") ?? "",
    descending: parameters.has("descending"),
    page: Math.min(Math.max(0, parseInt(parameters.get("page") ?? "") - 1 || 0), 1e6),
  };
}

type Search = ReturnType<typeof searchInLink>;

/** Goes back to the first page, unless the changes name another. */
const go = (changes: Record<string, string>) => (location.hash = linkHere({ page: "", ...changes }));

const sortBy = (sort: string, descending: boolean) => go({ sort, descending: descending ? "1" : "" });

export function RangesPage() {
  const search = searchInLink();
  return (
    <>
      <h1>Ranges</h1>
      <Finder search={search} />
      <Polled<Found> call="ranges" args={search} pause={2000}>
        {(found) => <Results search={search} found={found} />}
      </Polled>
    </>
  );
}

function Finder({ search }: { search: Search }) {
  const [text, setText] = useState("");
  const [key, setKey] = useState("");
  const [empty, setEmpty] = useState(false);
  useLayoutEffect(() => {
    setEmpty(search.partitionKey === "");
    setText(search.text);
    setKey(search.partitionKey ?? "");
  }, [search.text, search.partitionKey]);
  const choose = (key: string, empty: boolean) => {
    setKey(key);
    setEmpty(empty);
  };
  return (
    <Form class="row fields finder" onSubmit={() => go({ text, key, empty: empty ? "1" : "" })}>
      <Field label="Table or range" placeholder="Orders, shop/Orders or 12" value={text} onInput={setText} />
      <Field label="PartitionKey" placeholder={empty ? "Empty" : "Any"} value={key} onInput={(key) => choose(key, false)} />
      <Check label="The empty key" checked={empty} onChange={(empty) => choose("", empty)} />
      <button class="solid">Find</button>
    </Form>
  );
}

function Results({ search, found: { ranges, holders, found, page, pages } }: { search: Search; found: Found }) {
  const heading = (title: string, sort: string, mostFirst = false) => {
    const chosen = search.sort === sort;
    return (
      <th aria-sort={chosen ? (search.descending ? "descending" : "ascending") : undefined}>
        <Button class="quiet" onClick={() => sortBy(sort, chosen ? !search.descending : mostFirst)}>
          {title}
        </Button>
      </th>
    );
  };
  const head = (
    <>
      {heading("Range", "id")}
      {heading("Size", "size", true)}
      {heading("Load", "load", true)}
      {heading("Starts at", "")}
      <th>Tables</th>
    </>
  );
  const holder = holders.find(({ id }) => id === search.node)?.label ?? search.node;
  return (
    <>
      <div class="row">
        <span class="apart wrapped" role="status">
          {counted(found, "range")}
          {holder && ` on ${holder}`}
        </span>
        {holder && <Button onClick={() => go({ node: "" })}>On any node</Button>}
        <Check label="Trouble first" checked={search.sort === "trouble"} onChange={(on) => sortBy(on ? "trouble" : "", on)} />
        <nav class="row" aria-label="Pages">
          <Button disabled={page === 0} onClick={() => go({ page: `${page}` })}>
            Previous
          </Button>
          Page {whole(page + 1)} of {whole(pages)}
          <Button disabled={page + 1 === pages} onClick={() => go({ page: `${page + 2}` })}>
            Next
          </Button>
        </nav>
      </div>
      {found === 0 ? (
        <p class="card blank">No range matches.</p>
      ) : (
        <RangeMap holders={holders} ranges={ranges} head={head} more={placeOf} />
      )}
    </>
  );
}

const placeOf = ({ start, tables, tableCount }: PlacedRange) => (
  <>
    <td class="place">
      <BoundText bound={start} />
    </td>
    <td class="place">
      {tables.map((table) => (
        <div key={table} title={table}>
          {table}
        </div>
      ))}
      {tableCount === 0 && "–"}
      {tableCount > tables.length && <div class="muted">and {whole(tableCount - tables.length)} more</div>}
    </td>
  </>
);
