import { Banners, welcome } from "./banners";
import { Composer } from "./composer";
import { element } from "./dom";
import { call, listen } from "./host";
import { Transcript } from "./transcript";

const NEAR_END_PX = 30;

const composer = new Composer(followEnd);
const transcript = new Transcript(() => composer.focus());
const banners = new Banners();
const scroller = element("main", "", transcript.root, welcome(), element("div", "progress", "Working…"));
document.body.append(scroller, banners.root, composer.root);

// The view follows the stream until the user scrolls up.
let following = true;
let lastScrollTop = 0;

function followEnd(): void {
  following = true;
  scroller.scrollTop = scroller.scrollHeight;
}

scroller.addEventListener("scroll", () => {
  const { scrollHeight, scrollTop, clientHeight } = scroller;
  following = scrollHeight - scrollTop - clientHeight < NEAR_END_PX || (following && scrollTop >= lastScrollTop);
  lastScrollTop = scrollTop;
});
const resizes = new ResizeObserver(() => {
  if (following) followEnd();
});
[scroller, ...scroller.children].forEach((part) => resizes.observe(part));

listen((message) => {
  switch (message.type) {
    case "chat":
      transcript.replace(message.events, message.working, message.pendingApprovals);
      followEnd();
      break;
    case "event":
      transcript.add(message.event);
      break;
    case "state":
      document.body.toggleAttribute("data-working", message.state.working);
      banners.update(message.state);
      composer.update(message.state);
      break;
    case "focus":
      if (message.target === "prompt") composer.focus();
      else transcript.focusApproval();
      break;
  }
});
void call("ready");
