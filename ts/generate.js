// Writes src/generated from ../schemas, with Hey API's Zod generator: `npm run generate`.

import { readFileSync } from "node:fs";

import { createClient } from "@hey-api/openapi-ts";

// Reports reject unknown keys, as structured-evaluation's readers do. Traces and decisions keep them.
// Inputs are separate from reports because they share definitions, but require none of their keys.
const MODULES = {
  reports: { object: "strictObject", files: ["rubric.schema.json", "claims.schema.json", "summary.schema.json"] },
  inputs: { object: "strictObject", files: ["rubricset.schema.json", "agent-result.schema.json"] },
  pipeline: { object: "looseObject", files: ["eval_trace.json", "decision.json"] },
};

// Past 104 days these exceed the safe integers, which are all that z.int() accepts.
const NANOSECOND_KEYS = new Set(["latency", "maxClaimAge"]);

function adapt(key, value) {
  if (key === "$ref") return value.replace("#/$defs/", "#/components/schemas/");
  if (NANOSECOND_KEYS.has(key) && value.type === "integer") return { type: "number" };
  if (key === "default") return undefined; // parsing checks a value and adds nothing to it
  return value;
}

function definitions(file) {
  const text = readFileSync(new URL(`../schemas/${file}`, import.meta.url), "utf8");
  const { $schema, $defs, ...root } = JSON.parse(text, adapt);
  return { ...$defs, [root.title]: root };
}

function zodPlugin(object) {
  const asWritten = { name: "{{name}}", case: "preserve" };
  return {
    name: "zod",
    compatibilityVersion: 4,
    dates: { offset: true },
    definitions: { ...asWritten, types: { infer: asWritten } },
    "~resolvers": {
      object: (context) =>
        context.schema.properties
          ? context.$(context.symbols.z).attr(object).call(context.nodes.shape(context))
          : undefined,
    },
  };
}

for (const [name, { object, files }] of Object.entries(MODULES)) {
  const schemas = Object.assign({}, ...files.map(definitions));
  await createClient({
    input: { openapi: "3.1.0", info: { title: name, version: "1" }, components: { schemas } },
    output: { path: `src/generated/${name}`, entryFile: false },
    logs: { level: "silent", file: false },
    plugins: [zodPlugin(object)],
  });
}
