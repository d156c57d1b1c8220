// A counter is tied to a list when a call raises it by as many as the values that it adds to that list.

/** `rather`, unless that is empty. */
const prefer = <T>(all: readonly T[], rather: (item: T) => boolean) => (all.some(rather) ? all.filter(rather) : all);

/** Of the lists that get as many values as a counter is raised by, those that it counts. */
export function tiedAmong<Group extends { readonly list: string }>(
  sameSize: readonly Group[],
  counter: string,
  confirmList: string | undefined,
): readonly Group[] {
  // The game empties `confirmList` as players arrive, so any other list says more about who has a seat.
  const lasting = prefer(sameSize, ({ list }) => list !== confirmList);
  return prefer(lasting, ({ list }) => list === counter);
}
