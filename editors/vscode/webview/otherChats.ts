import { labelOf } from "../src/chat/actions";
import type { ChatSummary } from "../src/protocol";
import { button, element } from "./dom";
import { call } from "./host";

/** The chats that work out of view or have news, each with what the user can do about it. */
export class OtherChats {
  readonly root = Object.assign(element("nav", "other-chats"), { ariaLabel: "Other chats" });
  private readonly rows = new Map<string, { drawn: string; row: HTMLElement }>();

  /** A row that has not changed is kept, so that a click on it is not lost. */
  update(chats: ChatSummary[]): void {
    for (const [chatId, { row }] of this.rows) {
      if (chats.some((chat) => chat.chatId === chatId)) continue;
      row.remove();
      this.rows.delete(chatId);
    }
    chats.forEach((chat, index) => {
      const [drawn, earlier] = [JSON.stringify([chat.title, chat.summary, chat.actions]), this.rows.get(chat.chatId)];
      const row = earlier?.drawn === drawn ? earlier.row : rowOf(chat);
      if (earlier && earlier.row !== row) earlier.row.remove();
      this.rows.set(chat.chatId, { drawn, row });
      if (this.root.children[index] !== row) this.root.insertBefore(row, this.root.children[index] ?? null);
    });
  }
}

function rowOf(chat: ChatSummary): HTMLElement {
  const { chatId, title, state, summary, actions } = chat;
  const buttons = actions.map((action) => {
    const label = labelOf(action, chat);
    const made = button(label, "link", () => call("actOnChat", chatId, action));
    return Object.assign(made, { ariaLabel: `${label}: ${title}` });
  });
  const name = Object.assign(element("span", "name", title), { title });
  const heading = element("div", "heading", name, element("div", "links", ...buttons));
  const row = element("div", "other-chat", heading, element("div", "summary", summary));
  row.dataset.state = state;
  return row;
}
