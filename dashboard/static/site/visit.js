// A visit is one stay on one page. `navigation.js` shows several pages in one document, so whatever
// a page starts must end with its visit.

let controller = new AbortController();

/** The signal of the current visit. It is aborted as soon as the user leaves for another page. */
export let visit = controller.signal;

export function endVisit() {
  controller.abort();
  controller = new AbortController();
  visit = controller.signal;
}

/** A promise that follows `promise`, but never settles once this visit has ended. */
export function duringVisit(promise) {
  const own = visit;
  return new Promise((resolve, reject) => {
    promise.then((value) => own.aborted || resolve(value), (error) => own.aborted || reject(error));
  });
}

/** As `setTimeout`, but `act` is not called once this visit has ended. */
export function later(act, milliseconds) {
  const own = visit;
  return setTimeout(() => own.aborted || act(), milliseconds);
}
