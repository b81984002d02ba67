import { keptToken, lapse, signedIn } from "./session";

/** The part of an entity that a failure is about. */
export interface FieldAt {
  part: "partitionKey" | "rowKey" | "name" | "value";
  property?: string;
}

export class ApiError extends Error {
  constructor(
    readonly code: string,
    message: string,
    readonly field?: FieldAt,
  ) {
    super(message);
  }
}

export const hasCode = (error: unknown, code: string) => error instanceof ApiError && error.code === code;

export const isBadCredential = (error: unknown) =>
  hasCode(error, "AuthenticationFailed") || hasCode(error, "InvalidAuthenticationInfo");

// The server gives up after 30 seconds, so a longer silence is a lost node.
const requestTimeout = 90_000;

interface Options {
  /** Makes the call outside the tab's session, with this token or with none. */
  token?: string | null;
  signal?: AbortSignal;
  write?: boolean;
}

type Reader<T> = (response: Response) => Promise<T>;

/** An argument that is named "file" is sent as it is, after the JSON of the others. */
function bodyOf({ file, ...args }: { file?: Blob }): { body: BodyInit; headers: Record<string, string> } {
  const json = JSON.stringify(args);
  return file
    ? {
        body: new Blob([json, file]),
        headers: { "Content-Type": "application/octet-stream", "Arguments-Length": `${new Blob([json]).size}` },
      }
    : { body: json, headers: { "Content-Type": "application/json" } };
}

async function send<T>(path: string, args: object, read: Reader<T>, { token, signal }: Options) {
  const { body, headers } = bodyOf(args);
  const request = {
    method: "POST",
    headers: { ...headers, ...(token && { Authorization: `Bearer ${token}` }) },
    body,
    signal: AbortSignal.any([AbortSignal.timeout(requestTimeout), ...(signal ? [signal] : [])]),
  };
  let failure: { code: string; message: string; field?: FieldAt };
  try {
    const response = await fetch(`api/${path}`, request);
    if (response.ok) return await read(response);
    failure = await response.json();
  } catch {
    throw new ApiError("Unreachable", "This node did not answer.");
  }
  throw new ApiError(failure.code, failure.message, failure.field);
}

/** While the session has lapsed, calls neither start nor end, so the page stays as it was. A refused read is then made again. */
async function post<T>(path: string, args: object, read: Reader<T>, options: Options): Promise<T> {
  if (options.token !== undefined) return send(path, args, read, options);
  await signedIn();
  const token = keptToken();
  try {
    return await send(path, args, read, { ...options, token });
  } catch (error) {
    if (token === null || !isBadCredential(error)) throw error;
    if (token === keptToken()) lapse(error as Error);
    if (options.write) throw new ApiError("SessionEnded", "Your session had ended, so the change was not made. Try again.");
  } finally {
    await signedIn();
  }
  return post(path, args, read, options);
}

export const call = <T>(path: string, args: object = {}, options: Options = {}) =>
  post<T>(path, args, (response) => response.json(), options);

/** Where a call about data goes. The table is empty for the account as a whole. */
export interface Place {
  account: string;
  table: string;
}

const pathIn = (place: Place, name: string) => `accounts/${encodeURIComponent(place.account)}/${name}`;

/** For a call that changes nothing. */
export const callIn = <T = null>(place: Place, name: string, args: object = {}, signal?: AbortSignal) =>
  call<T>(pathIn(place, name), { table: place.table, ...args }, { signal });

export const fileFrom = (place: Place, name: string, args: object, signal?: AbortSignal) =>
  post(pathIn(place, name), { table: place.table, ...args }, (response) => response.blob(), { signal });

/** Says whether a write that failed like this may have been made all the same. */
export const isUncertain = (error: unknown) =>
  ["Unreachable", "OperationTimedOut", "InternalError"].some((code) => hasCode(error, code));

const writes = new Set<{ signal: AbortSignal }>();

/** Says whether anyone is waiting for a write. */
export const isWriting = () => [...writes].some(({ signal }) => !signal.aborted);

/**
 * For a call that changes something. Once sent it can't be taken back, so the signal does not stop it:
 * it only keeps the caller from going on afterwards, to close or open something that the user has since left.
 */
export async function write<T = null>(path: string, args: object, signal: AbortSignal) {
  signal.throwIfAborted();
  const pending = { signal };
  writes.add(pending);
  try {
    const result = await call<T>(path, args, { write: true });
    signal.throwIfAborted();
    return result;
  } catch (error) {
    // The message of a timeout says for itself what is known.
    if (error instanceof ApiError && isUncertain(error) && error.code !== "OperationTimedOut")
      error.message += " The change may or may not have been made.";
    throw error;
  } finally {
    writes.delete(pending);
  }
}

export const writeIn = <T = null>(place: Place, name: string, args: object, signal: AbortSignal) =>
  write<T>(pathIn(place, name), { table: place.table, ...args }, signal);
