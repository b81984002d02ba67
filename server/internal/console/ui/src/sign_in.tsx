import { useState } from "preact/hooks";
import { call, setToken } from "./api";
import { Field, Form, Problem } from "./controls";
import { useAction } from "./hooks";

export function SignIn() {
  return (
    <>
      <AccountSignIn />
      <OperatorSignIn />
    </>
  );
}

function AccountSignIn() {
  const [account, setAccount] = useState("");
  const [key, setKey] = useState("");
  const { error, run } = useAction();
  const signIn = async () =>
    setToken((await call<{ token: string }>("sign-in", { account: account.trim(), key: key.trim() })).token);
  return (
    <Form class="card stack" onSubmit={() => run(signIn)}>
      <h1>Sign in to an account</h1>
      <Field label="Account" value={account} onInput={setAccount} required />
      <Field label="Key" value={key} onInput={setKey} required secret />
      <Problem error={error} />
      <button class="solid">Sign in</button>
    </Form>
  );
}

function OperatorSignIn() {
  const [typed, setTyped] = useState("");
  const { error, run } = useAction();
  const signIn = async () => {
    const token = encodeURIComponent(typed.trim());
    await call("session", {}, { token });
    setToken(token);
  };
  return (
    <Form class="card stack" onSubmit={() => run(signIn)}>
      <h2>Or look at the cluster</h2>
      <Field label="Operator's token" value={typed} onInput={setTyped} required secret />
      <p class="muted">
        <code>trestle cluster token</code> makes one.
      </p>
      <Problem error={error} />
      <button>Use token</button>
    </Form>
  );
}
