// Turns conditions into OData's filters, and back.

export interface Condition {
  name: string;
  /** A key of operators. */
  operator: string;
  type: string;
  value: string;
}

export interface Conditions {
  joiner: "and" | "or";
  all: Condition[];
}

const comparisons = {
  is: "eq",
  "is not": "ne",
  "is more than": "gt",
  "is at least": "ge",
  "is less than": "lt",
  "is at most": "le",
};
const functions = { "starts with": "startswith", "ends with": "endswith", contains: "contains" };
const operators: Record<string, string> = { ...comparisons, ...functions };

export const operatorsFor = (type: string) => Object.keys(type === "String" ? operators : comparisons);

interface Literal {
  example: string;
  /** What a user may type. */
  typed: RegExp;
  write: (value: string) => string;
  /** What write gives. Its group is the value, once read has been applied to it. */
  written: RegExp;
  read?: (text: string) => string;
}

const integer = /^-?\d+$/;
const real = /^-?\d+(\.\d+)?(e[+-]?\d+)?$/i;
const time = /^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)?)?$/;

/** Takes a date alone for its midnight, and a time with no offset for UTC. */
function wholeTime(text: string) {
  const [, date, clock = "00:00", seconds = ":00", zone = "Z"] = text.match(/^(.{10})(?:.(.{5})(:[\d.]+)?(.+)?)?$/) ?? [];
  return `${date}T${clock}${seconds}${zone}`;
}

const hexOf = (base64: string) => [...atob(base64)].map((byte) => byte.charCodeAt(0).toString(16).padStart(2, "0")).join("");
const base64Of = (hex: string) => btoa(hex.replace(/../g, (pair) => String.fromCharCode(parseInt(pair, 16))));

const literals: Record<string, Literal> = {
  String: {
    example: "",
    typed: /^/,
    write: (text) => `'${text.replaceAll("'", "''")}'`,
    written: /^'(.*)'$/,
    read: (text) => text.replaceAll("''", "'"),
  },
  Boolean: { example: "true", typed: /^(true|false)$/, write: (text) => text, written: /^(true|false)$/ },
  Int32: { example: "42", typed: integer, write: (text) => text, written: /^(-?\d+)$/ },
  Int64: { example: "42", typed: integer, write: (text) => `${text}L`, written: /^(-?\d+)L$/i },
  Double: { example: "4.2", typed: real, write: (text) => (integer.test(text) ? `${text}.0` : text), written: /^([-+\d.e]+)$/i },
  Single: { example: "4.2", typed: real, write: (text) => `${text}f`, written: /^([-+\d.e]+)f$/i },
  Decimal: { example: "4.20", typed: /^-?\d+(\.\d+)?$/, write: (text) => `${text}M`, written: /^([-\d.]+)M$/i },
  DateTime: {
    example: "2024-05-17 09:30",
    typed: time,
    write: (text) => `datetime'${wholeTime(text)}'`,
    written: /^datetime'(.*)'$/,
  },
  DateTimeOffset: {
    example: "2024-05-17 09:30+02:00",
    typed: time,
    write: (text) => `datetimeoffset'${wholeTime(text)}'`,
    written: /^datetimeoffset'(.*)'$/,
  },
  Guid: {
    example: "c9da6455-213d-42c9-9a79-3e9149a57833",
    typed: /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i,
    write: (text) => `guid'${text}'`,
    written: /^guid'(.*)'$/,
  },
  // The grid shows base64, and a filter takes hex.
  Binary: {
    example: "AP8=",
    typed: /^([a-z\d+/]{4})*([a-z\d+/]{2}==|[a-z\d+/]{3}=)?$/i,
    write: (text) => `X'${hexOf(text)}'`,
    written: /^X'((?:[\da-f]{2})*)'$/i,
    read: base64Of,
  },
};

export const exampleOf = (type: string) => literals[type]?.example;

/** Returns nothing if the value is not of the type. */
export function literalOf(type: string, value: string) {
  const text = type === "String" ? value : value.trim();
  return literals[type]?.typed.test(text) ? literals[type].write(text) : undefined;
}

const name = String.raw`[\p{L}\p{Nl}_][\p{L}\p{N}\p{M}\p{Pc}\p{Cf}]*`;
const literal = String.raw`\w*'(?:[^']|'')*'|[\w.+-]+`;

/** Says what keeps a condition out of a filter, if anything does. */
export function faultOf({ name: property, type, value }: Condition) {
  if (!new RegExp(`^${name}$`, "u").test(property)) return "Each condition needs the name of a property.";
  if (literalOf(type, value) === undefined) return `${property} needs a value of the type ${type}, such as ${exampleOf(type)}.`;
  return undefined;
}

export const writeFilter = ({ joiner, all }: Conditions) =>
  all
    .map(({ name, operator, type, value }) =>
      operator in functions
        ? `${operators[operator]}(${name},${literalOf(type, value)})`
        : `${name} ${operators[operator]} ${literalOf(type, value)}`,
    )
    .join(` ${joiner} `);

function readCondition(name = "", word = "", text = "") {
  const operator = Object.keys(operators).find((key) => operators[key] === word) ?? "";
  for (const [type, { written, read }] of Object.entries(literals)) {
    const value = text.match(written)?.[1];
    if (value !== undefined && operatorsFor(type).includes(operator))
      return { name, operator, type, value: read?.(value) ?? value };
  }
  return undefined;
}

/** Returns nothing for a filter that is more than a list of conditions. */
export function readFilter(filter: string): Conditions | undefined {
  const term = new RegExp(
    String.raw`\s*(?:(${name})\s+(\w\w)\s+(${literal})|(\w+)\((${name}),\s*(${literal})\))(?:\s*$|\s+(and|or)\s)`,
    "guy",
  );
  const terms = [...filter.matchAll(term)];
  const all = terms.map((m) => (m[1] ? readCondition(m[1], m[2], m[3]) : readCondition(m[5], m[4], m[6])));
  const joiners = new Set(terms.flatMap((m) => m[7] ?? []));
  const whole =
    terms
      .map((m) => m[0])
      .join("")
      .trim() === filter.trim();
  if (!whole || joiners.size > 1 || !all.every((condition) => condition !== undefined)) return undefined;
  return { joiner: joiners.has("or") ? "or" : "and", all };
}
