import { openai } from "@ai-sdk/openai";
import { LegacyOpenTelemetry } from "@ai-sdk/otel";
import { trace } from "@opentelemetry/api";
import { generateText, Output, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";
import { provider } from "./instrumentation.mjs";

const { RECORDER_URL, RECORDER_MODEL, RECORDER_REFUND_ERROR, RECORDER_LEGACY_FORMAT } = process.env;
const model = openai(RECORDER_MODEL);
const telemetry = RECORDER_LEGACY_FORMAT ? { integrations: [new LegacyOpenTelemetry()] } : {};
const inputSchema = z.object({ order_id: z.string() });
const tools = {
  get_order: tool({
    description: "Look up an order.",
    inputSchema,
    execute: async ({ order_id }) => ({ order_id, status: "shipped", total_usd: 59 }),
  }),
  cancel_order: tool({
    description: "Cancel an order.",
    inputSchema,
    execute: async ({ order_id }) => `${order_id} cancelled`,
  }),
  summarize_order: tool({
    description: "Summarize an order.",
    inputSchema,
    execute: async ({ order_id }) => {
      const instructions = "Summarize the history of this order.";
      return (await generateText({ model, telemetry, instructions, prompt: order_id })).text;
    },
  }),
  refund_order: tool({
    description: "Refund an order.",
    inputSchema,
    execute: async () => {
      throw new Error(RECORDER_REFUND_ERROR);
    },
  }),
};
const sessions = {};

async function answerQuestion(scenario) {
  const messages = (sessions[scenario.session_id] ??= []);
  messages.push({ role: "user", content: scenario.question });
  const stopWhen = stepCountIs(scenario.step_limit);
  const request = { model, telemetry, instructions: scenario.system_prompt, messages, tools, stopWhen };
  if (scenario.name === "approval") {
    request.tools = { ...tools, cancel_order: { ...tools.cancel_order, needsApproval: true } };
  }
  if (scenario.name === "streaming") {
    let answer = "";
    for await (const text of streamText(request).textStream) answer += text;
    return answer;
  }
  if (scenario.name === "structured_output") {
    const output = Output.object({ schema: z.object({ vendor: z.string(), total: z.number() }) });
    return (await generateText({ ...request, output })).output;
  }
  if (scenario.name === "guardrail") {
    const attributes = { "session.id": scenario.session_id };
    return trace.getTracer("support").startActiveSpan("POST /chat", { attributes }, async (span) => {
      const { text } = await generateText(request);
      const instructions = "Classify the text. Reply with SAFE or UNSAFE.";
      const verdict = await generateText({ model, telemetry, instructions, prompt: text });
      span.end();
      return verdict.text.includes("UNSAFE") ? "Blocked." : text;
    });
  }
  const result = await generateText(request);
  messages.push(...result.responseMessages);
  return result.text;
}

async function postJson(path, body = null) {
  return (await fetch(RECORDER_URL + path, { method: "POST", body: JSON.stringify(body) })).json();
}

for (let scenario; (scenario = await postJson("/scenario")); ) {
  const outcome = await answerQuestion(scenario).then(
    (answer) => ({ answer }),
    (error) => ({ raised: `${error.name}: ${error.message}` }),
  );
  await new Promise((resolve) => setTimeout(resolve, 300)); // a stream's spans end after its last chunk
  await provider.forceFlush();
  await postJson("/outcome", outcome);
}
