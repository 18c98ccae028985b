// The parts of the daemon's replies that the console reads. /openapi.json describes them in full.

type Role = 'watch' | 'prompt' | 'admin';

interface About {
  version: string;
  role: Role;
  tokenName: string | null;
  hub: boolean;
}

interface Host {
  id: string;
  name: string;
  online: boolean;
  lastSeenAt: string;
  version: string;
  role: Role;
}

/** Only a hub gives these. */
interface OnHost {
  host?: string;
  hostId?: string;
  online?: boolean;
}

interface Workspace extends OnHost {
  id: string;
  cwd: string;
  primary: boolean;
  trusted: boolean;
  removable: boolean;
  displayName?: string;
  error?: string;
}

interface Agent {
  name: string;
  running: boolean;
  mode?: string;
  error?: string;
}

interface SessionName {
  sessionId: string;
  workspaceId?: string;
}

interface Summary extends SessionName, OnHost {
  workspaceId: string;
  workspaceCwd: string;
  agent: string | null;
  createdAt: string;
  updatedAt?: string;
  displayName?: string;
  firstPrompt?: string;
  sourceType?: string;
  isLive: boolean;
  hasActivePrompt: boolean;
  hasTurnError: boolean;
  turnError?: TurnError;
  pendingInteractions: Interaction[];
  worktree?: { slug: string; path: string; branch: string; baseBranch: string | null; discarded?: boolean };
  error?: string;
}

interface TurnError {
  code: string;
  message: string;
}

interface Overview {
  session: Summary;
  state: AgentState;
  mode: string | null;
  model: string | null;
  promptCapabilities: Capabilities | null;
}

interface Capabilities {
  image?: boolean;
  embeddedContext?: boolean;
}

interface Command {
  name: string;
}

interface PendingPrompt {
  promptId: string;
  text: string;
  state: 'running' | 'queued';
}

interface VoteOption {
  optionId: string;
  label: string;
  kind: string;
}

interface Interaction {
  requestId: string;
  title?: string;
  options: VoteOption[];
  action?: { type?: string; content?: ToolContent[]; locations?: { path: string }[]; input?: unknown };
  questions?: Question[];
}

interface Question {
  answerKey: string;
  question?: string;
  header?: string;
  multiSelect?: boolean;
  options?: { label: string; description?: string }[];
}

interface ToolContent {
  type: string;
  content?: ContentBlock;
  path?: string;
  oldText?: string | null;
  newText?: string;
  /** The file exists, but its text cannot be shown. */
  replacesFile?: boolean;
}

interface ContentBlock {
  type: string;
  text?: string;
  uri?: string;
  mimeType?: string;
  data?: string;
  resource?: { uri?: string; text?: string };
}

interface ToolCall {
  toolCallId?: string;
  title?: string;
  kind?: string;
  status?: string;
  content?: ToolContent[];
  rawInput?: unknown;
  rawOutput?: unknown;
}

interface PlanStep {
  content: string;
  status: string;
}

interface Usage {
  inputTokens?: number;
  outputTokens?: number;
  totalTokens?: number;
  cost?: { amount: number; currency: string };
}

interface UsageSum {
  day?: string;
  turns: number;
  turnsWithoutUsage: number;
  inputTokens: number | null;
  outputTokens: number | null;
  cachedReadTokens: number | null;
  totalTokens: number | null;
  cost: Record<string, number> | null;
}

interface Entry {
  key: number;
  type: string;
  time: string;
  promptId: string | null;
  by: string | null;
  text?: string;
  html?: string;
  images?: number[];
  call?: ToolCall;
  steps?: PlanStep[];
  outcome?: string;
  decidedBy?: string;
  rule?: number;
  error?: TurnError;
  usage?: Usage;
}

interface AgentState {
  modes?: { availableModes: { id: string; name?: string }[] };
  models?: { availableModels: { modelId: string; name?: string }[] };
  configOptions?: ConfigOption[];
}

interface ConfigOption {
  id: string;
  name?: string;
  category?: string;
  currentValue: unknown;
  options?: ConfigValue[];
}

interface ConfigValue {
  value?: string;
  name?: string;
  /** It is a group of these. */
  options?: ConfigValue[];
}

interface DiffStats {
  filesChanged: number;
  insertions: number;
  deletions: number;
}

interface RewindPoint {
  promptId: string;
  turnIndex: number;
  diffStats: DiffStats;
  turnStats: DiffStats;
}

interface ReportedFile {
  path: string;
  status: 'added' | 'modified' | 'deleted';
  added: number;
  removed: number;
  isBinary: boolean;
}

interface ChangeReport {
  files: ReportedFile[];
  patch: string;
  truncated: boolean;
}

interface GitStatus {
  branch: string | null;
  staged: number;
  operation?: string;
}

interface GitChanges {
  available: boolean;
  reason?: string;
  files: ChangedFile[];
  filesCount: number;
  linesAdded: number;
  linesRemoved: number;
  hiddenCount: number;
}

interface FolderEntry {
  name: string;
  kind: string;
  ignored: boolean;
}

interface Hunk {
  oldStart: number;
  newStart: number;
  lines: string[];
}

interface ChangedFile {
  path: string;
  oldPath?: string;
  added: number;
  removed: number;
  isBinary: boolean;
  isUntracked: boolean;
  isDeleted: boolean;
  isConflicted?: boolean;
  oldMode?: string;
  newMode?: string;
}

interface Cell {
  kind: string;
  status: string;
  name?: string;
  mcpStatus?: string;
  error?: string;
  hint?: string;
  detail?: Record<string, unknown>;
}

interface AuditEntry {
  seq: number;
  time: string;
  route: string;
  operation: string;
  path: string | null;
  tokenName?: string;
  sessionId?: string;
  token?: { name: string };
  outcome: string;
  permission?: { sessionId: string; title: string | null; decidedBy: string; rule?: number; paths: string[] };
}
