// The answers of the admin API, as `src/admin/api.rs` documents them.

export type Outcome = "clean" | "repaired" | "refused" | "cut" | "error" | "cancelled";
export type Outcomes = Partial<Record<Outcome, number>>;
export type Kind = "repair" | "refusal" | "loop" | "note";

export interface Overview {
  version: string;
  base_url: string;
  since: string | null;
  from: string;
  to: string;
  step_seconds: number;
  outcomes: Outcomes;
  models: ModelHistory[];
  rules: { kind: Kind; stage: string; name: string; count: number }[];
  clients: ClientUsage[];
}

/** The turns that the overview covers. An empty value means all. */
export type Scope = { since: string; client: string };

export interface ClientUsage {
  client: string | null;
  turns: number;
  tokens: number;
  cached_tokens: number;
  estimated_tokens: number;
  cost: number | null;
}

export interface ModelHistory {
  model: string;
  outcomes: Outcomes;
  points: { time: string; outcomes: Outcomes }[];
}

export interface RuleInfo {
  kind: Kind;
  stage: string;
  name: string;
  about: string;
  setting: string | null;
}

export interface Page {
  turns: { seq: number; record: TurnRecord }[];
  has_more: boolean;
}

export interface Flight {
  id: string;
  time: string;
  api: string;
  model: string;
  attempts: number;
  bytes: number;
  call: { tool: string; bytes: number } | null;
}

export interface Site {
  tool?: string;
  schema?: string;
  parameter?: string;
}

export interface Repair extends Site {
  stage: string;
  rule: string;
  attempt: number;
  /** Offsets and lengths are bytes of UTF-8. */
  edits: { at: number; removed: number; inserted: number }[];
  /** What a mend changed in the request. */
  paths?: string[];
}

export interface Refusal extends Site {
  stage: string;
  reason: string;
  attempt: number;
  at?: number;
}

export interface Loop {
  rule: string;
  channel: "reasoning" | "content" | "arguments";
  period: number | null;
  start: number;
  end: number;
  attempt: number;
}

export interface Attempt {
  upstream: string;
  end: string;
  status?: number;
  cause?: string;
  chosen?: "rank" | "full" | "resting";
  usage?: { input: number; output: number; cached?: number };
  estimate?: { input: number; output: number };
  output_bytes: number;
  change?: string;
  policy?: string;
  timing: { start_ms: number; first_byte_ms: number | null; end_ms: number; held_ms: number };
}

export interface TurnRecord {
  id: string;
  time: string;
  client?: string;
  session?: string;
  request_id?: string;
  api: string;
  model: string;
  outcome: Outcome;
  cause?: string;
  attempts: Attempt[];
  repairs: Repair[];
  refusals: Refusal[];
  notes?: Repair[];
  loops?: Loop[];
  denials?: Denial[];
  calls?: Site[];
  own_calls?: OwnCall[];
}

export interface OwnCall extends Site {
  name: "read_result" | "report_problem" | "describe_tool" | "use_tool";
  answered: boolean;
  attempt: number;
}

export interface Denial {
  rule: string;
  action: "deny" | "observe";
  tool?: string;
  arguments_hash?: string;
  attempt: number;
}

export interface Transcript {
  reasoning?: string;
  content?: string;
  tool_calls?: { name: string; arguments: string }[];
}

export interface Piece {
  mark: "same" | "removed" | "inserted";
  text: string;
  rule: string | null;
}

export interface Change extends Site {
  attempt: number;
  stage: string;
  rules: string[];
  causes: string[];
  pieces: Piece[];
}

export interface RefusalView extends Refusal {
  cause: string;
  text: [string, string];
  readings: string[];
}

export interface LoopView extends Loop {
  unit: string;
  count: number | null;
}

export interface TurnView {
  record: TurnRecord;
  source: "memory" | "capture" | "record";
  is_same: boolean | null;
  goes_on: boolean;
  reasons: Record<string, string>;
  changes: Change[];
  notes: Change[];
  refusals: RefusalView[];
  loops: LoopView[];
  attempts: { sent: Transcript; was_cut: boolean; error: string; own_results?: string[]; frames: string }[];
  received: Transcript | null;
  error: string | null;
  intents: (Site & { intent: string | null })[];
}
