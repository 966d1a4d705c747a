// The OpenAPI description as a page.

import { $, h } from "./ui.js";

const description = await (await fetch("openapi.json")).json();

const prose = (text = "") => text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));

function resolve(schema = {}) {
  if (schema.anyOf) return resolve(schema.anyOf[0]);
  return schema.$ref ? description.components.schemas[schema.$ref.split("/").pop()] : schema;
}

function field(name, schema, isRequired, text) {
  const { type, format, contentMediaType } = resolve(schema);
  const kind = format === "binary" || contentMediaType ? "file" : type;
  const facts = ` ${kind}${isRequired ? ", required" : ""} `;
  return h("li", {}, h("code", {}, name), h("span.hint", {}, facts), prose(text));
}

function route({ path, method, parameters = [], requestBody, description: text }) {
  const [type, { schema } = {}] = Object.entries(requestBody?.content ?? {})[0] ?? [];
  const { properties = {}, required = [] } = resolve(schema);
  const bodyField = ([name, each]) => field(name, each, required.includes(name), each.description);
  return h(
    "details.route",
    {},
    h("summary", {}, h("b", {}, method.toUpperCase()), h("code", {}, path), h("span.hint", {}, prose(text))),
    h("ul", {}, parameters.map((each) => field(each.name, each.schema, each.required, each.description))),
    type && h("p", {}, h("strong", {}, `Body: ${type}`)),
    h("ul", {}, Object.entries(properties).map(bodyField)),
  );
}

const routes = Object.entries(description.paths).flatMap(([path, methods]) =>
  Object.entries(methods).map(([method, operation]) => ({ path, method, ...operation })),
);
for (const tag of new Set(routes.map((each) => each.tags[0]))) {
  const title = h("h2", {}, tag[0].toUpperCase() + tag.slice(1));
  $("routes").append(h("section.card", {}, title, routes.filter((each) => each.tags[0] === tag).map(route)));
}
