/** Schemas of any library that follows Standard Schema, and plain JSON Schemas. */

import { UsageError } from "./errors.js";

export type JsonSchema = { [keyword: string]: unknown; "~standard"?: never };

interface Issue {
  readonly message: string;
  readonly path?: ReadonlyArray<PropertyKey | { readonly key: PropertyKey }> | undefined;
}

type Validated<Value> = { readonly value: Value; readonly issues?: undefined } | { readonly issues: readonly Issue[] };

/** The part of Standard Schema and of Standard JSON Schema that llm-do uses. */
export interface StandardSchema<Value = unknown> {
  readonly "~standard": {
    readonly vendor: string;
    readonly validate: (value: unknown) => Validated<Value> | Promise<Validated<Value>>;
    readonly types?: { readonly output: Value } | undefined;
    readonly jsonSchema?: { readonly input: (options: { target: "draft-2020-12" }) => Record<string, unknown> };
  };
}

/** A Standard Schema that cannot describe itself is given together with its JSON Schema. */
export type Schema<Value = unknown> =
  StandardSchema<Value> | { schema: StandardSchema<Value>; jsonSchema: Record<string, unknown> } | JsonSchema;

/** The value does not suit its schema. */
export class Invalid extends Error {}

/** Zod gives the JSON Schemas that it has made a `~standard` too, which knows nothing of later edits. */
function isStandard(schema: object): boolean {
  return "~standard" in schema && !("$schema" in schema);
}

function standardOf<Value>(given: Schema<Value>): StandardSchema<Value>["~standard"] | undefined {
  const schema = "jsonSchema" in given && "schema" in given ? given.schema : given;
  return isStandard(schema as object) ? (schema as StandardSchema<Value>)["~standard"] : undefined;
}

function holdsStandard(value: unknown): boolean {
  return Object(value) === value && (isStandard(Object(value)) || Object.values(Object(value)).some(holdsStandard));
}

export function toJsonSchema(given: Schema, of: string): Record<string, unknown> {
  if (Object(given) !== given) throw new UsageError(`the schema of ${of} must be an object, not ${String(given)}`);
  const standard = standardOf(given);
  let schema = given as Record<string, unknown>;
  if ("jsonSchema" in given && "schema" in given) {
    schema = given.jsonSchema as Record<string, unknown>;
  } else if (standard && !standard.jsonSchema) {
    throw new UsageError(
      `the ${standard.vendor} schema of ${of} cannot make a JSON Schema; give { schema, jsonSchema } in its place`,
    );
  } else if (standard?.jsonSchema) {
    try {
      schema = standard.jsonSchema.input({ target: "draft-2020-12" });
    } catch (cause) {
      throw new UsageError(`the schema of ${of} cannot be made a JSON Schema: ${cause}`, { cause });
    }
  } else if (holdsStandard(given)) {
    throw new UsageError(
      `the schema of ${of} is a plain object with schemas in it; make it one, as with z.object({...})`,
    );
  }
  // It is the default, and some providers refuse the keyword.
  const { $schema, ...rest } = schema;
  return String($schema).includes("2020-12") ? rest : schema;
}

/** llm-do has checked the value against the JSON Schema. This adds refinements, defaults and transforms. */
export async function parse<Value>(given: Schema<Value>, value: unknown): Promise<Value> {
  const validated = (await standardOf(given)?.validate(value)) ?? { value: value as Value };
  if (!validated.issues) return validated.value;
  const describe = ({ message, path }: Issue) => {
    const keys = path?.map((part) => String(typeof part === "object" ? part.key : part));
    return keys?.length ? `\`${keys.join(".")}\`: ${message}` : message;
  };
  throw new Invalid(validated.issues.map(describe).join("; "));
}
