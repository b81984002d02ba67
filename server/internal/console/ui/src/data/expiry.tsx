import { useState } from "preact/hooks";
import { callIn } from "../api";
import { Choice, Field, Form, Problem } from "../controls";
import { Confirm } from "../dialog";
import { entityCount } from "../format";
import { useAction } from "../hooks";
import { days, lengthOf, useLength } from "./length";
import type { SectionProps } from "./settings";

export interface Expiry {
  seconds: number;
  property: string;
}

function describe({ seconds, property }: Expiry) {
  if (property) return `expire at the time in ${property}`;
  return seconds ? `expire ${lengthOf(seconds)} after their last write` : "never expire";
}

const [never, afterWrite, byProperty] = ["Never", "After the last write", "At a property's time"];

export function ExpirySection({ place, settings, columns, change }: SectionProps) {
  const stored = settings.expiry;
  const [kind, setKind] = useState(stored.property ? byProperty : stored.seconds ? afterWrite : never);
  const lifetime = useLength("Time to live", stored.seconds || days(30));
  const [property, setProperty] = useState(stored.property);
  const [question, ask] = useState<{ rule: Expiry; effect: string }>();
  const { error, run } = useAction();

  const effectOf = async (rule: Expiry, signal: AbortSignal) => {
    if (kind === never) return "Those that have expired stay gone.";
    const count = async (ever: boolean) => {
      let part = { count: 0, next: "" };
      let total = 0;
      do {
        part = await callIn(place, "count-expiring", { ...rule, ever, from: part.next }, signal);
        total += part.count;
      } while (part.next && !(ever && total > 0));
      return total;
    };
    const due = await count(false);
    if (due > 0) return `This would expire ${entityCount(due)} now, for good.`;
    if (!rule.property || (await count(true)) > 0) return "This would expire no entities now.";
    return `No entity has a time in ${rule.property}, so none would expire. Check its spelling, and that it is a DateTime, not a String.`;
  };
  const propose = async (signal: AbortSignal) => {
    const rule = { seconds: kind === afterWrite ? lifetime.seconds : 0, property: kind === byProperty ? property.trim() : "" };
    ask({ rule, effect: await effectOf(rule, signal) });
  };
  const times = columns.filter(({ type }) => type.startsWith("DateTime")).map(({ name }) => name);
  return (
    <>
      <h3>Expiry</h3>
      <p class="muted">Entities {describe(stored)}.</p>
      {settings.may.alter && (
        <Form class="row fields" onSubmit={() => run(propose)}>
          <Choice label="Expire" value={kind} options={[never, afterWrite, byProperty]} onChange={setKind} />
          {kind === afterWrite && lifetime.fields}
          {kind === byProperty && (
            <Field label="Property with the time" value={property} onInput={setProperty} suggestions={times} required />
          )}
          <button>Set expiry</button>
        </Form>
      )}
      <Problem error={error} />
      {question && (
        <Confirm
          title="Change when entities expire?"
          verb="Change expiry"
          action={(signal) => change("set-expiry", question.rule, signal)}
          onClose={() => ask(undefined)}
        >
          Entities will {describe(question.rule)}. <strong>{question.effect}</strong>
        </Confirm>
      )}
    </>
  );
}
