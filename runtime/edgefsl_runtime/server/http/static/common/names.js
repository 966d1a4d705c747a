// Showing and finding users' names, which may be long, nearly alike, or written from right to left.

const LONGEST = 64; // characters
const TURNS = /[\p{sc=Hebrew}\p{sc=Arabic}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}\p{sc=Adlam}\p{Bidi_Control}]/u;

/** A name that keeps its own direction, whatever digits and words stand beside it. */
export const isolated = (name) => (TURNS.test(name) ? `\u2068${name}\u2069` : name);

/** The same, and if it is very long without its middle. Look-alikes mostly differ at their ends. */
export function shown(name, longest = LONGEST) {
  const letters = name.length > longest ? [...name] : [];
  const ends = [letters.slice(0, longest / 2 - 1), letters.slice(-longest / 2)];
  return isolated(letters.length > longest ? ends.map((end) => end.join("")).join("…") : name);
}

const awkward = new Set();

/** Let `withNames` know of these. They are kept, since a message may be about one that has just gone. */
export const noteNames = (names) => names.forEach((name) => shown(name) !== name && awkward.add(name));

/** A message from the server, with each name in it as `shown` gives it. */
export function withNames(message) {
  const names = [...awkward].filter((name) => message.includes(name)).sort((one, other) => other.length - one.length);
  const pattern = names.map((name) => name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|");
  return pattern ? message.replace(new RegExp(pattern, "g"), (name) => shown(name)) : message;
}

export const eitherOf = (names) => `${names.slice(0, 2).map((name) => shown(name)).join(" or ")}?`;

/** A prediction in a few words. An ambiguous one is a taught object, so it is never called unknown. */
export function captionOf({ label, status, candidates }) {
  return status === "ambiguous" ? eitherOf(candidates.map((each) => each.label)) : shown(label ?? "unknown");
}

export function colourOf(name) {
  if (name === null) return "#e4e9e7";
  let hash = 7;
  for (const character of name) hash = (hash * 131 + character.codePointAt(0)) % 100003;
  return `hsl(${(hash * 47) % 360} 90% 70%)`;
}

// Unicode does not take letters such as ø and ß apart, but the browser's collation knows what they stand for.
const collator = new Intl.Collator("en", { sensitivity: "base" });
const SPELLINGS = [..."abcdefghijklmnopqrstuvwxyz", "ss", "ae", "oe"];
const plainLetter = (letter) => SPELLINGS.find((each) => !collator.compare(each, letter)) ?? letter;

function wordsOf(text) {
  const plain = text.normalize("NFKD").toLowerCase().replace(/\p{M}/gu, "");
  return plain.replace(/(?![a-z])\p{sc=Latin}/gu, plainLetter).split(/[\s\p{P}]+/u);
}

/** A test for texts that hold all that was `typed`, whatever their case, accents, punctuation and order of words. */
export function matcher(typed) {
  const words = wordsOf(typed).filter(Boolean);
  if (!words.length) return (text) => text.includes(typed.trim());
  return (text) => {
    const whole = wordsOf(text).join("");
    return words.every((word) => whole.includes(word));
  };
}
