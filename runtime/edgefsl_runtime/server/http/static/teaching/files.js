// The photos in what a user has dropped or chosen, and how many of them go into one request.

export const MOST_PHOTOS = 990; // a request has at most 1,000 fields
export const MOST_BYTES = 63 * 2 ** 20;

// The same as for a folder on the command line.
const PHOTO_SUFFIXES = [
  "jpg", "jpeg", "jpe", "jfif", "mpo", "png", "bmp", "gif", "tif", "tiff", "webp", "avif", "heic", "heif", "hif",
  "ppm", "pgm", "pbm", "pnm", "jp2", "tga"
];
const SYSTEM_FOLDERS = [
  "$recycle.bin", "system volume information", "found.000", "lost+found", "lost.dir", "__pycache__",
  "__macosx", "network trash folder", "temporary items", "thevolumesettingsfolder",
  "@eadir", "@tmp", "@sharebin", "#recycle", "#snapshot", "~snapshot",
  "@recycle", "@recently-snapshot", "@__thumb", "@transcode"
];
const SPLITS = ["train", "training", "val", "valid", "validation", "dev", "eval", "test", "testing"];

export const isHidden = (name) => name[0] === "." || name === "RECYCLER" || SYSTEM_FOLDERS.includes(name.toLowerCase());
export const isPhoto = (name) => PHOTO_SUFFIXES.some((suffix) => name.toLowerCase().endsWith(`.${suffix}`));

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

async function filesIn(entry) {
  return entry.isFile ? [entry] : (await Promise.all((await childrenOf(entry)).map(filesIn))).flat();
}

async function groupOf(name, entries) {
  const found = (await Promise.all(entries.map(filesIn))).flat();
  const files = await Promise.all(found.filter((each) => isPhoto(each.name)).map(fileOf));
  return { name, files, others: found.filter((each) => !isPhoto(each.name)).map((each) => each.fullPath.slice(1)) };
}

/** A folder is one object, and so is each of its subfolders. */
async function groupsIn(folder) {
  const children = await childrenOf(folder);
  const splits = children.filter((each) => each.isDirectory && SPLITS.includes(each.name.toLowerCase()));
  if (splits.length > 1) throw new Error("That folder is split into parts for training and testing. Drop one of them.");
  const subfolders = children.filter((each) => each.isDirectory).map((each) => groupOf(each.name, [each]));
  return Promise.all([groupOf(folder.name, children.filter((each) => each.isFile)), ...subfolders]);
}

/** The `files` of each object that was dropped. A folder also has its `name`, and the paths of its `others`. */
export async function droppedGroups({ items }) {
  // The items can be read only during the event.
  const dropped = [...items].map((item) => ({ entry: item.webkitGetAsEntry(), file: item.getAsFile() }));
  const loose = dropped.filter(({ entry, file }) => file && !entry?.isDirectory).map(({ file }) => file);
  const folders = dropped.filter(({ entry }) => entry?.isDirectory).map(({ entry }) => groupsIn(entry));
  return [{ files: loose }, ...(await Promise.all(folders)).flat()];
}

/** The first of `files`, as many as one request takes, and at least one. */
export function firstBatch(files) {
  let bytes = 0;
  return files.slice(0, MOST_PHOTOS).filter((file, index) => (bytes += file.size + 1000) <= MOST_BYTES || !index);
}
