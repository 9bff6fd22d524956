import type { Host, ToHost, ToView, ViewCommand } from "../src/chat/messages";
import type { Unsent } from "./unsent";

export const vscode = acquireVsCodeApi<{ unsent?: [chatId: string, unsent: Unsent][] }>();

type Outcome<M extends keyof Host> = { result: Awaited<ReturnType<Host[M]>> } | undefined;

const waiting = new Map<number, (outcome: { result: unknown } | undefined) => void>();
let lastId = 0;

/** Gives `undefined` on a failure, which the extension has already shown to the user. */
export function call<M extends keyof Host>(method: M, ...args: Parameters<Host[M]>): Promise<Outcome<M>> {
  const id = ++lastId;
  vscode.postMessage({ id, method, args } satisfies ToHost);
  return new Promise((resolve) => waiting.set(id, (outcome) => resolve(outcome as Outcome<M>)));
}

export function run(command: ViewCommand): void {
  void call("run", command);
}

export function listen(receive: (message: Exclude<ToView, { type: "reply" }>) => void): void {
  window.addEventListener("message", ({ data, origin }: MessageEvent<ToView>) => {
    if (origin !== window.origin) return;
    if (data.type === "reply") {
      waiting.get(data.id)?.(data.failed ? undefined : { result: data.result });
      waiting.delete(data.id);
    } else {
      receive(data);
    }
  });
}
