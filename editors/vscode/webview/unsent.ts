import type { Attachment } from "../src/chat/messages";
import { vscode } from "./host";

/** The message that the prompt is to replace. */
export interface Edited {
  turnId: string;
  /** The name of its selection, for as long as that goes again. */
  context?: string;
}

/** What the prompt holds. */
export interface Writing {
  text: string;
  images: Attachment[];
  edited?: Edited;
}

/** All that the user has written in one chat and not sent. */
export interface Unsent {
  shown: Writing;
  /** What made way for an edit or a recalled message. */
  displaced?: Writing;
  /** The edits that were left with Esc, by turn. */
  leftEdits: Record<string, Writing>;
}

export const nothing = (): Writing => ({ text: "", images: [] });

export const isBlank = ({ text, images }: Writing): boolean => text === "" && images.length === 0;

/** Keeps each chat's unsent writing, also across a reload. */
export class UnsentStore {
  private readonly byChat = new Map(vscode.getState()?.unsent);

  get(chatId: string): Unsent {
    return this.byChat.get(chatId) ?? { shown: nothing(), leftEdits: {} };
  }

  set(chatId: string, unsent?: Unsent): void {
    const kept = unsent && [unsent.shown, unsent.displaced ?? nothing(), ...Object.values(unsent.leftEdits)];
    if (unsent && !kept?.every(isBlank)) this.byChat.set(chatId, unsent);
    else this.byChat.delete(chatId);
    vscode.setState({ unsent: [...this.byChat] });
  }
}
