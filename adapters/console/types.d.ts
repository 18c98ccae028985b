// The parts of the daemon's replies that the console reads. /openapi.json describes them in full.

type Role = 'watch' | 'prompt' | 'admin';

interface About {
  version: string;
  workspaceCwd: string;
  role: Role;
  tokenName: string | null;
  agent: { name?: string; title?: string; version?: string } | null;
}

interface Workspace {
  id: string;
  cwd: string;
  primary: boolean;
  displayName?: string;
  error?: string;
}

interface Agent {
  name: string;
  error?: string;
}

interface Summary {
  sessionId: string;
  workspaceId: string;
  agent: string | null;
  createdAt: string;
  updatedAt?: string;
  displayName?: string;
  firstPrompt?: string;
  isLive: boolean;
  hasActivePrompt: boolean;
  hasTurnError: boolean;
  turnError?: { code: string };
  pendingInteractions: Interaction[];
}

interface Interaction {
  requestId: string;
  title?: string;
  options: { optionId: string; label: string; kind: string }[];
  action?: { type?: string; content?: ToolContent[]; input?: unknown };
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
  name?: string;
  uri?: string;
}

interface ToolCall {
  toolCallId?: string;
  title?: string;
  kind?: string;
  status?: string;
  content?: ToolContent[];
  rawInput?: unknown;
}

interface PlanEntry {
  content: string;
  status: string;
}

interface Update extends Omit<ToolCall, 'content'> {
  sessionUpdate: string;
  content?: ContentBlock & ToolContent[];
  entries?: PlanEntry[];
  used?: number;
  size?: number;
  cost?: { amount: number; currency: string };
  _meta?: { usage?: { inputTokens?: number; outputTokens?: number } };
}

interface SessionEvent {
  id?: number;
  type: string;
  promptId?: string;
  originatorClientId?: string;
  originatorTokenName?: string;
  _meta?: { serverTimestamp: number };
  data: {
    update?: Update;
    toolCall?: ToolCall;
    options?: { optionId: string; name: string; kind: string }[];
    outcome?: { optionId?: string };
    requestId?: string;
    decidedBy?: string;
    rule?: number;
    text?: string;
    message?: string;
    code?: string;
    reason?: string;
    stopReason?: string;
    previous?: string;
    next?: string;
    modelId?: string;
    error?: string;
  };
}

interface SessionHistory {
  compactedReplay: SessionEvent[];
  liveJournal: SessionEvent[];
  lastEventId: number;
  eventEpoch: string;
}

type Tone = 'plain' | 'good' | 'warn' | 'bad';

type Item =
  | { type: 'user'; text: string; by: string; time?: number; promptId?: string }
  | { type: 'agent'; text: string }
  | { type: 'thought'; text: string }
  | { type: 'tool'; call: ToolCall }
  | { type: 'plan'; entries: PlanEntry[] }
  | { type: 'note'; text: string; tone: Tone };

interface AgentState {
  modes?: { currentModeId: string; availableModes: { id: string; name?: string }[] };
  models?: { currentModelId: string; availableModels: { modelId: string; name?: string }[] };
  configOptions?: {
    id: string;
    name?: string;
    category?: string;
    currentValue: unknown;
    options?: { value?: string; name?: string }[];
  }[];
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
  clientId: string | null;
  tokenName?: string;
  outcome: string;
  permission?: { sessionId: string; title: string | null; decidedBy: string; rule?: number };
}
