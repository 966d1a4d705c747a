// The API's description in Swagger UI, after signing in.

import { $, h } from "./common/dom.js";
import { offerSignIn } from "./common/sign-in.js";

const load = (tag, properties) => new Promise((onload) => document.head.append(h(tag, { ...properties, onload })));

async function show() {
  const response = await fetch("openapi.json");
  $("sign-in").hidden = response.ok;
  if (!response.ok) return;
  await Promise.all([
    load("link", { rel: "stylesheet", href: "static/viewer/swagger-ui.css" }),
    load("script", { src: "static/viewer/swagger-ui-bundle.js" }),
  ]);
  $("own-style").disabled = true; // the viewer has its own colours and controls
  const spec = { ...(await response.json()), servers: [{ url: new URL(".", location).href }] }; // behind a proxy too
  SwaggerUIBundle({ spec, domNode: $("viewer"), validatorUrl: null, defaultModelsExpandDepth: 0 });
}

await offerSignIn(show);
await show();
