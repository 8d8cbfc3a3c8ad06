// Asks again and again while the page can be seen.

import { redraw } from "./dom.js";

const running = new Set();

/** `data` is undefined until the first answer, and stays as it was while `error` is set. */
export class Poll {
  data;
  error = null;
  answeredAt = null;
  #load;
  #seconds;
  #timer;
  #turn = 0;

  constructor(load, seconds) {
    [this.#load, this.#seconds] = [load, seconds];
    running.add(this);
    this.refresh();
  }

  async refresh() {
    clearTimeout(this.#timer);
    const [turn, began] = [++this.#turn, performance.now()];
    let outcome;
    try {
      outcome = { data: await this.#load(this.data), error: null, answeredAt: Date.now() };
    } catch (error) {
      if (error.status === undefined) reportError(error);
      outcome = { error };
    }
    if (turn !== this.#turn || !running.has(this)) return;
    Object.assign(this, outcome);
    redraw();
    // A slow answer is asked for less often, since the server's loop also carries the requests to models.
    const rest = Math.min(5 * (performance.now() - began), 15_000);
    const wait = this.error?.status === 0 ? 2000 : Math.max(this.#seconds * 1000, rest);
    this.#timer = setTimeout(() => document.hidden || this.refresh(), wait);
  }

  stop() {
    clearTimeout(this.#timer);
    running.delete(this);
  }
}

export const refreshAll = () => Promise.all([...running].map((poll) => poll.refresh()));

document.addEventListener("visibilitychange", () => document.hidden || refreshAll());
