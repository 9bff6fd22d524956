import type * as vscode from "vscode";

/** Whether `event` fired with a value that passes `test` within `ms`. */
export function firesWithin<T>(ms: number, event: vscode.Event<T>, test: (value: T) => boolean): Promise<boolean> {
  return new Promise((resolve) => {
    const finish = (fired: boolean) => {
      clearTimeout(timer);
      listener.dispose();
      resolve(fired);
    };
    const timer = setTimeout(finish, ms, false);
    const listener = event((value) => {
      if (test(value)) finish(true);
    });
  });
}
