import { Banners, welcome } from "./banners";
import { keepSelectAllInFields, swallowChords } from "./chords";
import { Composer } from "./composer";
import { element } from "./dom";
import { call, listen } from "./host";
import { OtherChats } from "./otherChats";
import { Follower } from "./scrolling";
import { Transcript } from "./transcript";

const composer: Composer = new Composer(() => follower.toEnd());
const transcript = new Transcript(composer);
const banners = new Banners();
const otherChats = new OtherChats();
const progress = element("div", "progress", "Working…");
const scroller = element("main", "", transcript.root, welcome(), progress);
const follower = new Follower(scroller);
document.body.append(otherChats.root, scroller, banners.root, composer.root);
swallowChords();
keepSelectAllInFields();

listen((message) => {
  switch (message.type) {
    case "chat":
      transcript.approvals.chatId = message.chatId ?? "";
      transcript.replace(message.events, message.working, message.pendingApprovals);
      composer.enterChat(message.chatId);
      follower.toEnd();
      break;
    case "event":
      transcript.add(message.event);
      break;
    case "proposed":
      transcript.approvals.offer(message.hunks);
      break;
    case "state":
      document.body.toggleAttribute("data-working", message.state.working);
      banners.update(message.state);
      otherChats.update(message.state.otherChats);
      composer.update(message.state);
      break;
    case "focus":
      if (message.target === "prompt") composer.focus();
      else transcript.approvals.focusFirst();
      break;
  }
  progress.toggleAttribute("hidden", transcript.isWaiting);
});
void call("ready");
