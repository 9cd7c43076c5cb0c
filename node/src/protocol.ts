/** The parts of the link's messages that this package uses. A test compares them with gmcp's own. */

export interface Acquire {
  instance: string | undefined;
  project: string | undefined;
  kind: "game" | "editor" | undefined;
  labels: Record<string, string> | undefined;
  count: number | undefined;
  needs: object[] | undefined;
  resources: string[] | undefined;
  holder: string;
  wait_ms: number | undefined;
  ttl_ms: number | undefined;
  saves: string | undefined;
  any_build: boolean | undefined;
  errors: "fail" | "warn" | "ignore" | undefined;
  allow_errors: string[] | undefined;
  clock: "stepped" | "real" | undefined;
  seed: number | bigint | undefined;
  start: string | undefined;
  keep: boolean;
}

export interface Granted {
  id: string;
  name: string;
  address: string;
  pid?: number;
  host?: string;
  fence: number;
  engine?: string;
  ports?: Record<string, number>;
  display?: string;
  started?: boolean;
}

export interface Grant {
  lease: string;
  instances: Granted[];
  notices: string[];
}

export interface Call {
  command: string;
  args: Record<string, unknown>;
  instance: string;
  scene: string | undefined;
  timeout_ms: number | undefined;
  expect_exit: boolean | undefined;
}

export interface Answer {
  data: unknown;
  images: { image: string }[];
  notices: string[];
}

export interface Lines {
  lines: string[];
}
