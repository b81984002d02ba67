import { literalOf } from "./filter_text";

const symbols: Record<string, string> = {
  "=": "eq",
  "==": "eq",
  "!=": "ne",
  "<>": "ne",
  ">": "gt",
  ">=": "ge",
  "<": "lt",
  "<=": "le",
  "&&": "and",
  "||": "or",
  "!": "not",
};

// A quoted text is one token, so that nothing in it is touched.
const tokens = /\w*'(?:[^']|'')*'|"[^"]*"|\d{4}-\d\d-\d\d(?:[T ]\d[\d:.Z+-]*)?|[\p{L}\p{N}_]+|\s*(?:[=!<>]+|&&|\|\|)\s*/gu;

function respell(token: string) {
  const word = symbols[token.trim()];
  if (typeof word === "string") return ` ${word} `;
  if (/^(AND|OR|NOT|EQ|NE|GT|GE|LT|LE|TRUE|FALSE|True|False)$/.test(token)) return token.toLowerCase();
  if (token.startsWith('"')) return literalOf("String", token.slice(1, -1)) ?? token;
  return literalOf("DateTime", token.replace(/^datetime'(.*)'$/i, "$1")) ?? token;
}

/** For a filter that was refused: the same in OData, if it has the operators, quotes or times of another language. */
export function respelled(filter: string) {
  const mended = filter.replace(tokens, respell).trim();
  return mended === filter.trim() ? undefined : mended;
}

/** For a filter that matched nothing: the same with times in place of the Strings that look like them. */
export function withTimes(filter: string) {
  const mended = filter.replace(tokens, (token, at: number) => {
    const compared = token.startsWith("'") && /(?<!Key)\s(eq|gt|ge|lt|le)\s+$/.test(filter.slice(0, at));
    return (compared && literalOf("DateTime", token.slice(1, -1))) || token;
  });
  return mended === filter ? undefined : mended;
}

/** Says how to write what a refused filter has from its fault onwards. */
export function adviceOn(rest: string) {
  if (/^[=!<>&|]/.test(rest))
    return "A filter has words for its operators: eq for =, ne for !=, gt for >, ge for >=, lt for <, le for <=, and, or and not.";
  if (/^(datetime|\d+[-/]\d+[-/]\d)/i.test(rest))
    return "A time is written as datetime'2024-05-17T09:30:00Z', with the year first.";
  return "Build makes a filter from a form.";
}
