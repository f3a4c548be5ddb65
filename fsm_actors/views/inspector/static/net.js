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
  if (answer.refused) throw new Refused(answer.refused);
  return answer;
}

const failures = new Map();
export const connection = { onchange() {} };

/**
 * Calls `name` again and again with what `ask()` gives (null to skip a turn), and passes each answer to `show`.
 * Returns a function that cuts the present pause short.
 */
export function poll(name, pause, ask, show) {
  let wake = () => {}, hurried = false;
  (async () => {
    for (await null; ; ) {
      hurried = false;
      const values = ask();
      if (values) {
        const answer = await call(name, values).catch((error) => void failures.set(name, error));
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
