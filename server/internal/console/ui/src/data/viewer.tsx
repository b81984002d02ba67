import { useMemo, useState } from "preact/hooks";
import { Check, Copy } from "../controls";
import { Cancel, Dialog } from "../dialog";
import { counted } from "../format";
import type { Property } from "./entity";

// Deeper levels are indented no further, or a value of brackets alone would grow with its length squared.
const mostIndents = 16;

/** Changes only the space between tokens, since JSON.parse would round numbers, and drop or reorder members. */
function layOut(text: string) {
  if (!/^\s*[{[]/.test(text)) return undefined;
  try {
    JSON.parse(text);
  } catch {
    return undefined;
  }
  let depth = 0;
  const line = () => "\n" + "  ".repeat(Math.min(depth, mostIndents));
  return text.replace(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/gs, (token) => {
    const [opens, closes] = [token === "{" || token === "[", token === "}" || token === "]"];
    depth += Number(opens) - Number(closes);
    if (opens || token === ",") return token + line();
    if (closes) return line() + token;
    if (token === ":") return ": ";
    return token.startsWith('"') ? token : token.replace(/\s/g, "");
  });
}

/** Shows all of a value or a key. */
export function ValueDialog({ property: { name, type, value }, onClose }: { property: Property; onClose: () => void }) {
  const json = useMemo(() => layOut(value), [value]);
  const [laidOut, setLaidOut] = useState(true);
  return (
    <Dialog title={name} wide onClose={onClose}>
      <div class="bar">
        <p class="muted">
          {type} · {counted([...value].length, "character")}
          {type === "Binary" && " of base64"}
        </p>
        {json && <Check label="Lay out the JSON" checked={laidOut} onChange={setLaidOut} />}
      </div>
      <pre class="whole-value" tabIndex={0}>
        {(laidOut && json) || value}
      </pre>
      <footer>
        {json && <Copy label="Copy laid out" text={() => json} />}
        <Copy label="Copy value" text={() => value} />
        <Cancel>Close</Cancel>
      </footer>
    </Dialog>
  );
}
