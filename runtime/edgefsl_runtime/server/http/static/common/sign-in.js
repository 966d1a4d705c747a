// Trading the token for a cookie: from a link, or from a form.

import { ask } from "./api.js";
import { $, h } from "./dom.js";

/** The form, which starts hidden. `onsignin` is called after each token that the server has accepted. */
export async function offerSignIn(onsignin) {
  const input = h("input", { id: "token", type: "password", label: "Token", placeholder: "Token", required: true });
  input.autocomplete = "current-password";
  const problem = h("p.problem", { role: "alert" });
  const signIn = async (token) => {
    try {
      await ask("session", {}, { headers: { Authorization: `Bearer ${token.trim().replace(/[^!-~]/g, "?")}` } });
      input.value = problem.textContent = "";
      onsignin();
    } catch (error) {
      problem.textContent = error.status === 401 ? "That is not the token." : error.message;
    }
  };
  const fromLink = async () => {
    const url = new URL(location);
    const token = new URLSearchParams(url.hash.slice(1)).get("token") ?? url.searchParams.get("token");
    if (!token) return;
    url.hash = "";
    url.searchParams.delete("token");
    history.replaceState(null, "", url);
    await signIn(token.replaceAll(" ", "+")); // a link's + is read as a blank, and no token has one
  };
  const code = (text) => h("code", {}, text);
  const where = ["If that was you: it is what you gave as ", code("--token"), " or ", code("EDGEFSL_TOKEN"), ". "];
  $("sign-in").append(
    h("h2", {}, "Enter the token"),
    h("p", {}, "Whoever started the server has it."),
    input,
    h("button.primary", {}, "Sign in"),
    problem,
    h("p.hint", {}, where, "Otherwise scan the code that the server printed, or open the file that it named."),
  );
  $("sign-in").onsubmit = (event) => {
    event.preventDefault();
    signIn(input.value);
  };
  addEventListener("hashchange", fromLink);
  await fromLink();
}
