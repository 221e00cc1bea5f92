// Compares and merges policies. Nothing here touches the page.

const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
export const read = (policy, key) => key.split(".").reduce((section, name) => section[name], policy);
export const differs = (a, b, key) => !same(read(a, key), read(b, key));

export function write(policy, key, value) {
  const [first, second] = key.split(".");
  if (second) policy[first][second] = value;
  else policy[first] = value;
}

// A list of codes means nothing without its mode.
const modeAndCodes = ["retry.mode", "retry.codes"];

// merge is a three-way merge of two edits of base. Each conflict is a list of keys
// that must be settled together, and for which the result has my values.
export function merge(base, mine, theirs, keys) {
  const sameMode = !differs(base, mine, "retry.mode") && !differs(base, theirs, "retry.mode");
  const groups = sameMode ? keys.map((key) => [key]) : [modeAndCodes, ...keys.filter((key) => !modeAndCodes.includes(key)).map((key) => [key])];
  const policy = structuredClone(theirs);
  const conflicts = [];
  for (const group of groups) {
    const differ = (a, b) => group.some((key) => differs(a, b, key));
    if (!differ(base, mine)) continue;
    for (const key of group) write(policy, key, read(mine, key));
    if (!differ(base, theirs) || !differ(mine, theirs)) continue;

    const [key] = group;
    const mergeLists = key === "failover" ? mergeTargets : mergeEntries;
    const merged = Array.isArray(read(base, key)) && mergeLists(read(base, key), read(mine, key), read(theirs, key));
    if (merged) write(policy, key, merged);
    else conflicts.push(group);
  }
  return { policy, conflicts };
}

const indexOf = (list, entry) => list.findIndex((other) => same(other, entry));
const within = (list, other) => list.filter((entry) => indexOf(other, entry) >= 0);
const without = (list, other) => list.filter((entry) => indexOf(other, entry) < 0);

// mergeEntries makes to theirs the removals and additions that turned base into mine.
// A new entry goes before the one that stood there in base, or if they have removed
// that, after the one that comes before it in mine.
function mergeEntries(base, mine, theirs) {
  const merged = [...theirs];
  for (const entry of without(mine, base)) {
    if (indexOf(merged, entry) >= 0) continue;
    const earlier = mine.slice(0, indexOf(mine, entry));
    const after = (list) => indexOf(list, within(earlier, list).at(-1)) + 1;
    const next = base[after(base)];
    const place = next ? indexOf(merged, next) : merged.length;
    merged.splice(place >= 0 ? place : after(merged), 0, entry);
  }
  return without(merged, without(base, mine));
}

// mergeTargets also keeps a change of order. It returns null if the two sides have
// changed the same target, or the order, in different ways.
function mergeTargets(base, mine, theirs) {
  const kept = within(within(base, mine), theirs);
  const reordered = (side) => !same(within(side, kept), kept);
  const bothReplaced = without(without(base, mine), theirs).length > 0;
  if (bothReplaced && !same(without(mine, base), without(theirs, base))) return null;
  if (!reordered(mine)) return mergeEntries(base, mine, theirs);
  return reordered(theirs) && !same(within(mine, kept), within(theirs, kept)) ? null : mergeEntries(base, theirs, mine);
}
