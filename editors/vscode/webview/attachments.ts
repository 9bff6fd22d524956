import type { Attachment } from "../src/chat/messages";
import { element, iconButton } from "./dom";

const IMAGE_TYPE = /^image\/(png|jpeg|gif|webp)$/;

/** The images that were pasted or dropped, until they are sent. */
export class Attachments {
  readonly root = element("div", "attachments");
  private readonly chips = new Map<Attachment, HTMLElement>();
  private reading: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly prompt: HTMLTextAreaElement,
    private readonly complain: (hint: string) => void,
    private readonly onChange: () => void,
  ) {
    prompt.addEventListener("paste", (event) => {
      const { files = [], types = [] } = event.clipboardData ?? {};
      // Office programs put a picture of the copied text beside it.
      if (files.length === 0 || (types.includes("text/plain") && types.includes("text/html"))) return;
      event.preventDefault();
      this.read([...files]);
    });
    // Otherwise VS Code takes the drag, to open the file.
    for (const type of ["dragenter", "dragover"] as const) {
      document.addEventListener(type, (event) => {
        if (!event.dataTransfer?.types.includes("Files")) return;
        event.preventDefault();
        event.stopPropagation();
      });
    }
    document.addEventListener("drop", ({ dataTransfer }) => dataTransfer && this.drop(dataTransfer));
  }

  /** All of them, which leaves none here. */
  async take(): Promise<Attachment[]> {
    await this.reading;
    const images = this.all;
    this.replace([]);
    return images;
  }

  get all(): Attachment[] {
    return [...this.chips.keys()];
  }

  replace(images: Attachment[]): void {
    this.all.forEach((image) => this.remove(image));
    images.forEach((image) => this.add(image));
  }

  private add(image: Attachment): void {
    const picture = element("img");
    Object.assign(picture, image.data ? { src: `data:${image.type};base64,${image.data}`, alt: "" } : { hidden: true });
    const remove = iconButton("remove", `Remove ${image.name}`, () => {
      this.remove(image);
      this.onChange();
      this.prompt.focus();
    });
    this.chips.set(image, this.root.appendChild(element("div", "", picture, element("span", "", image.name), remove)));
  }

  private remove(image: Attachment): void {
    this.chips.get(image)?.remove();
    this.chips.delete(image);
  }

  /** VS Code's Explorer drags addresses and not files. The server attaches an image that the text names. */
  private drop(dragged: DataTransfer): void {
    const addresses = dragged.getData("text/uri-list").match(/^(file|vscode-remote):\/\/.*/gm) ?? [];
    if (dragged.files.length > 0) {
      this.read([...dragged.files]);
    } else if (addresses.length > 0) {
      const named = addresses.map((address) => address.replace(/^vscode-remote:\/\/[^/]*/, "file://"));
      this.prompt.value = [this.prompt.value.trimEnd(), ...named, ""].join(" ").trimStart();
      this.onChange();
    }
    this.prompt.focus();
  }

  private read(files: File[]): void {
    for (const file of files) {
      this.reading = this.reading.then(async () => {
        const isImage = IMAGE_TYPE.test(file.type);
        const data = isImage && (await base64Of(file));
        if (data) this.add({ name: file.name, type: file.type, data });
        else this.complain(`${file.name} ${isImage ? "cannot be read" : "is not a PNG, JPEG, GIF or WebP image"}.`);
        this.onChange();
      });
    }
  }
}

function base64Of(file: File): Promise<string | undefined> {
  return new Promise((resolve) => {
    const reader = new FileReader();
    reader.onloadend = () => resolve(typeof reader.result === "string" ? reader.result.split(",")[1] : undefined);
    reader.readAsDataURL(file);
  });
}
