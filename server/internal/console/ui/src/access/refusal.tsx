import type { ComponentChildren } from "preact";
import { hasCode } from "../api";
import { Problem } from "../controls";

export const isRefusal = (error: unknown) => hasCode(error, "AuthorizationPermissionMismatch");

/** A Problem that, if the session's role is the cause, also says how to get one that would do. */
export function Refusal({ error, children }: { error?: Error; children: ComponentChildren }) {
  return (
    <>
      <Problem error={error} />
      {isRefusal(error) && children}
    </>
  );
}

export const GetToken = ({ to, role }: { to: string; role: "auditor" | "admin" }) => (
  <p class="muted">
    To {to}, sign in with a token from <code>trestle cluster token --role {role}</code>, or with a bearer token that has that role
    in the cluster.
  </p>
);
