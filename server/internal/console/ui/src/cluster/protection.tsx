import { Polled } from "./polled";
import "./protection.css";

const tints = { fine: "teal", unused: "plain", unknown: "blue", warning: "amber", danger: "red" };

interface Finding {
  subject: string;
  level: keyof typeof tints;
  state: string;
  detail: string;
}

const titles = { backups: "Backups", standby: "Standby", scrub: "Scrub", consumers: "Feed consumers" };
type Part = keyof typeof titles;

const pause = 2000;

export function Protection() {
  return (
    <Polled<Record<Part, Finding[]>> call="protection" pause={pause}>
      {(findings, old) => (
        <>
          <h1>Protection</h1>
          {(Object.keys(titles) as Part[]).map((part) => (
            <section key={part}>
              <h2>{titles[part]}</h2>
              <ul class="card findings" aria-label={titles[part]}>
                {findings[part].map(({ subject, level, state, detail }, i) => (
                  <li key={i}>
                    <strong>{subject}</strong>
                    <span class={`pill ${tints[old ? "unknown" : level]}`}>{old ? "unknown" : state}</span>
                    <span>{detail}</span>
                  </li>
                ))}
              </ul>
            </section>
          ))}
        </>
      )}
    </Polled>
  );
}
