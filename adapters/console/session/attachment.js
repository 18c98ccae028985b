// A file that goes with a prompt.

/** A request has 10 MiB, and base64 adds a third. */
const MAX_BYTES = 7 << 20;
const IMAGE_TYPES = ['image/png', 'image/jpeg', 'image/gif', 'image/webp'];

/** @typedef {{ name: string, image?: ContentBlock, text?: string }} Attachment */

/**
 * @param {File} file
 * @returns {Promise<Attachment>}
 */
export async function attachmentOf(file) {
  const { name, type: mimeType, size } = file;
  if (size > MAX_BYTES) throw new Error(`${name} is larger than 7 MiB.`);
  const bytes = new Uint8Array(await file.arrayBuffer());
  if (IMAGE_TYPES.includes(mimeType)) {
    const data = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(''));
    return { name, image: { type: 'image', mimeType, data } };
  }
  try {
    if (!bytes.includes(0)) return { name, text: new TextDecoder('utf-8', { fatal: true }).decode(bytes) };
  } catch {
    // It is refused below.
  }
  throw new Error(`${name} is neither UTF-8 text nor a PNG, JPEG, GIF or WebP image.`);
}

/**
 * @param {Attachment} attachment
 * @param {Capabilities | null | undefined} capabilities
 * @returns {ContentBlock} in the form that the agent takes
 */
export function blockOf({ name, image, text }, capabilities) {
  if (image && capabilities && !capabilities.image)
    throw new Error(`This agent takes no images. Remove ${name} first.`);
  if (image) return image;
  if (!capabilities?.embeddedContext) return { type: 'text', text: `${name}:\n\n${text}` };
  return { type: 'resource', resource: { uri: `attachment:${encodeURIComponent(name)}`, text } };
}
