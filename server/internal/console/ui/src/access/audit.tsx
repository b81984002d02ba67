import { useState } from "preact/hooks";
import { call } from "../api";
import { Field, Form, headings, Sheet } from "../controls";
import { Pager } from "../data/pager";
import { utc, whole } from "../format";
import { useLoad } from "../hooks";
import { auditLink, linkWith, parameter, type Position } from "../route";
import { GetToken, isRefusal, Refusal } from "./refusal";
import "./access.css";

interface AuditRecord {
  time: string;
  credential: string;
  address: string;
  action: string;
  account: string;
  table: string;
  newTable: string;
  detail: string;
  result: string;
  count: number;
  restored: boolean;
}

type Filters = Record<"since" | "until" | "account" | "table", string>;

const linkTo = (filters: Filters, position?: Position) => linkWith(auditLink, { ...filters, ...position });

export function AuditPage() {
  const filters = {
    since: parameter("since"),
    until: parameter("until"),
    account: parameter("account"),
    table: parameter("table"),
  };
  const at = { page: parameter("page"), from: parameter("from") };
  const link = linkTo(filters, at);
  const { value, error, loading, reload } = useLoad(
    async (signal) => ({
      ...(await call<{ records: AuditRecord[]; next: string }>("audit", { ...filters, from: at.from }, { signal })),
      link,
    }),
    [link],
  );
  const page = error ? undefined : value;
  const show = (next: Filters) => (linkTo(next) === link ? reload() : (location.hash = linkTo(next)));
  return (
    <>
      <h1>Audit trail</h1>
      {!isRefusal(error) && <FilterForm key={linkTo(filters)} filters={filters} onShow={show} />}
      <Refusal error={loading ? undefined : error}>
        <GetToken to="read the trail" role="auditor" />
      </Refusal>
      {(page || loading) && (
        <div class="bar results">
          <p class="muted" role="status">
            {loading
              ? "Reading…"
              : "The latest first. Like refusals, and like reads or writes of entities, share a record each minute."}
          </p>
          <Pager at={at} next={page?.next} current={page?.link === link} linkTo={(position) => linkTo(filters, position)} />
        </div>
      )}
      {page?.records.length === 0 && (
        <p class="card blank">
          {page.next ? "Nothing matched in this part of the trail. Next reads on." : "There are no such records."}
        </p>
      )}
      {page && page.records.length > 0 && <Records records={page.records} />}
    </>
  );
}

function FilterForm({ filters, onShow }: { filters: Filters; onShow: (filters: Filters) => void }) {
  const [typed, setTyped] = useState(filters);
  const field = (label: string, name: keyof Filters, placeholder: string) => (
    <Field
      label={label}
      placeholder={placeholder}
      value={typed[name]}
      onInput={(value) => setTyped({ ...typed, [name]: value })}
    />
  );
  return (
    <Form class="query" onSubmit={() => onShow({ ...typed, account: typed.account.trim(), table: typed.table.trim() })}>
      {field("Since", "since", "2h, or 2026-01-02 14:03")}
      {field("Until", "until", "now")}
      {field("Account", "account", "any")}
      {field("Table", "table", "any")}
      <button class="solid">Show</button>
    </Form>
  );
}

const tints: Record<string, string> = { ok: "teal", unchanged: "teal", begun: "amber", unknown: "amber" };

function Records({ records }: { records: AuditRecord[] }) {
  const head = headings("Time (UTC)", "By", "Action", "On", "Result", "Detail");
  return (
    <Sheet label="Audit records" class="audit" head={head}>
      {records.map((record, i) => (
        <tr key={i}>
          <td class="muted" title={record.time}>
            {utc(record.time)}{" "}
            {record.restored && (
              <span class="pill amber" title="It came from a backup, which can be edited">
                restored
              </span>
            )}
          </td>
          <td class="wraps">
            <bdi>{record.credential}</bdi>
            <small>{record.address}</small>
          </td>
          <td>{record.action}</td>
          <td class="wraps">
            {record.account}
            <small>{record.newTable ? `${record.table} to ${record.newTable}` : record.table}</small>
          </td>
          <td>
            <span class={`pill ${tints[record.result] ?? "red"}`}>{record.result}</span>
            {record.count > 1 && <small>{whole(record.count)} times</small>}
          </td>
          <td class="wraps detail muted">
            <bdi>{record.detail}</bdi>
          </td>
        </tr>
      ))}
    </Sheet>
  );
}
