const NEAR_END_PX = 30;

/** Keeps the end of the chat in view, until the user scrolls up or selects text. */
export class Follower {
  private isFollowing = true;
  private isPressed = false;
  private lastTop = 0;

  constructor(private readonly scroller: HTMLElement) {
    scroller.addEventListener("scroll", () => {
      const { scrollHeight, scrollTop, clientHeight } = scroller;
      const isAtEnd = scrollHeight - scrollTop - clientHeight < NEAR_END_PX;
      this.isFollowing = isAtEnd || (this.isFollowing && scrollTop >= this.lastTop);
      this.lastTop = scrollTop;
    });
    // What the user presses must still be under the pointer when they let go.
    scroller.addEventListener("pointerdown", () => (this.isPressed = true));
    for (const type of ["pointerup", "pointercancel", "blur"]) addEventListener(type, () => (this.isPressed = false));
    const resizes = new ResizeObserver(() => {
      if (this.isFollowing && !this.isPressed && !this.hasSelection()) this.toEnd();
    });
    [scroller, ...scroller.children].forEach((part) => resizes.observe(part));
  }

  toEnd(): void {
    this.isFollowing = true;
    this.scroller.scrollTop = this.scroller.scrollHeight;
  }

  private hasSelection(): boolean {
    const selection = getSelection();
    return document.hasFocus() && selection?.isCollapsed === false && this.scroller.contains(selection.anchorNode);
  }
}
