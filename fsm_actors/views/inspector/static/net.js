// Asking the server. Each poller has one request out at a time, so a slow page only asks less often.

const token = new URLSearchParams(location.search).get("token");

export class Refused extends Error {}

export async function call(name, values = {}) {
  const response = await fetch(`api/${name}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
    body: JSON.stringify(values),
  });
  if (!response.ok) throw new Refused(await response.text());
  const answer = await response.json();
  if (answer.refused) throw Object.assign(new Refused(answer.refused), { doubt: answer.doubt });
  return answer;
}

const PATIENCE = 3000; // milliseconds; a suspended program neither answers nor hangs up
export class Silent extends Error {}

const failures = new Map();
export const connection = { onchange() {} };

/**
 * Calls `name` again and again with what `ask()` gives (null to skip a turn), and passes each answer to `show`.
 * If `watched`, a late answer counts as a lost connection.
 * Returns a function that cuts the present pause short.
 */
export function poll(name, pause, ask, show, watched = false) {
  let wake = () => {}, hurried = false;
  (async () => {
    for (await null; ; ) {
      hurried = false;
      const values = ask();
      if (values) {
        const watch = watched && setTimeout(() => connection.onchange(failures.set(name, new Silent()).get(name)), PATIENCE);
        const answer = await call(name, values).catch((error) => void failures.set(name, error));
        clearTimeout(watch);
        if (answer) failures.delete(name);
        connection.onchange([...failures.values()][0]);
        try {
          if (answer) show(answer, values);
        } catch (error) {
          reportError(error);
        }
      }
      if (hurried && !failures.has(name)) continue;
      await new Promise((resolve) => setTimeout((wake = resolve), failures.has(name) ? 2000 : pause()));
    }
  })();
  return () => {
    hurried = true;
    wake();
  };
}
