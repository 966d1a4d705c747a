// The photos in what a user has dropped or chosen, and how many of them go into one request.

export const MOST_PHOTOS = 990; // a request has at most 1,000 fields
export const MOST_BYTES = 63 * 2 ** 20;
const PHOTO = /\.(jpe?g|png|webp|bmp|tiff?|hei[cf]|avif)$/i;

export const isHidden = (name) => name.startsWith(".") || name === "__MACOSX";
export const isPhoto = (name) => PHOTO.test(name) && !isHidden(name);

const byName = (one, other) => one.name.localeCompare(other.name, undefined, { numeric: true });
const fileOf = (entry) => new Promise((resolve, reject) => entry.file(resolve, reject));

async function childrenOf(folder) {
  const [reader, children] = [folder.createReader(), []];
  for (;;) {
    const some = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!some.length) return children.filter((each) => !isHidden(each.name)).sort(byName);
    children.push(...some);
  }
}

async function photosIn(entry) {
  if (entry.isFile) return isPhoto(entry.name) ? [await fileOf(entry)] : [];
  return (await Promise.all((await childrenOf(entry)).map(photosIn))).flat();
}

/** A folder is one object, and so is each of its subfolders. */
async function groupsIn(folder) {
  const children = await childrenOf(folder);
  const groupOf = async (name, entries) => ({ name, files: (await Promise.all(entries.map(photosIn))).flat() });
  const subfolders = children.filter((each) => each.isDirectory).map((each) => groupOf(each.name, [each]));
  return Promise.all([groupOf(folder.name, children.filter((each) => each.isFile)), ...subfolders]);
}

/** The `files` of each object that was dropped, with the `name` of their folder if they have one. */
export async function droppedGroups({ items }) {
  // The items can be read only during the event.
  const dropped = [...items].map((item) => ({ entry: item.webkitGetAsEntry(), file: item.getAsFile() }));
  const loose = dropped.filter(({ entry, file }) => file && !entry?.isDirectory).map(({ file }) => file);
  const folders = dropped.filter(({ entry }) => entry?.isDirectory).map(({ entry }) => groupsIn(entry));
  return [{ files: loose }, ...(await Promise.all(folders)).flat()].filter(({ files }) => files.length);
}

/** The first of `files`, as many as one request takes, and at least one. */
export function firstBatch(files) {
  let bytes = 0;
  return files.slice(0, MOST_PHOTOS).filter((file, index) => (bytes += file.size + 1000) <= MOST_BYTES || !index);
}
